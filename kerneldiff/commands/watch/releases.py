"""The release that a pin stands for: one on the index, a git commit or an archive."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from packaging.version import InvalidVersion, Version

from kerneldiff.commands.watch.config import Package
from kerneldiff.commands.watch.pins.dependency import Dependency
from kerneldiff.errors import CouldNotCheck
from kerneldiff.options import Options
from kerneldiff.sources import Listed, Release, list_versions, resolve_one, unknown_version
from kerneldiff.support import cache_key, redact


def all_releases(package: Package) -> list[Listed]:
    return list_versions(package.name, replace(package.options, pre=True))


def release_of(version: Version, listed: Sequence[Listed], name: str) -> Listed:
    known = {Version(release.version): release for release in listed}
    if version not in known:
        raise unknown_version(name, version, list(known))
    return known[version]


def from_source(source: str, name: str, options: Options) -> Listed:
    """Named by its revision or its file, since its version does not tell it from the index's."""
    address, _, fragment = source.partition("#")
    is_git = address.startswith("git+")
    last = redact(address.partition("?")[0]).rpartition("/")[2]
    label = last.rpartition("@")[2][:40]

    @cache
    def fetch() -> Release:
        if "subdirectory=" in fragment:
            raise CouldNotCheck(f"{redact(address)}: a package in a subdirectory cannot be fetched")
        text = address.removeprefix("git+") if is_git else source
        plain = replace(options, old_with=(), new_with=())
        return replace(resolve_one([text], plain), name=name, version=label)

    return Listed(label, False, None, cache_key(redact(source)), fetch)


def version_of(dependency: Dependency, release: Listed) -> Version:
    """Where a source stands among the index's releases."""
    try:
        return dependency.pinned or Version(release.fetch().packaged_version or "")
    except InvalidVersion:
        advice = "give the release to compare with as `pin`"
        raise CouldNotCheck(f"{release.version} declares no version; {advice}") from None
