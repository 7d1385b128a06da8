"""A package that is published in parts: the release, and the companions that it pins exactly."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from kerneldiff.sources.index.distributions import Distribution
from kerneldiff.sources.release.model import Release
from kerneldiff.sources.release.requirements import exact_version, parse_requirement


def likely_companions(release: Release) -> Iterator[tuple[str, Version]]:
    """Pinned to the release's own version, or named after it."""
    for requirement in filter(None, map(parse_requirement, release.requires)):
        name, version = canonicalize_name(requirement.name), exact_version(requirement)
        related = _is_named_after(name, release) or version == _own_version(release)
        if version and related and not requirement.marker and name != release.name:
            yield name, version


def is_portable(files: Sequence[Distribution]) -> bool:
    """A companion that is compiled, as PyTorch is for torchaudio, stays a dependency."""
    wheels = [file.filename for file in files if file.is_wheel]
    return bool(files) and all(name.endswith("-any.whl") for name in wheels)


def joined(release: Release, companion: Release) -> Release:
    """As it is, if the two only happen to have the same version."""
    shared = _packages(release) & _packages(companion)
    if not (shared or _is_named_after(companion.name, release)):
        return release
    own = {release.name, companion.name}
    requires = [
        text
        for text in dict.fromkeys((*release.requires, *companion.requires))
        if canonicalize_name(Requirement(text).name) not in own
    ]
    files = {
        release.path_for(installed): companion.files[path]
        for path in companion.files
        if (installed := companion.installed_path(path)).partition("/")[0] in _packages(companion)
    }
    files = {path: digest for path, digest in files.items() if path not in release.files}
    note = f"{companion.name}, which {release.name} pins exactly, is taken as part of it."
    whole = release.including(files, companion.load)
    return replace(whole, requires=tuple(requires), notes=(*release.notes, note))


def _packages(release: Release) -> frozenset[str]:
    return release.top_levels - {"setup.py", "tests", "test", "docs", "examples", "benchmarks"}


def _is_named_after(name: str, release: Release) -> bool:
    return name.startswith(f"{release.name}-")


def _own_version(release: Release) -> Version | None:
    try:
        return Version(release.version)
    except InvalidVersion:
        return None
