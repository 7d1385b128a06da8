"""A release: paths to content-addressed bytes, plus metadata."""

import hashlib
import io
import tokenize
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path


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
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def module_name(self, path: str) -> str:
        root = max((r for r in self.import_roots if path.startswith(f"{r}/")), key=len, default="")
        relative = path.removeprefix(f"{root}/") if root else path
        return relative.removesuffix(".py").removesuffix("/__init__").replace("/", ".")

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
