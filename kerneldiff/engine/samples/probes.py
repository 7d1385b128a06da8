"""Runs a user's probe file in each release."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from kerneldiff.discovery import framework_among
from kerneldiff.engine.configuration import BoundKernel, Run, neighbours
from kerneldiff.engine.entry import EntryResult
from kerneldiff.engine.groups import Measurement
from kerneldiff.engine.kernel import Kernel
from kerneldiff.errors import InputError
from kerneldiff.judging import Expectation, limits, read, yardstick
from kerneldiff.model import Oracle
from kerneldiff.operations import Domain
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.support import in_parallel, read_text
from kerneldiff.worker.protocol import Call, Outcome, Target, Tensor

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


def examine(target: Target, sides: Sequence[Kernel], baseline: bool) -> EntryResult:
    study = EntryResult(target.module, sides)
    listed, source = Outcome("unavailable"), sides[-1]
    for source in reversed(sides):
        listed = source.call(Call(replace(target, qualname="cases"), {}))
        if listed.status == "ok":
            break
    else:
        study.obstacles = dict.fromkeys(sides, f"cases() failed: {listed.message}")
        return study
    for title, arguments in listed.value.items():
        call = Call(target, arguments, trace=True)
        runs = in_parallel(partial(_run, call), sides)
        expected = Outcome("ok")
        if "expected" in listed.notes:
            expected = source.call(Call(replace(target, qualname="expected"), arguments))
        if expected.status != "ok":
            study.gaps[f"expected() failed for {title}: {expected.message}"] = None
        for run in runs:
            study.executed |= set(run.outcome.executed)
            if run.ran:
                study.usual.setdefault(run.seat.side, run)
            else:
                study.obstacles.setdefault(run.seat.side, run.outcome.message)
        if all(run.outcome.status != "ok" for run in runs) and study.usual:
            study.gaps[f"{title} ran in no release: {runs[-1].outcome.message}"] = None
        for measurement in _measure(title, runs, expected, baseline):
            study.ledger.add(measurement)
    study.obstacles = {
        side: why for side, why in study.obstacles.items() if side not in study.usual
    }
    study.findings = study.ledger.findings(study.entry)
    return study


def _run(call: Call, side: Kernel) -> Run:
    return Run(BoundKernel(side, None), None, call, side.call(call))


def _measure(
    title: str, runs: list[Run], expected: Outcome, baseline: bool
) -> Iterator[Measurement]:
    for old, new in neighbours(runs, baseline):
        for key in {**(old.results if old else {}), **new.results}:
            ran = [run for run in (old, new) if run and key[1] in run.outcome.outputs]
            given = ran[0].call.arguments.values() if ran[0].call else ()
            inputs = [value for value in given if isinstance(value, Tensor)]
            # The narrowest input sets the floor, or the widest type that a release returns.
            widest = min((run.outcome.outputs[key[1]].dtype for run in ran), key=_epsilon)
            dtype = max([widest, *(tensor.dtype for tensor in inputs)], key=_epsilon)
            terms = max((length for tensor in inputs for length in tensor.data.shape), default=1)
            bits = min(run.outcome.matmul_bits for run in ran)
            measure = partial(yardstick, dtype=dtype, terms=terms, matmul_bits=bits)
            standard = Expectation(Oracle.NONE)
            if truth := expected.outputs.get(key[1]):
                right = measure(truth.data)
                standard = Expectation(Oracle.PROBE, right, right, notable=0)
            before = old.result(key) if old else None
            reading = read(before, new.result(key), standard, Domain.VALID, measure)
            yield Measurement(title, dtype, key, old, new, reading)


def _epsilon(dtype: str) -> float:
    return limits(dtype)[0] if "float" in dtype else 0.0
