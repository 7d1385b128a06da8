"""What to say about a command line that probably does not ask what its author meant."""

import re
from collections.abc import Iterator, Sequence

from kerneldiff.model import Report, Verdict

_NEED_A_RUN = (*Verdict, "hazard")
_HASH_LENGTH = 40


def on_stray_words(command: str, words: Sequence[str]) -> str | None:
    """`history` and `locate` take no versions in a row, as `diff` does."""
    if command not in ("history", "locate") or any(word.startswith("-") for word in words):
        return None
    ends = re.split(r"\.{2,3}", words[0]) if len(words) == 1 else words
    if len(ends) > 2:
        return None
    flags = (f"{flag} {end}" for flag, end in zip(("--from", "--to"), ends, strict=False) if end)
    return f"{command} takes its releases with --from and --to: write {' '.join(flags)}"


def on_fail_on(names: Sequence[str], static: bool) -> Iterator[str]:
    if static and (idle := [name for name in names if name in _NEED_A_RUN]):
        yield (
            f"--fail-on {','.join(idle)} cannot fire, because --static runs nothing; "
            "leave out --static, or name a family such as cast"
        )


def on_order(report: Report) -> Iterator[str]:
    if report.command not in ("diff", "blame", "audit") or len(report.releases) != 2:
        return
    old, new = report.releases
    if old.name != new.name or _HASH_LENGTH in (len(old.version), len(new.version)):
        return
    from packaging.version import InvalidVersion, Version

    try:
        backwards = Version(new.version) < Version(old.version)
    except InvalidVersion:
        return
    if backwards:
        yield (
            f"the new side, {new.version}, is older than the old side, {old.version}, "
            "so the report describes a downgrade"
        )
