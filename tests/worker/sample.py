"""Calls the functions of a sample file in a real worker."""

from pathlib import Path

import numpy as np

from kerneldiff.sources.release.model import Release
from kerneldiff.worker.protocol import Call, Target, Tensor


class Sample:
    def __init__(self, runner, framework, name):
        """Samples of one framework are one release, and so share a worker."""
        self._runner, self._framework = runner, framework
        self._file = Path(__file__).with_name(f"{framework}_samples") / name
        empty = Release(name="sample", version="1.0", files={}, load=bytes)
        files = {file.name: file.read_bytes() for file in self._file.parent.glob("*.py")}
        release = empty.with_files(files, "1.0")
        (self._site,) = runner.prepare([release], frozenset())

    def __call__(self, name, arguments, **settings):
        target = Target(self._file.stem, name, self._framework, self._file.name)
        return self._runner.run(self._site, self._file.name, [Call(target, arguments, **settings)])[
            0
        ]

    def line_of(self, text):
        (line,) = (n for n, s in enumerate(self._file.read_text().splitlines(), 1) if text in s)
        return line

    def named(self, lines):
        """The comments at the ends of these lines."""
        text = self._file.read_text().splitlines()
        return {text[n - 1].partition("  # ")[2] for n in lines[self._file.name]} - {""}


def tensor(values, dtype="float32"):
    return Tensor(np.array(values, "float32" if dtype == "bfloat16" else dtype), dtype)


def result(outcome):
    assert outcome.status == "ok", outcome.message
    return outcome.outputs["0"].data


def values(tensors):
    return {name: item.data.tolist() for name, item in tensors.items()}
