"""How `--static` grows with ten times the files, edits and releases of a generated package."""

import io
import tarfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.measuring import Bench, Cost
from benchmarks.table import Row

_FUNCTIONS_IN_A_FILE = 10
_FUNCTION = """

def kernel_{name}(x, gate):
    decay = jnp.exp(jnp.clip(gate, -{bound}.0, 0.0))
    state = jnp.cumsum(x.astype(jnp.float32) * decay, axis=1)
    scale = jax.lax.rsqrt((state * state).mean(-1, keepdims=True) + 1e-6)
    return (state * scale).astype(x.dtype)
"""


@dataclass(frozen=True)
class _Size:
    files: int = 200
    edits: int = 10  # In each release, one to a file.
    releases: int = 4


def growth(bench: Bench) -> Iterator[Row]:
    base = _Size()
    sizes = {name: replace(base, **{name: 10 * n}) for name, n in asdict(base).items()}
    folders = [_publish(size, bench.folder()) for size in (base, *sizes.values())]
    small, *large = bench.in_turns(*(partial(_history, bench, folder) for folder in folders))
    for (name, size), cost in zip(sizes.items(), large, strict=True):
        work = f"`history --static`, generated: {getattr(size, name):,} {name}"
        yield Row(work, cost, f"{getattr(base, name)} {name}", small)


def _history(bench: Bench, folder: Path) -> Cost:
    arguments = ("history", "generated", "--static", "--find-links", folder)
    return bench.kerneldiff(*arguments, PIP_NO_INDEX="1")


def _publish(size: _Size, folder: Path) -> Path:
    """Each release moves a clip's bound in the next few files."""
    bounds = [20] * size.files
    for release in range(size.releases):
        for edit in range(release * size.edits, (release + 1) * size.edits):
            bounds[edit % size.files] += 1
        files = {f"generated/file_{n}.py": _module(n, bound) for n, bound in enumerate(bounds)}
        stem = f"generated-1.{release}"
        with tarfile.open(folder / f"{stem}.tar.gz", "w:gz") as archive:
            for path, text in {"generated/__init__.py": "", **files}.items():
                member = tarfile.TarInfo(f"{stem}/{path}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
    return folder


def _module(number: int, first_bound: int) -> str:
    functions = (
        _FUNCTION.format(name=f"{number}_{n}", bound=20 if n else first_bound)
        for n in range(_FUNCTIONS_IN_A_FILE)
    )
    return "import jax\nimport jax.numpy as jnp\n" + "".join(functions)
