"""A probe's divergence: its case cut short, and the probe itself as the script."""

import ast
from collections.abc import Mapping
from dataclasses import replace

from kerneldiff.engine import Measurement, reread, rerun
from kerneldiff.model import Oracle
from kerneldiff.scripts.shrinking import ladder, shows_the_same
from kerneldiff.worker.protocol import Call, Tensor, Value

_MOST_SHAPES = 24


def shrink_probe(witness: Measurement) -> Measurement:
    """We know nothing of its axes, so all those of one length are cut together."""
    assert witness.ran.call
    given, best, tries = witness.ran.call.arguments, witness, 0
    lengths = {n for value in given.values() if isinstance(value, Tensor) for n in value.data.shape}
    cuts: dict[int, int] = {}
    for length in sorted(lengths):
        for shorter in ladder(length)[: _MOST_SHAPES - tries]:
            tries += 1
            found = _measure(witness, _cut(given, cuts | {length: shorter}))
            if found and shows_the_same(witness, found):
                best, cuts[length] = found, shorter
                break
    return best


def _cut(arguments: Mapping[str, Value], cuts: Mapping[int, int]) -> dict[str, Value]:
    def cut(tensor: Tensor) -> Tensor:
        corner = tuple(slice(cuts.get(length)) for length in tensor.data.shape)
        return replace(tensor, data=tensor.data[corner].copy()) if corner else tensor

    return {name: cut(v) if isinstance(v, Tensor) else v for name, v in arguments.items()}


def _measure(witness: Measurement, arguments: dict[str, Value]) -> Measurement | None:
    assert witness.ran.call
    target, expected = witness.ran.call.target, None
    if witness.reading.oracle is Oracle.PROBE:
        answer = witness.ran.seat.side.call(Call(replace(target, qualname="expected"), arguments))
        if witness.key[1] not in answer.outputs:
            return None
        expected = answer.outputs[witness.key[1]].data
    call = Call(target, arguments)
    new = rerun(witness.new, witness.new.seat.side, call)
    old = witness.old and rerun(witness.old, witness.old.seat.side, call)
    before, after = old.result(witness.key) if old else None, new.result(witness.key)
    if expected is not None and not isinstance(after, str) and after.shape != expected.shape:
        return None  # The probe fixes a size that we have cut.
    return replace(witness, old=old, new=new, reading=reread(witness, before, after, expected))


def probe_source(source: str) -> tuple[list[str], str]:
    """Its `__future__` imports, which must come first, and the rest without any main block."""
    lines: list[str | None] = list(source.split("\n"))
    futures = []
    for node in ast.parse(source).body:
        is_future = isinstance(node, ast.ImportFrom) and node.module == "__future__"
        is_main = isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
        if is_future or is_main:
            futures += [ast.unparse(node)] * is_future
            span = range(node.lineno - 1, node.end_lineno or node.lineno)
            lines[span.start : span.stop] = [None] * len(span)
    return futures, "\n".join(line for line in lines if line is not None).strip("\n")


def probe_call(original: Measurement, shrunk: Measurement) -> list[str]:
    """Lines that leave the probe's `result`."""
    assert original.ran.call and shrunk.ran.call
    lines = [f"inputs = {{str(name): case for name, case in cases().items()}}[{original.title!r}]"]
    for name, value in shrunk.ran.call.arguments.items():
        whole = original.ran.call.arguments[name]
        if isinstance(value, Tensor) and value.data.shape != whole.data.shape:
            corner = ", ".join(f":{length}" for length in value.data.shape)
            lines.append(f"inputs[{name!r}] = np.array(inputs[{name!r}][{corner}])")
    return [*lines, "result = run(**inputs)"]
