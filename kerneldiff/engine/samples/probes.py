"""A user's probe file, as samples."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kerneldiff.discovery import (
    Nature,
    NotCallable,
    Parameter,
    Sample,
    Signature,
    Slot,
    framework_among,
)
from kerneldiff.engine.kernel import Kernel
from kerneldiff.errors import InputError
from kerneldiff.judging import limits
from kerneldiff.model import Origin
from kerneldiff.operations import Kind
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.support import read_text
from kerneldiff.worker.protocol import Call, Outcome, Target, Tensor, Value

FORMAT = 1  # A probe may state `FORMAT = 1`; one that states nothing has that format.


class Probe:
    def __init__(self, path: Path) -> None:
        self.name, self.source = path.stem, read_text(path)
        try:
            self._tree = ast.parse(self.source)
        except SyntaxError as error:
            raise InputError(f"{path}, line {error.lineno}: {error.msg}") from error
        nodes = list(ast.walk(self._tree))
        defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        defined |= {node.id for node in nodes if isinstance(node, ast.Name)}
        if missing := [name for name in ("cases", "run") if name not in defined]:
            raise InputError(f"{path}: a probe must define {missing[0]}()")
        for node in self._tree.body:
            match node:
                case ast.Assign(targets=[ast.Name(id="FORMAT")], value=ast.Constant(value=int(n))):
                    if n > FORMAT:
                        raise InputError(f"{path}: probe format {n} needs a newer kerneldiff")

    def _imports(self) -> Iterator[str]:
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)

    def reach(self, code: CodeIndex) -> frozenset[Definition] | None:
        """None where it imports a whole module of the release, and so may use anything."""
        own = {code.release.module_name(path).partition(".")[0] for path in code.release.files}
        found = [code.lookup(name) for name in self._imports() if name.partition(".")[0] in own]
        if not found or None in found:
            return None
        return frozenset(one for start in found if start for one in code.reach(start))

    def packages(self, code: CodeIndex) -> frozenset[str]:
        reach = self.reach(code)
        paths = code.names.paths if reach is None else {one.path for one in reach}
        return code.imported_packages(paths) | {name.partition(".")[0] for name in self._imports()}

    def target(self, packages: frozenset[str]) -> Target:
        stated = framework_among({name.partition(".")[0] for name in self._imports()})
        framework = stated or framework_among(packages) or ["numpy"]
        return Target(self.name, "run", framework[0], probe=self.source)


def probe_samples(target: Target, kernels: Sequence[Kernel]) -> list[Sample]:
    """Its cases, as the newest release that can list them does."""
    listed = Outcome("unavailable")
    for kernel in reversed(kernels):
        listed = kernel.call(Call(replace(target, qualname="cases"), {}))
        if listed.status == "ok":
            answer = replace(target, qualname="expected") if "expected" in listed.notes else None
            return [_sample(target, answer, *case) for case in listed.value.items()]
    raise NotCallable(f"cases() failed: {listed.message}")


def _sample(
    target: Target, answer: Target | None, title: str, given: Mapping[str, Value]
) -> Sample:
    """We know nothing of its axes, so all those of one length are taken for the same."""
    tensors = {name: value for name, value in given.items() if isinstance(value, Tensor)}
    slots = (
        Slot(name, name, Kind.ACTIVATION, tuple(f"n{n}" for n in one.data.shape), False, one)
        for name, one in tensors.items()
    )
    parameters = tuple(Parameter(name, Nature.OTHER, required=True) for name in given)
    floats = [one.dtype for one in tensors.values() if "float" in one.dtype]
    return Sample(
        label=title,
        signature=Signature(target, parameters, constructed=False, configs={}, docstring=""),
        operation=None,
        slots=tuple(slots),
        spare=(),
        values={name: value for name, value in given.items() if name not in tensors},
        sizes={f"n{n}": n for one in tensors.values() for n in one.data.shape},
        dtype=max(floats, key=lambda name: limits(name)[0], default="float64"),
        origin=Origin.PROBE,
        answer=answer,
    )
