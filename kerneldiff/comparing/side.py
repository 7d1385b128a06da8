"""One entry point in one release, ready to be run."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from kerneldiff.comparing.digests import Escaped
from kerneldiff.running.runner import Runner, Site
from kerneldiff.static.code import CodeIndex, Definition
from kerneldiff.worker.protocol import Call, Outcome

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Side:
    runner: Runner
    code: CodeIndex
    site: Site
    definition: Definition | None  # None where the release lacks it, and for a probe.
    digest: str  # Of the code that it reaches.
    covered: frozenset[str] | None = None  # The files that `digest` speaks for; None: all.

    @property
    def version(self) -> str:
        return self.code.release.version

    def run(self, calls: Sequence[Call]) -> list[Outcome]:
        return self.runner.run(self.site, self.digest, calls) if calls else []

    def require_covered(self, outcome: Outcome) -> None:
        executed = {path for path, _ in outcome.executed}
        if self.covered is not None and not executed <= self.covered:
            raise Escaped(executed - self.covered)

    def call(self, call: Call) -> Outcome:
        return self.run([call])[0]


def in_parallel(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int = 8
) -> list[Result]:
    """The runner, not the number of threads, limits how many workers are busy."""
    if len(items) < 2 or threads < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(min(len(items), threads))
    try:
        return list(pool.map(function, items))
    finally:
        # After Ctrl-C the threads end when the runner closes, so do not wait for them here.
        pool.shutdown(wait=False, cancel_futures=True)
