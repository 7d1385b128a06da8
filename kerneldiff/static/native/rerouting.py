"""A call in C++ that now goes to another of the release's kernels."""

import re
from collections.abc import Iterable, Iterator, Sequence

from kerneldiff.model import Action
from kerneldiff.static.native.inspection import StatementPair, is_kernel
from kerneldiff.static.native.pairing import UnitPair
from kerneldiff.static.native.units import Unit
from kerneldiff.static.rules.hits import Hit, sentence, shorten
from kerneldiff.static.rules.model import Rule


class NativeReroutes:
    def __init__(self, sides: Sequence[list[Unit]], pairs: Iterable[UnitPair]) -> None:
        """`sides` are the old and the new units of the files that changed."""
        self._old, self._new = ({u.name: u for u in side if u.kind == "function"} for side in sides)
        self._renamed = {
            old.name: new.name
            for old, new in pairs
            if old and new and old.name not in self._new and new.name not in self._old
        }

    def only_follows_a_renaming(self, old: Unit, new: Unit) -> bool:
        """Any edit to the renamed function is reported there."""
        tokens = tuple(self._renamed.get(token, token) for token in old.tokens)
        return tokens != old.tokens and (tokens, old.result) == (new.tokens, new.result)

    def findings(
        self, rule: Rule, old: Unit, new: Unit, edited: list[StatementPair]
    ) -> Iterator[Hit]:
        first, second = old.words, new.words
        gone = sorted(self._old.keys() & first - second)
        come = sorted(self._new.keys() & second - first)
        gone, come = [n for n in gone if n != old.name], [n for n in come if n != new.name]
        if len(gone) != 1 or len(come) != 1 or self._renamed.get(gone[0]) == come[0]:
            return
        (was,), (now,) = gone, come
        before = next((a for a, _ in edited if a and _calls(a.text, was)), None)
        after = next((b for _, b in edited if b and _calls(b.text, now)), None)
        if before and after and (is_kernel(self._old[was]) or is_kernel(self._new[now])):
            yield Hit(
                rule=rule,
                action=Action.CHANGED,
                path=after.path,
                line=after.line,
                before=shorten(before.text),
                after=shorten(after.text),
                effect=sentence(rule.effects[Action.CHANGED], old=was, new=now),
            )


def _calls(text: str, name: str) -> bool:
    """An enum's member may share a kernel's name."""
    return re.search(rf"\b{name}\s*[(<]|&\s*{name}\b", text) is not None
