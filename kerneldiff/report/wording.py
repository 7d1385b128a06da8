"""Counts, versions and short names, the same in every format."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from kerneldiff.judging import callable_name
from kerneldiff.model import Checked, Divergence, Execution, Family

_NOUNS = {
    Family.NAN_SCRUB: "NaN scrub",
    Family.TOOLCHAIN: "toolchain pin",
    Family.ARITHMETIC: "expression",
    Family.TOLERANCE: "test tolerance",
}
_EXECUTIONS = {
    Execution.HARDWARE: "run",
    Execution.INTERPRETER: "interpreted",
    Execution.EMULATION: "emulated",
}
_COMMIT = re.compile(r"\b([0-9a-f]{8})[0-9a-f]{32}(?:[0-9a-f]{24})?\b")


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(names: Iterable[str], limit: int | None = None) -> str:
    distinct = list(dict.fromkeys(names))
    if limit is not None and len(distinct) > limit + 1:
        return f"{', '.join(distinct[:limit])} and {len(distinct) - limit:,} more"
    return ", ".join(distinct)


def family_noun(family: Family) -> str:
    return _NOUNS.get(family, family.replace("-", " "))


def where_it_ran(item: Checked | Divergence) -> str:
    return f"{_EXECUTIONS[item.execution]} on {item.device}"


def version(text: str) -> str:
    return _COMMIT.sub(r"\1", text)


def span(versions: Sequence[str]) -> str:
    first, last = version(versions[0]), version(versions[-1])
    return first if len(versions) == 1 else f"{first} to {last}"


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
