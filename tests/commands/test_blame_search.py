"""The search for a smallest set, against tests whose answer is known."""

import math
from functools import cache

from hypothesis import given
from hypothesis import strategies as st

from kerneldiff.commands.blame.search import Search


def narrow(size, test, guesses=(), needs=None):
    """The set, and how many different subsets were tested. Groups are tens."""
    remembered = cache(test)

    def closure(items):
        return frozenset(other for item in items for other in (item, *(needs or {}).get(item, ())))

    search = Search(range(size), lambda s: remembered(closure(s)), lambda i: i // 10, closure)
    return search.narrow(guesses), remembered.cache_info().misses


@given(st.sets(st.integers(0, 499), min_size=1, max_size=4))
def test_k_culprits_among_n_take_about_k_log_n_tests(culprits):
    found, tests = narrow(500, lambda chosen: culprits <= chosen)
    assert found == sorted(culprits)
    assert tests <= len(culprits) * (math.log2(500) + 6)


def test_a_right_guess_takes_one_test():
    assert narrow(500, lambda chosen: 321 in chosen, guesses=[[321]]) == ([321], 1)


def test_a_guess_that_is_too_large_is_narrowed():
    assert narrow(500, lambda chosen: 321 in chosen, guesses=[[7, 321, 400]])[0] == [321]


def test_nothing_is_found_where_all_together_fail():
    assert narrow(50, lambda chosen: False) == (None, 1)


@given(st.permutations(range(10)))
def test_subsets_that_cannot_run_are_no_evidence(order):
    culprit, *pair = order[:3]

    def test(chosen):
        return None if len(chosen & set(pair)) == 1 else culprit in chosen

    assert narrow(10, test)[0] == [culprit]


def test_half_of_a_harmless_change_is_not_blamed():
    def test(chosen):
        return 4 in chosen and len(chosen & {1, 8}) != 1

    assert narrow(10, test)[0] == [4]


def test_what_an_edit_needs_is_blamed_if_that_does_the_work():
    assert narrow(10, lambda chosen: 6 in chosen, guesses=[[0]], needs={0: [6]})[0] == [6]
