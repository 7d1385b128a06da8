"""The fixture packages on an index, for tests that run kernels end to end."""

import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from kerneldiff.options import Options
from tests.support.cli import run_cli
from tests.support.index import LoopbackIndex


@dataclass(frozen=True)
class Upstream:
    """Kernels run on the tests' own JAX, and every test of the session shares their results."""

    index: LoopbackIndex
    cache_home: Path

    @property
    def settings(self):
        """For the functions of `kerneldiff`: `diff("tinykernels", a, b, **upstream.settings)`."""
        cache = self.cache_home / "kerneldiff"
        return {"index_url": self.index.url, "python": Path(sys.executable), "cache": cache}

    def options(self, **more):
        return Options(**self.settings | more)

    def command(self, *arguments):
        """The arguments, with the index and (unless they name one) the interpreter added."""
        python = () if "--python" in arguments else ("--python", sys.executable)
        return [*map(str, arguments), "--index-url", self.index.url, *python]

    def run(self, *arguments, env=None, **more):
        """The real program. Of two equal commands, the second waits for the first's results."""
        name = hashlib.sha256(repr(arguments).encode()).hexdigest()
        with FileLock(self.cache_home / "commands" / name):
            shared = {"XDG_CACHE_HOME": str(self.cache_home)}
            return run_cli(*self.command(*arguments), env=shared | (env or {}), **more)

    def report(self, *arguments, **more):
        return self.run(*arguments, "--format", "json", **more).report
