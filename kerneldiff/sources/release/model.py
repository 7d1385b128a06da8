"""A release: paths to content-addressed bytes, plus metadata."""

import hashlib
import io
import re
import tokenize
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

_BINARY = re.compile(r"\.(so(\.[\d.]+)?|dylib|dll|pyd)$")


@dataclass(frozen=True)
class Submodule:
    commit: str
    is_read: bool  # Whether its files are among the release's.


@dataclass(frozen=True, kw_only=True, eq=False)
class Release:
    name: str
    version: str  # For git, the full commit hash, or the tag.
    files: Mapping[str, str]  # Relative POSIX path to `content_digest`.
    load: Callable[[str], bytes]  # Digest to bytes. Safe to call from any thread.
    import_roots: tuple[str, ...] = ("",)  # Folders to put on `sys.path`, such as "src".
    requires: tuple[str, ...] = ()  # PEP 508, with `extra` markers.
    requires_python: str | None = None
    date: datetime | None = None
    yanked: bool = False
    message: str = ""  # For git, the commit message.
    installable: str | None = None  # A requirement that installs it, for reproducers.
    packaged_version: str | None = None  # What its metadata says, whatever `version` is.
    submodules: Mapping[str, Submodule] = field(default_factory=dict)  # By path.
    run_with: tuple[str, ...] = ()  # Requirements that override its own.
    notes: tuple[str, ...] = ()  # For the report: where else its files come from.

    def read(self, path: str) -> bytes:
        return self.load(self.files[path])

    def text(self, path: str) -> str:
        """The file as Python would decode it: BOM and coding line honoured, newlines as LF."""
        data = self.read(path)
        try:
            encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
            text = data.decode(encoding)
        except (SyntaxError, UnicodeError, LookupError):
            text = data.decode("utf-8-sig", errors="replace")
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    def installed_path(self, path: str) -> str:
        """Without its import root, as in a wheel."""
        root = max((r for r in self.import_roots if path.startswith(f"{r}/")), key=len, default="")
        return path.removeprefix(f"{root}/") if root else path

    def path_for(self, installed: str) -> str:
        """Where a wheel's file belongs: beside the rest of its package."""
        root = self._homes.get(installed.partition("/")[0], self.import_roots[0])
        return f"{root}/{installed}" if root else installed

    @cached_property
    def binaries(self) -> dict[str, str]:
        """Its shared libraries, as in `files`."""
        return {path: digest for path, digest in self.files.items() if _BINARY.search(path)}

    @cached_property
    def top_levels(self) -> frozenset[str]:
        """The folders and files of Python that lie in its import roots."""
        return frozenset(self._homes)

    @cached_property
    def _homes(self) -> dict[str, str]:
        homes: dict[str, str] = {}
        for path in self.files:
            if path.endswith(".py"):
                installed = self.installed_path(path)
                homes.setdefault(installed.partition("/")[0], path[: -len(installed)].rstrip("/"))
        return homes

    def module_name(self, path: str) -> str:
        relative = self.installed_path(path)
        return relative.removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    def including(self, files: Mapping[str, str], load: Callable[[str], bytes]) -> "Release":
        """A copy that also has these files, which `load` gives."""
        theirs = frozenset(files.values())

        def load_either(digest: str) -> bytes:
            return load(digest) if digest in theirs else self.load(digest)

        return replace(self, files={**self.files, **files}, load=load_either)

    def with_files(self, changes: Mapping[str, bytes | None], version: str) -> "Release":
        """A copy with these files replaced, added or (for None) removed."""
        written = {path: data for path, data in changes.items() if data is not None}
        blobs = {content_digest(data): data for data in written.values()}
        files = {path: digest for path, digest in self.files.items() if path not in changes}
        files |= {path: content_digest(data) for path, data in written.items()}

        def load(digest: str) -> bytes:
            return blobs[digest] if digest in blobs else self.load(digest)

        return replace(self, version=version, files=files, load=load, installable=None)


def content_digest(data: bytes) -> str:
    """Git's blob id, so that a git tree's files are known without reading them."""
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


def file_digest(path: Path) -> str:
    """`content_digest` of a file, without holding it in memory."""
    hasher = hashlib.sha1(b"blob %d\0" % path.stat().st_size)
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(1 << 18):
            hasher.update(chunk)
    return hasher.hexdigest()
