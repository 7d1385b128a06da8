"""An edit as a place and a few words."""

import re
from collections.abc import Sequence
from itertools import takewhile, zip_longest

from kerneldiff.commands.blame.edits.edit import NEW, OLD, Edit
from kerneldiff.model import Action, Cause, Change, Family
from kerneldiff.sources import Release

_LONGEST_QUOTE = 60
_PIECE = re.compile(r"[\w.]+\s*|[^\w.]\s*")


def change_in(edit: Edit, changes: Sequence[Change]) -> Change | None:
    """The finding of the rules that says most about it."""
    passage = edit.shown
    old_words = set(re.findall(r"\w+", " ".join(text for _, text in edit.code(OLD))))

    def is_here(change: Change) -> bool:
        if change.path != passage.source.path:
            return False
        first = passage.statements[0].start
        if change.action is not Action.REMOVED:
            return passage is edit.sides[NEW] and first < change.line <= passage.end
        # Its line may be of either release.
        was_here = set(re.findall(r"\w+", change.before or "")[:-1]) <= old_words
        return was_here and any(
            side.statements and side.statements[0].start < change.line <= side.end
            for side in edit.sides
        )

    def weight(change: Change) -> tuple[bool, bool, float]:
        heads_it = bool(passage.statements[0].name) and change.line == passage.line
        return heads_it, change.family is not Family.ARITHMETIC, change.rank

    return max(filter(is_here, changes), key=weight, default=None)


def edit_cause(edit: Edit, change: Change | None) -> Cause:
    passage = edit.shown
    lines = [number for number, _ in edit.differing(edit.sides.index(passage))]
    line = passage.line if passage.statements[0].name and not passage.is_header else lines[0]
    if change and change.line in lines:
        line = change.line
    known = change and change.family is not Family.ARITHMETIC and change.effect
    return Cause(
        path=passage.source.path,
        function=passage.function,
        line=line,
        summary=known or _quoted(edit),
    )


def _quoted(edit: Edit) -> str:
    old, new = (" ".join(text for _, text in edit.differing(side)) for side in (OLD, NEW))
    if not (old and new):
        return f"`{_short(old or new)}` is {'removed' if old else 'added'}"
    if max(len(old), len(new)) > _LONGEST_QUOTE:
        # Skip what both begin with, but for a little context.
        pieces = _PIECE.findall(old), _PIECE.findall(new)
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip_longest(*pieces))))
        if shared > 6:
            old, new = ("…" + "".join(own[shared - 3 :]) for own in pieces)
    target, equals, _ = new.partition(" = ")
    return f"now `{_short(new)}`, was `{_short(old.removeprefix(target + equals) or old)}`"


def _short(code: str) -> str:
    return code if len(code) <= _LONGEST_QUOTE else f"{code[: _LONGEST_QUOTE - 1]}…"


def file_cause(old: Release, new: Release, path: str) -> Cause:
    if path not in old.files or path not in new.files:
        what = "added" if path in new.files else "removed"
        return Cause(path=path, function="", line=1, summary=f"the file is {what}")
    pairs = zip(old.read(path).splitlines(), new.read(path).splitlines(), strict=False)
    line = 1 + len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    return Cause(path=path, function="", line=line, summary="the file differs from this line on")
