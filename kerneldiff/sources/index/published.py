"""A published version, to a release."""

import bisect
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.sources.archives.unpacked import Unpacked, unpack_local
from kerneldiff.sources.index import companions
from kerneldiff.sources.index.distributions import (
    Distribution,
    best_file,
    best_wheel,
    compiled_wheel,
)
from kerneldiff.sources.index.listing import Index
from kerneldiff.sources.release.assemble import assemble
from kerneldiff.sources.release.binaries import has_compiled_source, is_buildable, with_wheel
from kerneldiff.sources.release.metadata import read_metadata
from kerneldiff.sources.release.model import Release
from kerneldiff.support import MIB, cache_key

LATEST = "latest"
_WHEEL_FOR_METADATA_BYTES = 32 * MIB
_WHEEL_FOR_A_CPU_BYTES = 128 * MIB  # Larger ones are that large for their GPU code.


def by_version(index: Index, name: str) -> dict[Version, list[Distribution]]:
    versions: dict[Version, list[Distribution]] = {}
    for file in index.files(name):
        versions.setdefault(file.version, []).append(file)
    if not versions:
        raise InputError(f"No package named {name} was found on {index.places()}")
    return versions


def find_version(index: Index, name: str, text: str) -> list[Distribution]:
    """The files of one version, which may be `latest`."""
    if text.lower() == LATEST:
        versions = by_version(index, name)
        offered = [v for v, files in versions.items() if not best_file(files).yanked]
        final = [v for v in offered if index.options.pre or not v.is_prerelease]
        return versions[max(final or offered or versions)]
    version = parse_version(name, text)
    if files := index.files_of(name, version):
        return files
    raise unknown_version(name, version, list(by_version(index, name)))


def parse_version(name: str, text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise InputError(f"{text!r} is not a version of {name}, nor '{LATEST}'") from None


def unknown_version(name: str, version: Version, known: Sequence[Version]) -> InputError:
    at = bisect.bisect(known, version)
    nearest = ", ".join(map(str, known[max(at - 2, 0) : at + 2]))
    return InputError(f"{name} has no version {version}; the nearest are {nearest}")


def fetch(
    index: Index, name: str, files: Sequence[Distribution], *, prefer_wheel: bool = False
) -> Release:
    release = _alone(index, name, files, prefer_wheel)
    for other, version in companions.likely_companions(release):
        if companions.is_portable(theirs := index.files_of(other, version)):
            release = companions.joined(release, _alone(index, other, theirs, prefer_wheel))
    return release


def _alone(index: Index, name: str, files: Sequence[Distribution], prefer_wheel: bool) -> Release:
    wheel = best_wheel(files)
    chosen = wheel if wheel and prefer_wheel else best_file(files)
    unpacked = unpack_distribution(index, chosen)
    if wheel and not any(p.endswith(".py") and p != "setup.py" for p in unpacked.files):
        chosen, unpacked = wheel, unpack_distribution(index, wheel)
    metadata = read_metadata(unpacked.files, unpacked.load)
    if metadata.requires is None and wheel and wheel is not chosen:
        metadata = replace(metadata, requires=_wheel_requirements(index, wheel))
    release = assemble(unpacked.files, unpacked.load, name, metadata)
    name = canonicalize_name(name)
    release = replace(
        release,
        name=name,
        version=str(chosen.version),
        packaged_version=str(chosen.version),
        requires_python=release.requires_python or chosen.requires_python,
        date=min((file.upload_time for file in files if file.upload_time), default=None),
        yanked=chosen.yanked,
        installable=f"{name}=={chosen.version}",
    )
    return release if chosen.is_wheel else _with_binaries(index, release, compiled_wheel(files))


def _with_binaries(index: Index, release: Release, wheel: Distribution | None) -> Release:
    options = index.options
    wanted = not (options.static or (options.build and is_buildable(release)))
    if not (wheel and wanted and has_compiled_source(release)):
        return release
    if options.device == "cpu" and (wheel.size or 0) > _WHEEL_FOR_A_CPU_BYTES:
        note = f"The wheel of {release.name} is over 128 MiB, and is fetched only for --device gpu."
        return replace(release, notes=(*release.notes, note))
    unpacked = unpack_distribution(index, wheel)
    installed = assemble(unpacked.files, unpacked.load, release.name)
    release = replace(release, requires=installed.requires or release.requires)
    return with_wheel(release, installed, wheel.filename)


def unpack_distribution(index: Index, file: Distribution) -> Unpacked:
    options = index.options
    if file.path:
        return unpack_local(file.path, options, file.hashes.get("sha256"))

    def download() -> AbstractContextManager[Path]:
        if options.offline:
            raise CouldNotCheck(
                f"{file.filename} is not in the cache, and --offline forbids downloading it"
            )
        options.progress(f"Downloading {file.filename}")
        return index.client.download(file.url, file.hashes)

    return Unpacked(fingerprint(file), file.filename, download, options)


def fingerprint(file: Distribution) -> str:
    """Changes when the file does, as far as can be told without reading it."""
    if sha256 := file.hashes.get("sha256"):
        return sha256
    place = "" if file.path else file.url.partition("?")[0]
    return cache_key(place, file.filename, str(file.size), *file.hashes.values())


def _wheel_requirements(index: Index, wheel: Distribution) -> tuple[str, ...] | None:
    """For an sdist that computes its requirements in setup.py, which is never run."""
    if (wheel.size or 0) > _WHEEL_FOR_METADATA_BYTES:
        return None
    try:
        unpacked = unpack_distribution(index, wheel)
    except CouldNotCheck as failure:
        index.options.progress(f"{failure}; going on without its requirements")
        return None
    return read_metadata(unpacked.files, unpacked.load).requires
