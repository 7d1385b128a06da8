"""Changes outside Python code: the pins of frameworks and compilers, and flags in build files."""

import re
from collections import defaultdict
from collections.abc import Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kerneldiff.model import Action
from kerneldiff.sources import Release
from kerneldiff.static.rules.hits import Hit, sentence, shorten
from kerneldiff.static.rules.model import Rule

_DECLARING = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "PKG-INFO")


def requirement_findings(rule: Rule, old: Release, new: Release) -> Iterator[Hit]:
    # What a release always requires says more than what one of its extras does.
    before, after = (_pins(rule, r, extras=True) | _pins(rule, r, extras=False) for r in (old, new))
    reported = set()
    for name in sorted(before.keys() | after.keys()):
        was, now = before.get(name, ""), after.get(name, "")
        # A project's companion distributions move with it, and are the same edit.
        if was == now or (edit := (name[:3], was, now)) in reported:
            continue
        if not (was and now) and name not in _pins(rule, new if now else old, extras=False):
            continue
        reported.add(edit)
        action = Action.CHANGED if was and now else Action.ADDED if now else Action.REMOVED
        if template := rule.effects.get(action):
            path, line = _declaration(new if now else old, name)
            yield Hit(
                rule=rule,
                action=action,
                path=path,
                line=line,
                before=f"{name} {was}" if was else None,
                after=f"{name} {now}" if now else None,
                effect=sentence(template, name=name, old=was, new=now),
                weight=1.0 if action is Action.CHANGED else 0.5,
            )


def _pins(rule: Rule, release: Release, *, extras: bool) -> dict[str, str]:
    pins: dict[str, set[str]] = defaultdict(set)
    for text in release.requires:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        name = canonicalize_name(requirement.name)
        optional = "extra" in str(requirement.marker)
        if rule.text and rule.text.fullmatch(name) and optional == extras:
            pins[name].add(str(requirement.specifier) or requirement.url or "")
    return {name: " or ".join(sorted(filter(None, found))) or "any" for name, found in pins.items()}


def _declaration(release: Release, name: str) -> tuple[str, int]:
    pattern = re.compile(rf"""(^|["' ]){name.replace("-", "[-_.]")}\s*[\["'<>=~!;@]""", re.I)
    metadata = [path for path in release.files if path.endswith(".dist-info/METADATA")]
    paths = [path for path in (*_DECLARING, *metadata) if path in release.files]
    for pinned in (True, False):
        for path in paths:
            for number, line in enumerate(release.text(path).split("\n"), 1):
                if (found := pattern.search(line)) and (
                    not pinned or re.search(r"[<>=]=?\s*\d", line[found.start() :])
                ):
                    return path, number
    return (paths[0] if paths else _DECLARING[0]), 1


def text_findings(rule: Rule, path: str, old: Release | None, new: Release) -> Iterator[Hit]:
    """For a rule with `files` and `text`. With no old release, what is present."""
    if not (rule.files and rule.text and rule.files.search(path) and path in new.files):
        return
    before, after = (_occurrences(rule.text, release, path) for release in (old, new))
    added = Action.ADDED if old else Action.PRESENT
    for action, mine, theirs in ((added, after, before), (Action.REMOVED, before, after)):
        for text, (number, line) in mine.items():
            if text not in theirs and (template := rule.effects.get(action)):
                yield Hit(
                    rule=rule,
                    action=action,
                    path=path,
                    line=number,
                    before=shorten(line) if mine is before else None,
                    after=shorten(line) if mine is after else None,
                    effect=sentence(template, name=text),
                    origin=text,
                )


def _occurrences(
    pattern: re.Pattern[str], release: Release | None, path: str
) -> dict[str, tuple[int, str]]:
    found: dict[str, tuple[int, str]] = {}
    lines = release.text(path).split("\n") if release and path in release.files else []
    for number, line in enumerate(lines, 1):
        for match in pattern.finditer(re.split(r"(?:^|\s)#", line)[0]):
            found.setdefault(match[0], (number, line.strip()))
    return found
