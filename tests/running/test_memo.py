"""What the main process keeps is bounded by its weight."""

from kerneldiff.support import Memo


def test_the_least_recently_used_give_way_until_the_rest_fit():
    memo, computed = Memo(5, len), []
    for word in ("ab", "cd", "ab", "efg", "ab", "cd", "too long", "too long"):
        assert memo.get(word, lambda word=word: computed.append(word) or word) == word
    assert computed == ["ab", "cd", "efg", "cd", "too long", "too long"]
