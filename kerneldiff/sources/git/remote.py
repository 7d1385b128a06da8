"""Open a git folder, or keep a copy of a git URL in the cache."""

import re
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from kerneldiff.errors import CouldNotCheck
from kerneldiff.options import Options
from kerneldiff.sources.git import submodules
from kerneldiff.sources.git.commands import GitFailed, git
from kerneldiff.sources.git.repository import Repository
from kerneldiff.support import cache_key, mark_used, redact, split_login, writing_to

AREA = "git-v1"

_URL = re.compile(r"(git\+)?(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+")
_HEAD = "refs/kerneldiff/head"
_REFS = (f"+HEAD:{_HEAD}", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_FETCH = ("fetch", "--quiet", "--no-write-fetch-head", "--update-head-ok")


def is_url(text: str) -> bool:
    return _URL.fullmatch(text) is not None


def is_repository(text: str) -> bool:
    """A bare word is a name on an index, unless a repository of that name lies here."""
    path = Path(text)
    if is_url(text) or "/" in text or text in (".", ".."):
        return True
    return (path / ".git").exists() or ((path / "HEAD").is_file() and (path / "objects").is_dir())


def open_repository(text: str, options: Options, revisions: Sequence[str] = ()) -> Repository:
    if not is_url(text):
        return Repository(Path(text), Path(text).resolve().name.removesuffix(".git"))
    from filelock import FileLock

    url = text.removeprefix("git+")
    public = url if url.startswith("ssh:") else split_login(url)[0]
    name = re.split("[/:]", public.rstrip("/"))[-1].removesuffix(".git")
    folder = options.cache / AREA / cache_key(public)
    with writing_to(folder.parent):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            whole = _is_whole(folder)
            if not options.offline:
                options.progress(f"Fetching {redact(public)}")
                _update(folder, url, revisions, whole)
            elif not whole:
                raise CouldNotCheck(f"{redact(public)} is not in the cache, and --offline is set")
    mark_used(folder)
    return Repository(folder, name, _in_full(public), partial(_submodule, url, options))


def _in_full(url: str) -> str:
    return url if "://" in url else f"ssh://{url.replace(':', '/')}"


def _submodule(parent: str, options: Options, written: str, commit: str) -> Repository | None:
    """That one commit, without its history."""
    from filelock import FileLock

    if not (url := submodules.beside(_in_full(parent), written)):
        return None
    public = split_login(url)[0]
    folder = options.cache / AREA / cache_key("submodule", public, commit)
    with writing_to(folder.parent), FileLock(folder.with_suffix(".lock")):
        if not _is_whole(folder):
            if options.offline:
                return None
            options.progress(f"Fetching the submodule {redact(public)}")
            _start_afresh(folder)
            try:
                git(folder, *_FETCH, "--depth=1", "--", url, f"+{commit}:{_HEAD}")
            except GitFailed:
                return None
    mark_used(folder)
    return Repository(folder, public, fetch=partial(_submodule, url, options))


def _start_afresh(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    git(folder, "init", "--quiet", "--bare")
    git(folder, "symbolic-ref", "HEAD", _HEAD)


def _is_whole(folder: Path) -> bool:
    try:
        git(folder, "--git-dir=.", "rev-list", "--objects", "--quiet", "HEAD", "--all")
    except GitFailed:
        return False
    return True


def _update(folder: Path, url: str, revisions: Sequence[str], whole: bool) -> None:
    """The URL is passed on each fetch, so that its login is never stored."""
    if not whole:
        _start_afresh(folder)
    for stale in folder.rglob("*.lock"):  # From a run that was killed; we hold the real lock.
        stale.unlink()
    try:
        git(folder, *_FETCH, "--prune", "--", url, *_REFS)
    except GitFailed as failure:
        raise CouldNotCheck(f"Cannot fetch {redact(url)}: {failure}") from None
    copy = Repository(folder, url)
    for revision in revisions:
        # No branch leads to the commits of a pull request.
        if re.fullmatch(r"[0-9a-f]{40}|(refs/)?(pull|merge-requests)/\d+/\w+", revision):
            name = revision.removeprefix("refs/")
            target = f"refs/{name}" if "/" in name else f"refs/kerneldiff/{name}"
            if "/" in name or not copy.find(revision):
                try:
                    git(folder, *_FETCH, "--", url, f"+{revision}:{target}")
                except GitFailed:
                    continue  # Reported when the revision is looked up.
