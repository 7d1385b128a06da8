"""The SOURCES of a command line, to releases."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import VERSION_PATTERN, Version

from kerneldiff.errors import InputError
from kerneldiff.options import Options
from kerneldiff.sources.archives.archive import SUFFIXES
from kerneldiff.sources.archives.unpacked import unpack_local
from kerneldiff.sources.git import folder
from kerneldiff.sources.git.remote import is_repository, is_url, open_repository
from kerneldiff.sources.git.working_tree import against_working_tree, in_working_tree
from kerneldiff.sources.index import published
from kerneldiff.sources.index.distributions import (
    Distribution,
    best_file,
    local_path,
    usable_hashes,
)
from kerneldiff.sources.index.listing import Index, file_name
from kerneldiff.sources.release.assemble import assemble
from kerneldiff.sources.release.binaries import without_stale_binaries
from kerneldiff.sources.release.model import Release
from kerneldiff.sources.toolchains import toolchains, with_toolchains
from kerneldiff.support import in_parallel, redact, split_login

_NAME = r"[A-Za-z0-9][\w.-]*"
_PINNED = re.compile(rf"({_NAME})\s*(?:\[[^\]]*\])?\s*===?\s*(\S+)")
_AT_REVISION = re.compile(r"(.*[^/:]/[^@]+)@([^@]+)")
_RANGE = re.compile(r"(\S*[^./])\.{2,3}([^./]\S*)")
_ONE = "PACKAGE VERSION, name==version, an archive, a folder or a file"
_TWO = "PACKAGE OLD NEW; two of name==version, an archive, a folder or a file; or one with --patch"


def resolve_pair(
    sources: Sequence[str], options: Options, patch: Path | None = None
) -> tuple[Release, Release]:
    """The old release and the new. With `patch`, the new one is the old one patched."""
    before, after = toolchains(options)
    if patch is not None:
        old = _one(sources, options)
        new = _patched(old, patch, options)
    elif before != after and _names_one(sources):
        old = new = _one(sources, options)
    else:
        old, new = _two(sources, options)
    return with_toolchains(*without_stale_binaries(old, new), options)


def _names_one(sources: Sequence[str]) -> bool:
    if len(sources) == 2:
        return _is_bare_word(sources[1]) and not in_working_tree(sources[0])
    return len(sources) == 1


def _two(sources: Sequence[str], options: Options) -> tuple[Release, Release]:
    if len(sources) == 3:
        package, *versions = sources
        if is_repository(package):
            repository = open_repository(package, options, versions)
            return repository.at(versions[0]), repository.at(versions[1])
        return _published_pair(Index(options), [(package, version) for version in versions])
    if len(sources) != 2:
        raise InputError(f"Expected {_TWO}")
    first, second = sources
    if _is_bare_word(second):
        if in_working_tree(first) and (pair := against_working_tree(first, second, options)):
            return pair
        _refuse_lone_version(first, second)
    return _two_sources(first, second, Index(options))


def _is_bare_word(text: str) -> bool:
    """Whether it is no source by itself, and so may be a version or a revision."""
    return not (Path(text).exists() or is_url(text) or _PINNED.fullmatch(text))


def _refuse_lone_version(first: str, second: str) -> None:
    """Else the error would be about a missing folder, which is not what was meant."""
    shown = redact(first)
    if ends := _RANGE.fullmatch(second):
        raise InputError(f"OLD and NEW are two arguments: write {shown} {ends[1]} {ends[2]}")
    if (Path(first) / ".git").exists():
        raise InputError(f"There is no file or folder {second}, and {first} has no such revision")
    version = re.fullmatch(rf"{VERSION_PATTERN}|{published.LATEST}", second, re.X | re.I)
    if version and not Path(first).exists() and (re.fullmatch(_NAME, first) or is_url(first)):
        raise InputError(f"A second version is missing: write {shown} {second} NEW")


def resolve_one(sources: Sequence[str], options: Options, patch: Path | None = None) -> Release:
    before, after = toolchains(options)
    if before:
        raise InputError("--old-with needs two sides; for one release, give --new-with")
    release = _one(sources, options)
    if patch is not None:
        release = without_stale_binaries(release, _patched(release, patch, options))[1]
    return replace(release, run_with=after)


def _one(sources: Sequence[str], options: Options) -> Release:
    match sources:
        case [package, version] if is_repository(package):
            release = open_repository(package, options, [version]).at(version)
        case [package, version] if not _PINNED.fullmatch(package):
            release = _published(Index(options), package, version)
        case [source]:
            release = _single(source, Index(options))
        case _:
            raise InputError(f"Expected one release: {_ONE}")
    return release


def _two_sources(first: str, second: str, index: Index) -> tuple[Release, Release]:
    pins = [_PINNED.fullmatch(text) for text in (first, second) if not Path(text).exists()]
    if len(pins) == 2 and all(pins):
        return _published_pair(index, [(pin[1], pin[2]) for pin in pins if pin])
    if re.fullmatch(_NAME, first) and not Path(first).exists():
        raise InputError(f"There is no file or folder {first}. Expected {_TWO}")
    old_path, new_path = Path(first), Path(second)
    # The old side takes the new side's name, so that their modules pair up.
    if _is_module(old_path) and _is_module(new_path):
        old, new = folder.from_file(old_path, folder.module_file(new_path)), _single(second, index)
    elif folder.is_package(old_path) and folder.is_package(new_path):
        old, new = folder.from_folder(old_path, new_path.resolve().name), _single(second, index)
    else:
        old, new = in_parallel(lambda text: _single(text, index), (first, second), 2)
    if old.version == new.version:
        return replace(old, version=redact(first)), replace(new, version=redact(second))
    return old, new


def _published_pair(index: Index, pins: Sequence[tuple[str, str]]) -> tuple[Release, Release]:
    found = [(name, published.find_version(index, name, version)) for name, version in pins]
    # A wheel lacks an sdist's tests and `src/`, so compare like with like where there is a choice.
    wheels = any(best_file(files).is_wheel for _, files in found)
    old, new = in_parallel(lambda f: published.fetch(index, *f, prefer_wheel=wheels), found, 2)
    if old.version == new.version and old.name != new.name:
        return _named(old), _named(new)
    return old, new


def _named(release: Release) -> Release:
    return replace(release, version=f"{release.name}=={release.version}")


def _published(index: Index, name: str, version: str) -> Release:
    return published.fetch(index, name, published.find_version(index, name, version))


def _single(text: str, index: Index) -> Release:
    if is_url(text):
        if file_name(text).lower().endswith(SUFFIXES):
            return _archive_at(text, index)
        url, revision = m.groups() if (m := _AT_REVISION.fullmatch(text)) else (text, "HEAD")
        return open_repository(url, index.options, [revision]).at(revision)
    path = Path(text)
    if text and path.is_dir():
        return folder.from_folder(path)
    if _is_module(path):
        return folder.from_file(path)
    if path.is_file():
        unpacked = unpack_local(path, index.options)
        return _from_archive(unpacked.files, unpacked.load, path.resolve().as_uri())
    if pin := _PINNED.fullmatch(text):
        return _published(index, pin[1], pin[2])
    hint = f"; for a package on an index, write {text}==VERSION or {text}==latest"
    named = re.fullmatch(_NAME, text) and not text.endswith((".py", *SUFFIXES))
    raise InputError(f"There is no file or folder {redact(text)}{hint if named else ''}")


def _is_module(path: Path) -> bool:
    return path.is_file() and not path.name.lower().endswith(SUFFIXES)


def _archive_at(text: str, index: Index) -> Release:
    url, _, fragment = text.partition("#")
    hashes = usable_hashes(dict([fragment.partition("=")[::2]]))
    file = Distribution(filename=file_name(url), version=Version("0"), url=url, hashes=hashes)
    unpacked = published.unpack_distribution(index, file)
    public = url if local_path(url) else split_login(url)[0].partition("?")[0]
    return _from_archive(unpacked.files, unpacked.load, public)


def _from_archive(files: dict[str, str], load: Callable[[str], bytes], url: str) -> Release:
    name = file_name(url)
    suffix = next((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), "")
    release = assemble(files, load, name[: len(name) - len(suffix)])
    if release.packaged_version:
        return replace(release, installable=f"{release.name} @ {url}")
    return release


def _patched(release: Release, patch: Path, options: Options) -> Release:
    from kerneldiff.sources.patches.applying import apply_patch
    from kerneldiff.sources.patches.reading import read_patch

    return apply_patch(release, read_patch(patch), patch.name, options.progress)
