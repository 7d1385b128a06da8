"""Findings for the settings and data files that reach array code and that no rule explains."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

from kerneldiff.model import Action, Change
from kerneldiff.sources import Release
from kerneldiff.static.changes.ranking import change_of, entries_above
from kerneldiff.static.changes.statements import ChangedStatement, Lines
from kerneldiff.static.expressions.reading import Reading
from kerneldiff.static.expressions.terms import one_line
from kerneldiff.static.index.code import Definition
from kerneldiff.static.rules.hits import Hit, contrast, sentence, shorten
from kerneldiff.static.rules.model import Rule

_WEIGHT = 0.4
_MOST_USERS = 12  # Of a setting that hundreds of functions read, the first few tell enough.


class SettingReview:
    def __init__(self, rule: Rule, old: Release, reading: Reading) -> None:
        self._rule, self._reading = rule, reading
        self._old, self._new = old, reading.code.release

    def changes(
        self, statements: list[ChangedStatement], others: list[Change], edited: set[Definition]
    ) -> Iterator[Change]:
        """`others` are the findings so far, and `edited` the functions whose own text differs."""
        reported: dict[str, set[int]] = defaultdict(set)
        for change in others:
            reported[change.path].add(change.line)
        # A finding in a function that was not edited is about a setting that it reads.
        shown = {(c.path, c.function) for c in others} - {(u.path, u.qualname) for u in edited}
        files: dict[tuple[Definition, ...], list[ChangedStatement]] = defaultdict(list)
        for one in statements:
            if one.kind == "data" and one.path in self._old.files and one.path in self._new.files:
                files[one.users].append(one)
            elif one.kind == "setting" and (lines := one.new or one.old):
                # One that comes or goes with edits to all its readers is a part of those.
                alone = (one.old and one.new) or not edited.issuperset(one.users)
                silent = reported[one.path].isdisjoint(range(lines.first, lines.last + 1))
                silent = silent and shown.isdisjoint((u.path, u.qualname) for u in one.users)
                if alone and silent and (hit := self._setting(one)):
                    yield from self._change(one, hit)
        for first, *more in files.values():
            hit = self._file(first.path)
            count = f" (and {len(more)} more files)" if more else ""
            yield from self._change(first, replace(hit, effect=hit.effect + count))

    def _change(self, statement: ChangedStatement, hit: Hit) -> Iterator[Change]:
        if (hit.after or hit.before or "").startswith(("import ", "from ")):
            return  # A switched name has its own rule, and shows in the code that uses it.
        code = self._reading.code
        users = [code.symbol(user) for user in statement.users[:_MOST_USERS]]
        if users := [user for user in users if self._reading.bears_on_arrays(user)]:
            change = change_of(hit, self._new.version)
            named = [
                u.qualname for u in statement.users if u.kind == "alias" and u.line == hit.line
            ]
            function = named[0] if named else statement.function
            yield replace(change, function=function, entries=entries_above(code, users))

    def _setting(self, statement: ChangedStatement) -> Hit | None:
        before, after = _text(self._old, statement.old), _text(self._new, statement.new)
        hit = self._hit(statement.path, statement.line, before, after)
        if before == after:
            return replace(hit, effect=f"`{shorten(after or '', 56)}` is under another condition")
        return None if _is_in_signature(statement) else hit

    def _file(self, path: str) -> Hit:
        if b"\0" not in self._new.read(path)[:8_000]:
            sides = (release.text(path).split("\n") for release in (self._old, self._new))
            for line, (old, new) in enumerate(zip_longest(*sides, fillvalue=""), 1):
                if old.split() != new.split():
                    before, after = (text.strip()[:10_000] or None for text in (old, new))
                    return self._hit(path, line, before, after)
        effect = f"the data in {path.rpartition('/')[2]} changed"
        return replace(self._hit(path, 1, None, None), effect=effect)

    def _hit(self, path: str, line: int, before: str | None, after: str | None) -> Hit:
        action = Action.ADDED if after else Action.REMOVED
        action = Action.CHANGED if bool(before) == bool(after) else action
        old, new = shorten(before or "", 56), shorten(after or "", 56)
        if before and after:
            old, new = contrast(before, after)
        return Hit(
            rule=self._rule,
            action=action,
            path=path,
            line=line,
            before=before and shorten(before),
            after=after and shorten(after),
            effect=sentence(self._rule.effects.get(action, ""), old=old, new=new),
            weight=_WEIGHT,
        )


def _is_in_signature(statement: ChangedStatement) -> bool:
    """Defaults and decorators are read with their function."""
    users = (user for user in statement.users if user.kind in ("function", "method"))
    return any((user.path, user.qualname) == (statement.path, statement.function) for user in users)


def _text(release: Release, lines: Lines | None) -> str | None:
    if lines is None:
        return None
    return one_line(release.text(lines.path).split("\n", lines.last)[lines.first - 1 : lines.last])
