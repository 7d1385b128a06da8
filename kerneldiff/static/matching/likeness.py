"""How alike two statements are, judged by their text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from kerneldiff.static.index.outline import Declaration
from kerneldiff.static.index.split import without_remarks

_REMARKS = re.compile(r'(?s)""".*?"""|#[^\n]*')
_VARIABLE = re.compile(r"(?<![\w.])(?!return\b)[A-Za-z_]\w*(?![\w(])|(?<=def )\w+")


def same_code(old: str, new: str) -> bool:
    return old == new or without_remarks(old) == without_remarks(new)


def same_text(old: Declaration, new: Declaration) -> bool:
    """A class with other remarks is left to the comparison of its members, which is quicker."""
    if old.kind == "class" and old.text != new.text:
        return False
    return _setting(old) == _setting(new) and same_code(old.text, new.text)


def text_of(binding: Declaration) -> tuple[str, ...]:
    return binding.text, *_setting(binding)


def _setting(binding: Declaration) -> tuple[str, ...]:
    if not binding.amendments:
        return binding.conditions
    return *binding.conditions, *(a.text for a in binding.amendments if not a.name)


def lines_of(binding: Declaration) -> frozenset[str]:
    code = _REMARKS.sub("", binding.text)
    return frozenset(line for raw in code.split("\n") if len(line := raw.strip()) > 3)


def phrases_of(binding: Declaration) -> Counter[tuple[str, ...]]:
    """Each run of three tokens, with variables blanked, so that renaming them changes nothing."""
    code = _VARIABLE.sub("_", _REMARKS.sub("", binding.text))
    tokens = re.findall(r"\w+|\S", code)
    return Counter(zip(tokens, tokens[1:], tokens[2:], strict=False))


def related_names(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Where one name is the other with at most one more word, as `ema_scan` is `ema`."""
    return sorted({*_extended(old, new), *((i, j) for j, i in _extended(new, old))})


def _extended(shorter: list[str], longer: list[str]) -> Iterator[tuple[int, int]]:
    places = defaultdict(list)
    for i, name in enumerate(shorter):
        places[_words(name)].append(i)
    for j, words in enumerate(map(_words, longer)):
        for fewer in filter(None, (words, *(words - {word} for word in words))):
            yield from ((i, j) for i in places.get(fewer, ()))


def _words(name: str) -> frozenset[str]:
    return frozenset(filter(None, name.lower().split("_")))


def nearness(first: str, second: str) -> float:
    """Breaks ties between copies of one function."""
    one, other = set(first.split("/")), set(second.split("/"))
    return 0.2 * len(one & other) / len(one | other)


def likeness_of(old: Declaration, new: Declaration) -> float:
    """Of two statements that bind one name. To stand in the same branch counts for most."""
    one, other = lines_of(old), lines_of(new)
    return 2 * (old.conditions == new.conditions) + len(one & other) / max(len(one | other), 1)
