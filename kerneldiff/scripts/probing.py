"""A probe itself, as the script that reproduces its divergence."""

import ast

from kerneldiff.engine import Measurement
from kerneldiff.worker.protocol import Tensor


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
