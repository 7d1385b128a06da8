"""What stays the same for the whole life of a worker."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class WorkerSettings:
    root: str  # The release's files.
    import_roots: tuple[str, ...]  # The folders that it is imported from.
    device: str  # cpu, gpu or tpu.
    numerics: str  # native, gpu or tpu.
    scratch: str  # A folder that the worker may write into.
    binaries: str = ""  # Another, for compiled kernels, which the package's releases share.

    @cached_property
    def prefixes(self) -> tuple[str, ...]:
        """How the name of a release's file can begin."""
        forms = (os.path.normpath(self.root), os.path.realpath(self.root))
        return tuple(dict.fromkeys(form + os.sep for form in forms))

    def relative(self, filename: str) -> str | None:
        """The file's path within the release, or None if it is not the release's."""
        for prefix in self.prefixes:
            if filename.startswith(prefix):
                return os.path.normpath(filename[len(prefix) :]).replace(os.sep, "/")
        return None
