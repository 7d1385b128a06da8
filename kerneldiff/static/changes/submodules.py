"""Git submodules whose files one release, or both, cannot show."""

from collections.abc import Iterator

from kerneldiff.model import Skipped
from kerneldiff.sources import Release
from kerneldiff.static.index.paths import is_test_path


def unread_submodules(old: Release, new: Release) -> tuple[str, ...]:
    """With a slash at the end. Their files would all seem to have come or gone."""
    both = (*old.submodules.items(), *new.submodules.items())
    return tuple(sorted({f"{path}/" for path, submodule in both if not submodule.is_read}))


def unread_bumps(old: Release, new: Release) -> Iterator[Skipped]:
    for folder in unread_submodules(old, new):
        sides = (release.submodules.get(folder[:-1]) for release in (old, new))
        before, after = (side.commit[:12] if side else "" for side in sides)
        if after and before != after and not is_test_path(folder):
            move = f"moved from {before} to {after}" if before else f"was added at {after}"
            why = f"this submodule {move}, and its files are not here; in a clone, "
            yield Skipped(what=folder, why=f"{why}`git submodule update --init` brings them")
