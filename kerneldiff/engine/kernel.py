"""One entry point in one release, ready to be run."""

from collections.abc import Sequence
from dataclasses import dataclass

from kerneldiff.engine.digests import Escaped
from kerneldiff.environments import Site
from kerneldiff.running import Runner
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.worker.protocol import Call, Outcome


@dataclass(frozen=True, eq=False)
class Kernel:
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
