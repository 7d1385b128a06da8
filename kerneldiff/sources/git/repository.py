"""Read a git repository at any revision, without a checkout."""

import contextlib
import os
import re
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.sources.git import submodules
from kerneldiff.sources.git.commands import GitFailed, git, start_git
from kerneldiff.sources.release.assemble import assemble
from kerneldiff.sources.release.model import Release, Submodule
from kerneldiff.support import limits

_REGULAR_FILE = re.compile(r"100\d{3} blob (\w+)\t([^\0]+)\0")

# Gives a copy of the repository at a submodule's URL, as written, that holds a commit.
FetchSubmodule = Callable[[str, str], "Repository | None"]


@dataclass(frozen=True)
class Commit:
    hash: str
    date: datetime
    message: str


class Repository:
    """`folder` may lie inside the repository; it is then the release's root."""

    def __init__(
        self, folder: Path, name: str, url: str | None = None, fetch: FetchSubmodule | None = None
    ) -> None:
        self._fetch = fetch
        self._submodules: dict[tuple[str, str], Release | None] = {}
        self.folder, self.name, self._url = folder.absolute(), name, url
        self._reader: subprocess.Popen[bytes] | None = None
        self._reading = threading.Lock()
        try:
            self.git("rev-parse", "--git-dir")
        except GitFailed as failure:
            raise InputError(f"Cannot read {folder} as a git repository: {failure}") from None

    def git(self, *arguments: str) -> str:
        return git(self.folder, *arguments)

    def find(self, revision: str) -> str | None:
        """The full hash of a revision, also of a branch that only `origin` has."""
        for name in (revision, f"origin/{revision}", f"v{revision}"):
            try:
                arguments = ("--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
                return self.git("rev-parse", *arguments).strip()
            except GitFailed:
                continue
        return self.find("HEAD") if revision.lower() == "latest" else None

    def resolve(self, revision: str) -> str:
        if found := self.find(revision):
            return found
        raise InputError(f"The git repository {self.name} has no revision {revision!r}{self.lack}")

    @cached_property
    def lack(self) -> str:
        """Ends a message about something that a shallow clone may have left out."""
        if self.git("rev-parse", "--is-shallow-repository").strip() != "true":
            return ""
        return "; its history is shallow, and `git fetch --unshallow --tags` gets the rest"

    def log(self, *arguments: str) -> list[Commit]:
        records = self.git("log", "-z", "--format=%H %ct %B", *arguments).split("\0")
        fields = (record.split(" ", 2) for record in records if record)
        return [
            Commit(hash_, datetime.fromtimestamp(int(time), UTC), _printable(message.strip()))
            for hash_, time, message in fields
        ]

    def renames(self, commit: Commit) -> list[tuple[str, str]]:
        """The old and new path of each file that it moves, against its first parent."""
        flags = ("-r", "-z", "-M", "--diff-filter=R", "--name-status", "--relative")
        try:
            fields = self.git("diff-tree", *flags, f"{commit.hash}^", commit.hash, "--").split("\0")
        except GitFailed:  # It has no parent, or the clone lacks a file.
            return []
        return list(zip(fields[1::3], fields[2::3], strict=True))

    def tags(self) -> dict[str, str]:
        """Tag to commit."""
        fields = "%(refname:strip=2) %(objecttype) %(objectname) %(*objecttype) %(*objectname)"
        rows = map(
            str.split, self.git("for-each-ref", f"--format={fields}", "refs/tags").split("\n")
        )
        return {row[0]: row[-1] for row in rows if row and row[-2] == "commit"}

    def at(self, revision: str) -> Release:
        (commit,) = self.log("-1", self.resolve(revision), "--")
        tags = self.tags()
        named = (tag for tag in (revision, f"v{revision}") if tags.get(tag) == commit.hash)
        return self.release(commit, next(named, None))

    def release(self, commit: Commit, tag: str | None = None) -> Release:
        if len(commit.hash) != 40:
            raise InputError(f"{self.name} uses SHA-256 object names, which are not supported")
        tree = self.git("ls-tree", "-r", "-z", commit.hash)
        listed = _REGULAR_FILE.findall(tree)
        if len(listed) > limits.FILE_COUNT:
            raise limits.refuse(self.name, f"it holds more than {limits.FILE_COUNT:,} files")
        stripped = self._stripped(commit)
        files = {
            sys.intern(path): sys.intern(blob)  # A history holds hundreds of nearly equal trees.
            for blob, path in listed
            if _is_plain(path) and (blob not in stripped or path.endswith(".py"))
        }
        release = assemble(files, self.load, self.name)
        for pinned, path in submodules.GITLINK.findall(tree):
            if _is_plain(path):
                release = self._with_submodule(release, commit, path, pinned)
        installable = None
        if release.packaged_version or {"setup.py", "pyproject.toml"} & files.keys():
            inner = self.git("rev-parse", "--show-prefix").strip()
            url = self._url or self.folder.resolve().as_uri().removesuffix(f"/{inner[:-1]}")
            installable = f"{release.name} @ git+{url}@{commit.hash}"
            installable += f"#subdirectory={inner[:-1]}" if inner else ""
        return replace(
            release,
            version=tag or commit.hash,
            date=commit.date,
            message=commit.message,
            installable=installable,
        )

    def submodule_paths(self, commit: str) -> list[str]:
        tree = self.git("ls-tree", "-r", "-d", "-z", commit)
        return [path for _, path in submodules.GITLINK.findall(tree)]

    def _with_submodule(self, release: Release, commit: Commit, path: str, pinned: str) -> Release:
        if (path, pinned) not in self._submodules:
            self._submodules[path, pinned] = self._submodule(commit, path, pinned)
        inner = self._submodules[path, pinned]
        found = {path: Submodule(pinned, is_read=inner is not None)}
        if inner:
            found |= {f"{path}/{name}": one for name, one in inner.submodules.items()}
            files = {sys.intern(f"{path}/{name}"): blob for name, blob in inner.files.items()}
            release = release.including(files, inner.load)
        if len(release.files) > limits.FILE_COUNT:
            raise limits.refuse(self.name, f"it holds more than {limits.FILE_COUNT:,} files")
        return replace(release, submodules={**release.submodules, **found})

    def _submodule(self, commit: Commit, path: str, pinned: str) -> Release | None:
        name, url = submodules.declared(self.folder, commit.hash, path)
        for folder in submodules.local_copies(self.folder, path, name):
            with contextlib.suppress(InputError):
                return Repository(folder, path).at(pinned)
        copy = self._fetch(url, pinned) if self._fetch and url else None
        return copy.at(pinned) if copy else None

    @cached_property
    def _is_partial(self) -> bool:
        return ".promisor=true" in self.git("config", "--list")

    def _stripped(self, commit: Commit) -> set[str]:
        """Files that a mirror has left out, for their size. A partial clone can fetch its own."""
        if self._is_partial:
            return set()
        arguments = ("--objects", "--missing=print", "--quiet", f"{commit.hash}^{{tree}}")
        return {line.removeprefix("?") for line in self.git("rev-list", *arguments).split()}

    def load(self, digest: str) -> bytes:
        with self._reading:
            if self._reader is None or self._reader.returncode is not None:
                self._reader = start_git(
                    self.folder, "cat-file", "--batch", errors=subprocess.DEVNULL
                )
                weakref.finalize(self, _stop, self._reader)
            try:
                return self._read_blob(self._reader, digest)
            except BaseException:
                _stop(self._reader)  # Its answers are out of step with the questions now.
                raise

    def _read_blob(self, reader: subprocess.Popen[bytes], digest: str) -> bytes:
        assert reader.stdin and reader.stdout
        try:
            os.write(reader.stdin.fileno(), f"{digest}\n".encode())
            size = int(reader.stdout.readline().split()[2])
            if size > limits.FILE_BYTES:
                reason = f"a file is larger than {limits.mebibytes(limits.FILE_BYTES)}"
                raise limits.refuse(self.name, reason)
            data = reader.stdout.read(size)
            if reader.stdout.read(1) == b"\n":
                return data
        except (OSError, IndexError):
            pass
        raise CouldNotCheck(f"The git repository {self.name} lacks the file {digest}")


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()


def _is_plain(path: str) -> bool:
    """git stores whatever names it is given, `..` among them."""
    return (".." not in path and path[0] != "/") or (limits.safe_path(path) == path)


def _printable(text: str) -> str:
    return os.fsencode(text).decode(errors="replace")
