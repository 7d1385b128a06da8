"""Figures, counts and short names, the same in every format."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from kerneldiff.model import Divergence, Pass, Verdict

_COMMIT = re.compile(r"\b([0-9a-f]{8})[0-9a-f]{32}(?:[0-9a-f]{24})?\b")
_METHODS = frozenset({"forward", "backward", "apply", "__call__"})


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(names: Iterable[str], limit: int | None = None) -> str:
    distinct = list(dict.fromkeys(names))
    if limit is not None and len(distinct) > limit + 1:
        return f"{', '.join(distinct[:limit])} and {len(distinct) - limit:,} more"
    return ", ".join(distinct)


def version(text: str) -> str:
    return _COMMIT.sub(r"\1", text)


def span(versions: Sequence[str]) -> str:
    first, last = version(versions[0]), version(versions[-1])
    return first if len(versions) == 1 else f"{first} to {last}"


def number(error: float) -> str:
    return "0" if error == 0 else f"{error:.1e}"


def _side(error: float | None, state: str) -> str | None:
    if state != "finite":
        return state
    return None if error is None else number(error)


def figures(divergence: Divergence) -> str:
    """Such as "error 3.4e-03 → 1.2e-01", "NaN → finite" or "differs by 2.0e-02"."""
    old = _side(divergence.error_old, divergence.state_old)
    new = _side(divergence.error_new, divergence.state_new)
    noun = "row error" if divergence.measure == "worst row" else "error"
    if divergence.verdict is Verdict.PRESENT:
        return f"{noun} {new}" if new and new[0].isdigit() else new or "wrong"
    if divergence.verdict is Verdict.CHANGED and old in (None, "0") and new and new[0].isdigit():
        return f"differs by {new}"
    if old is None and new is None:
        return "differs"
    measured = any(side and side[0].isdigit() for side in (old, new))
    return f"{noun + ' ' if measured else ''}{old or 'finite'} → {new or 'finite'}"


def quantity(divergence: Divergence) -> str:
    """The output or gradient that the figures are of."""
    output = divergence.output
    if divergence.pass_ is Pass.FORWARD or "grad" in output:
        return output
    return f"gradient of {output}"


def callable_name(entry: str) -> str:
    """The function, or the class with its method."""
    *owners, name = entry.split(".")
    if owners and (name in _METHODS or owners[-1].lstrip("_")[:1].isupper()):
        return f"{owners[-1]}.{name}"
    return name


def short_names(entries: Mapping[str, Hashable]) -> dict[str, str]:
    """The shortest telling name of each entry. Those with different values need not differ."""
    namesakes = defaultdict(list)
    for entry, kind in entries.items():
        namesakes[callable_name(entry), kind].append(entry)
    names = {}
    for (name, _), group in namesakes.items():
        for entry in group:
            others = {part for other in group if other != entry for part in other.split(".")}
            own = [part for part in entry.split(".") if part not in others]
            names[entry] = name if not others else f"{name} ({own[0]})" if own else entry
    return names


def short_paths(paths: Iterable[str]) -> dict[str, str]:
    """The shortest end of each path that no other path has."""
    namesakes = defaultdict(list)
    for path in set(paths):
        namesakes[path.rpartition("/")[2]].append(path)
    short = {}
    for group in namesakes.values():
        for path in group:
            parts = path.split("/")
            ends = ("/".join(parts[-n:]) for n in range(1, len(parts)))
            others = [f"/{other}" for other in group if other != path]
            unique = (end for end in ends if not any(o.endswith(f"/{end}") for o in others))
            short[path] = next(unique, path)
    return short
