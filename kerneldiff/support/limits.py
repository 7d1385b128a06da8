"""How large a release may be, and which paths may land on disk."""

from kerneldiff.errors import CouldNotCheck

MIB = 1 << 20
ARCHIVE_BYTES = 2048 * MIB
UNPACKED_BYTES = 8192 * MIB
FILE_BYTES = 1024 * MIB
FILE_COUNT = 200_000
NESTING = 64
PATH_BYTES = 2048
NAME_BYTES = 255
EXPANSION = 200  # Times the archive's size, for what unpacks to more than EXPANSION_FREE_BYTES.
EXPANSION_FREE_BYTES = 256 * MIB
PAGE_BYTES = 128 * MIB
PATCH_BYTES = 64 * MIB


def refuse(what: str, reason: str) -> CouldNotCheck:
    return CouldNotCheck(f"Refusing {what}: {reason}")


def mebibytes(size: int) -> str:
    return f"{size // MIB:,} MiB"


def safe_path(name: str) -> str | None:
    """The name as a relative POSIX path, or None if it is absolute or leaves the root."""
    name = name.replace("\\", "/")
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if not parts or name.startswith("/") or name[1:3] == ":/" or ".." in parts or "\0" in name:
        return None
    return "/".join(parts)


class Tally:
    """Counts a release's files before they are read, and refuses at the first limit passed."""

    def __init__(self, what: str, archive_bytes: int | None = None) -> None:
        self._what = what
        self._count = 0
        self._bytes = 0
        self._allowed = UNPACKED_BYTES
        if archive_bytes is not None:
            expanded = max(EXPANSION_FREE_BYTES, EXPANSION * archive_bytes)
            self._allowed = min(UNPACKED_BYTES, expanded)

    def add(self, path: str, size: int) -> None:
        self._count += 1
        self._bytes += size
        if reason := self._excess(path, size):
            raise refuse(self._what, reason)

    def _excess(self, path: str, size: int) -> str | None:
        if self._count > FILE_COUNT:
            return f"it holds more than {FILE_COUNT:,} files"
        if path.count("/") > NESTING:
            return f"{path[:60]!r}... is nested more than {NESTING} folders deep"
        raw = path.encode(errors="replace")
        longest = max(map(len, raw.split(b"/"))) if len(raw) > NAME_BYTES else 0
        if len(raw) > PATH_BYTES or longest > NAME_BYTES:
            return f"the name {path[:60]!r}... is too long"
        if not 0 <= size <= FILE_BYTES:
            return f"{path!r} is larger than {mebibytes(FILE_BYTES)}"
        if self._bytes > self._allowed:
            return f"its files come to more than {mebibytes(self._allowed)}"
        return None
