"""A set of installed packages, and a release placed in one."""

import functools
import platform
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from kerneldiff.sources import Release
from kerneldiff.support import cache_key

_TOOLCHAIN = ("jax", "torch", "triton")


def fingerprint(*parts: object) -> str:
    """Names a cache entry. The parts are plain values, in a fixed order."""
    return cache_key(*map(repr, parts))


@dataclass(frozen=True)
class Environment:
    pins: tuple[str, ...]  # Sorted, with normalised names.
    python_version: str  # Such as "3.11".
    python: Path | None = None  # The user's own interpreter; None for one that kerneldiff builds.
    cutoff: date | None = None  # It holds what had been uploaded before this day.
    download: int = 0  # The size of its wheels on the index, in bytes.
    notes: tuple[str, ...] = ()  # For the user, such as what was left out.

    @functools.cached_property
    def key(self) -> str:
        return fingerprint(self.pins, self.python_version, sys.platform, platform.machine())

    @functools.cached_property
    def versions(self) -> dict[str, str]:
        return {name: version for name, _, version in (pin.partition("==") for pin in self.pins)}

    @property
    def toolchain(self) -> str:
        """Such as "jax 0.9.2". A release of JAX itself runs on a jaxlib."""
        for names in (_TOOLCHAIN, ("jaxlib",), ("numpy",)):
            if found := [f"{n} {self.versions[n]}" for n in names if n in self.versions]:
                return ", ".join(found)
        return f"python {self.python_version}"


@dataclass(frozen=True)
class Site:
    release: Release
    environment: Environment


@dataclass(frozen=True)
class Installation:
    """An environment as it lies on this machine's disk."""

    python: Path
    site_folders: tuple[Path, ...]  # Added to the interpreter's own path.
    readable: tuple[Path, ...]
    own_site: bool  # Whether the interpreter's own site-packages count.


@functools.lru_cache(maxsize=64)
def tree_key(release: Release) -> str:
    """Equal for releases with the same files."""
    return fingerprint(sorted(release.files.items()), release.import_roots)
