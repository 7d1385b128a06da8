"""A package's releases in order: an index's versions, or a repository's commits or tags."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import PurePosixPath

from packaging.version import InvalidVersion, Version

from kerneldiff.errors import InputError
from kerneldiff.options import Options
from kerneldiff.sources.git.remote import is_repository, open_repository
from kerneldiff.sources.git.repository import Commit, Repository
from kerneldiff.sources.index import published
from kerneldiff.sources.index.distributions import best_file
from kerneldiff.sources.index.listing import Index
from kerneldiff.sources.release.model import Release
from kerneldiff.support import cache_key

_CODE = tuple(f"*.{end}" for end in ("py", "cu", "cuh", "hip", "c", "cc", "cpp", "h", "hpp"))


@dataclass(frozen=True)
class Listed:
    version: str
    yanked: bool
    date: datetime | None
    fingerprint: str  # Changes when the release's files do.
    fetch: Callable[[], Release]  # Safe to call from any thread.


def list_releases(
    package: str,
    options: Options,
    start: str | None = None,
    end: str | None = None,
    tags: bool = False,
) -> list[Listed]:
    """Oldest first. `start` and `end` are included."""
    if options.old_with or options.new_with:
        raise InputError("--old-with and --new-with go with two releases, not with a range")
    if not is_repository(package):
        if tags:
            raise InputError(f"--tags needs a git repository, and {package} is not one")
        return list_versions(package, options, start, end)
    repository = open_repository(package, options, [r for r in (start, end) if r])
    if repository.lack and not start:
        options.progress(f"{repository.name} may begin too late{repository.lack}")
    if tags:
        return _tags(repository, start, end, options.pre)
    return _commits(repository, start, end, options.path)


def list_versions(
    name: str, options: Options, start: str | None = None, end: str | None = None
) -> list[Listed]:
    """`list_releases` for a name on an index, whatever folders lie here."""
    index = Index(options)
    versions = published.by_version(index, name)
    bounds = [t and published.find_version(index, name, t)[0].version for t in (start, end)]
    first, last = bounds[0] or min(versions), bounds[1] or max(versions)
    if first > last:
        raise InputError(f"--from {first} is later than --to {last}")
    pre = index.options.pre or all(version.is_prerelease for version in versions)
    return [
        Listed(
            str(version),
            best_file(files).yanked,
            min((file.upload_time for file in files if file.upload_time), default=None),
            cache_key(*map(published.fingerprint, files)),
            partial(published.fetch, index, name, files),
        )
        for version, files in versions.items()
        if first <= version <= last and (pre or not version.is_prerelease or version in bounds)
    ]


def _commits(
    repository: Repository, start: str | None, end: str | None, path: str | None
) -> list[Listed]:
    last = repository.resolve(end or "HEAD")
    commits, since = [], []
    if start:
        first = repository.resolve(start)
        if repository.log("-1", first, f"^{last}", "--"):
            problem = f"--from {start} is not an ancestor of {end or 'HEAD'}"
            raise InputError(problem + repository.lack)
        commits, since = repository.log("-1", first, "--"), [f"^{first}"]
    if path:
        commits += _touching(repository, [path], last, since)
    else:
        code = (*_CODE, *(f":(literal){one}" for one in repository.submodule_paths(last)))
        commits += repository.log("--first-parent", "--reverse", last, *since, "--", *code)
    if not commits:
        raise InputError(f"No commit of {repository.name} touches {path or 'a source file'}")
    return [Listed(c.hash, False, c.date, c.hash, partial(repository.release, c)) for c in commits]


def _touching(
    repository: Repository, paths: list[str], last: str, since: list[str]
) -> list[Commit]:
    """Also under the names that the files had before the commit that brought them here."""
    literal = (f":(literal){path}" for path in paths)
    commits = repository.log("--first-parent", "--reverse", last, *since, "--", *literal)
    if not commits:
        return []
    parts = [PurePosixPath(path) for path in paths]
    former = [
        old
        for old, new in repository.renames(commits[0])
        if any(PurePosixPath(new).is_relative_to(part) for part in parts)
    ]
    earlier = _touching(repository, former, f"{commits[0].hash}^", since) if former else []
    return earlier + commits


def _tags(repository: Repository, start: str | None, end: str | None, pre: bool) -> list[Listed]:
    """By version. If no tag is a version, by date."""
    tags = repository.tags()
    if not tags:
        raise InputError(f"The git repository {repository.name} has no tags{repository.lack}")
    commits = {c.hash: c for c in repository.log("--no-walk", "--tags", "--")}
    versions = {tag: version for tag in tags if (version := _version_of(tag))}
    if versions:
        order = sorted(versions, key=lambda tag: (versions[tag], tag))
    else:
        order = sorted(tags, key=lambda tag: (commits[tags[tag]].date, tag))

    def position(text: str) -> int:
        if text.lower() == published.LATEST:
            return len(order) - 1
        for name in (text, f"v{text}"):
            if name in order:
                return order.index(name)
        problem = f"{repository.name} has no tag {text!r}; the newest is {order[-1]}"
        raise InputError(problem + repository.lack)

    first, last = position(start) if start else 0, position(end) if end else len(order) - 1
    if first > last:
        raise InputError(f"--from {start} is later than --to {end}")
    named = {order[first] if start else None, order[last] if end else None}
    pre = pre or all(version.is_prerelease for version in versions.values())
    return [
        Listed(tag, False, commit.date, commit.hash, partial(repository.release, commit, tag))
        for tag in order[first : last + 1]
        if pre or tag in named or not versions[tag].is_prerelease
        for commit in [commits[tags[tag]]]
    ]


def _version_of(tag: str) -> Version | None:
    try:
        return Version(re.sub(r"^\D*[-_/]", "", tag))  # Such as "name-v1.2".
    except InvalidVersion:
        return None
