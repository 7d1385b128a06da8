"""A project that watches packages on an index of its own."""

from dataclasses import dataclass
from pathlib import Path

import kerneldiff
from tests.support.fixtures import write_files
from tests.support.index import LoopbackIndex

KERNEL = "import jax.numpy as jnp\n\n\ndef decay(x):\n    return jnp.exp({})\n"
PLAIN, CLIPPED = KERNEL.format("x"), KERNEL.format("jnp.clip(x, -20.0, 20.0)")
# Reading alone keeps these tests quick; a new clip stands in for a regression.
READ_ONLY = 'static = true\nfail-on = ["clip"]\n'


@dataclass
class Project:
    folder: Path
    index: LoopbackIndex

    def write(self, files):
        write_files(self.folder, files)

    def configure(self, text="[packages.acme]"):
        self.write({"kerneldiff.toml": READ_ONLY + text})

    def publish(self, version, code=PLAIN, name="acme", **more):
        return self.index.publish(name, version, {f"{name}/__init__.py": code}, **more)

    def watch(self, **more):
        return kerneldiff.watch(index_url=self.index.url, **more)

    def watched(self, **more):
        (only,) = self.watch(**more).watched
        return only
