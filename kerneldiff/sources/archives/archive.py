"""Read the regular files of a tar or zip archive, within the limits."""

import bz2
import gzip
import io
import json
import lzma
import stat
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, cast

from kerneldiff.errors import CouldNotCheck
from kerneldiff.sources.release.blobs import Blobs
from kerneldiff.support import limits

SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tbz", ".tar.xz", ".txz", ".tar", ".zip", ".whl")

_WHOLE_BYTES = 8 * limits.MIB  # The most that is read at once.
_DECOMPRESSORS: dict[bytes, Callable[[Path], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.GzipFile,
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ": lzma.LZMAFile,
}
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,  # Encryption, or an endless chain of headers.
)

_Member = tuple[str, int, IO[bytes]]


def unpack(path: Path, what: str, blobs: Blobs, *, verify: bool = False) -> dict[str, str]:
    """Put the files into `blobs`; links, and names outside the root, are left out."""
    files = {}
    try:
        for name, size, member in _members(path, what):
            if size <= _WHOLE_BYTES:
                files[name] = blobs.put(member.read(size), verify=verify)
            else:
                files[name] = blobs.put_stream(member.read, size)
    except _DAMAGE as error:
        raise CouldNotCheck(f"{what} is corrupt, or not an archive: {error}") from error
    if not files:
        raise CouldNotCheck(f"{what} holds no files")
    return _rooted(files)


def _members(path: Path, what: str) -> Iterator[_Member]:
    size = path.stat().st_size
    if size > limits.ARCHIVE_BYTES:
        raise limits.refuse(what, f"it is larger than {limits.mebibytes(limits.ARCHIVE_BYTES)}")
    tally = limits.Tally(what, size)
    with path.open("rb") as file:
        magic = file.read(6)
        if magic.startswith(b"PK"):
            yield from _zip_members(_Bounded(file, what, 64 * limits.MIB).typed(), tally)
            return
        opener = next((o for m, o in _DECOMPRESSORS.items() if magic.startswith(m)), None)
        file.seek(0)
        with _buffered(opener(path)) if opener else file as stream:
            yield from _tar_members(_Bounded(stream, what, 2 * _WHOLE_BYTES).typed(), tally)
            # tarfile takes a damaged header for the end; the checksum follows the padding.
            if stream.read(limits.MIB).strip(b"\0"):
                raise tarfile.ReadError("data after the last readable member")


def _buffered(stream: io.BufferedIOBase) -> io.BufferedIOBase:
    return io.BufferedReader(cast("io.RawIOBase", stream), 256 * 1024)


def _tar_members(stream: IO[bytes], tally: limits.Tally) -> Iterator[_Member]:
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        for info in archive:
            tally.add(info.name, info.size)
            info.pax_headers = {}  # tarfile keeps every member's.
            name = limits.safe_path(info.name)
            if name and info.isreg():
                # A small member's bytes follow its header, and need no reader of their own.
                plain = info.size <= _WHOLE_BYTES and not info.issparse()
                if member := stream if plain else archive.extractfile(info):
                    yield name, info.size, member


def _zip_members(stream: IO[bytes], tally: limits.Tally) -> Iterator[_Member]:
    with zipfile.ZipFile(stream) as archive:
        for info in archive.infolist():
            tally.add(info.filename, info.file_size)
            # zipfile puts no bound on what one read of the other methods expands to.
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile("it uses a compression method other than deflate")
        for info in archive.infolist():
            name = limits.safe_path(info.filename)
            if name and not info.is_dir() and not stat.S_ISLNK(info.external_attr >> 16):
                with archive.open(info) as member:
                    yield name, info.file_size, member


class _Bounded:
    """tarfile and zipfile read a header whole, however large it claims to be."""

    def __init__(self, stream: io.BufferedIOBase, what: str, most: int) -> None:
        self._stream, self._what, self._most = stream, what, most
        self._position = stream.tell()  # Asking a decompressor is slow, and tarfile asks often.
        self.seekable = stream.seekable

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_SET and 0 <= offset - self._position <= tarfile.BLOCKSIZE:
            self.read(offset - self._position)
        else:
            self._position = self._stream.seek(offset, whence)
        return self._position

    def read(self, size: int = -1) -> bytes:
        if size > self._most:
            reason = f"it has a header larger than {limits.mebibytes(self._most)}"
            raise limits.refuse(self._what, reason)
        data = self._stream.read(size)
        self._position += len(data)
        return data

    def typed(self) -> IO[bytes]:
        return cast("IO[bytes]", self)


def _rooted(files: dict[str, str]) -> dict[str, str]:
    """Paths without the version in them, so that two releases' files pair up."""
    files = {p: d for p, d in files.items() if not p.startswith("__MACOSX/")}
    tops = {path.partition("/")[0] for path in files}
    if any(top.endswith(".dist-info") and f"{top}/WHEEL" in files for top in tops):
        return {new: d for path, d in files.items() if (new := _installed_path(path))}
    if len(tops) == 1:
        (top,) = tops
        if top not in files and not (top.isidentifier() and f"{top}/__init__.py" in files):
            return {path.removeprefix(f"{top}/"): digest for path, digest in files.items()}
    return files


def _installed_path(path: str) -> str | None:
    top, _, rest = path.partition("/")
    project = top.partition("-")[0]
    if top.endswith(".dist-info"):
        kept = rest in ("METADATA", "entry_points.txt")
        return f"{project}.dist-info/{rest}" if kept else None
    if top.endswith(".data"):
        scheme, _, inner = rest.partition("/")
        return inner if scheme in ("purelib", "platlib") else f"{project}.data/{rest}"
    return path


if __name__ == "__main__":
    print(json.dumps(unpack(Path(sys.argv[1]), "it", Blobs(Path(sys.argv[2])))))
