"""The settings that all commands share."""

import math
import os
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import platformdirs

from kerneldiff.model import Regime

Device = Literal["cpu", "gpu", "tpu"]
Numerics = Literal["native", "gpu", "tpu"]
Progress = Callable[[str], None]


def machine_memory() -> int:
    """In bytes. Windows does not say, and no worker starts there."""
    if not hasattr(os, "sysconf"):
        return 2
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _default_jobs() -> int:
    """Each keeps two workers warm, so a second eight need a large machine."""
    return min(os.cpu_count() or 1, 16 if machine_memory() >= 96 << 30 else 8)


def default_cache() -> Path:
    # platformdirs honours XDG_CACHE_HOME on Linux alone.
    if base := os.environ.get("XDG_CACHE_HOME"):
        return Path(base, "kerneldiff").absolute()
    return platformdirs.user_cache_path("kerneldiff")


LAST_START = 0.9  # The share of a budget after which nothing new is begun.
UNREAD = "the budget ended before all of it was read"


def is_named(name: str, only: Collection[str]) -> bool:
    """Whether any text of `--only` is part of the name. Without one, everything is named."""
    return not only or any(text.lower() in name.lower() for text in only)


def silent(message: str) -> None:
    """The default for `progress`."""


@dataclass(frozen=True, kw_only=True)
class Options:
    static: bool = False
    only: tuple[str, ...] = ()
    focus: tuple[str, ...] = ()  # Claims, by whose words the engine orders and steers its work.
    path: str | None = None
    rules: tuple[Path, ...] = ()
    probes: tuple[Path, ...] = ()
    workload: Path | None = None
    calls: Path | None = None
    tests: str | None = None  # A folder, a git URL, or "none". By default they are looked for.
    device: Device = "cpu"
    numerics: Numerics = "native"
    python: Path | None = None
    build: bool = False
    old_with: tuple[str, ...] = ()
    new_with: tuple[str, ...] = ()
    index_url: str | None = None
    find_links: tuple[str, ...] = ()
    offline: bool = False
    pre: bool = False
    seed: int = 0
    regime: Regime = Regime.EXTREME  # The furthest that fails the run.
    min_coverage: float | None = None  # Percent of the changed code in scope.
    budget: float | None = None  # Seconds from `started`.
    started: float = field(default_factory=time.monotonic, compare=False)
    timeout: float = 300.0  # Seconds for one call of a kernel.
    memory: float | None = None  # GiB for one worker; by default half of the machine's.
    jobs: int = field(default_factory=_default_jobs)
    sharers: int = 1  # So many processes of one run keep workers warm in this machine's memory.
    sandbox: bool = True
    scheduler: str | None = None
    repro: Path | None = None
    skeletons: Path | None = None
    cache: Path = field(default_factory=default_cache)
    progress: Progress = field(default=silent, compare=False)
    notice: Progress = field(default=silent, compare=False)  # What should stay on the screen.

    @property
    def has_job(self) -> bool:
        """Whether the user's own calls choose what is checked."""
        return bool(self.workload or self.calls)

    @property
    def compares_toolchains(self) -> bool:
        """Any entry point may then differ, whether or not its code does."""
        return self.old_with != self.new_with

    @property
    def deadline(self) -> float:
        return self.time_at(1)

    @property
    def is_over_budget(self) -> bool:
        return time.monotonic() > self.deadline

    def time_at(self, share: float) -> float:
        """When that share of the budget is gone."""
        return self.started + share * (self.budget or math.inf)

    def after_share_of_rest(self, share: float) -> float:
        """For a stage that must leave time to those after it."""
        now = time.monotonic()
        return now + share * (self.deadline - now)
