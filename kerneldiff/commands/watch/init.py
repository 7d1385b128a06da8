"""`watch --init`: a configuration from the project's dependencies."""

import re
from functools import partial
from pathlib import Path

from kerneldiff.commands.watch.config import FILE, VERSION, find_config
from kerneldiff.commands.watch.pins import USUAL_FILES, Dependency, choose, read_dependencies
from kerneldiff.errors import InputError, KerneldiffError
from kerneldiff.options import Options
from kerneldiff.sources import Index, best_file, best_wheel, published
from kerneldiff.support import MIB, in_parallel, write_atomically

_FRAMEWORK_IMPORT = re.compile(rb"(?m)^(from|import) (jax|torch|triton)\b")
_LEAST_SHARE = 0.05  # Of a package's modules; many libraries touch a framework in one or two.
_LARGEST_LOOK = 32 * MIB

_HEADER = f"""\
version = {VERSION}

# What fails the job. "default" is a kernel that got worse, was lost, or now hides a NaN.
fail-on = ["default"]

# Seconds for each package in one run. What is left over is checked by the next run.
budget = 1800

# Under a package, `only = ["attention"]` narrows the check to the kernels that you use.
"""


def init_config(options: Options, config: Path | None = None) -> Path:
    """Watches the dependencies that hold JAX, PyTorch or Triton code; the rest become comments."""
    path = config or Path(FILE)
    if existing := path if path.exists() else None if config else find_config(Path()):
        raise InputError(f"{existing} exists already; edit it, or remove it first")
    dependencies = read_dependencies([path.parent / name for name in USUAL_FILES])
    names = sorted({d.name for d in dependencies if d.direct} or {d.name for d in dependencies})
    if not names:
        raise InputError(f"No dependencies were found in {', '.join(USUAL_FILES)}")
    chosen = [dependency for name in names if (dependency := choose(dependencies, name))]
    reasons = list(in_parallel(partial(_why_not, Index(options)), chosen, options.jobs))
    if all(reasons):  # A configuration with no package would not run.
        reasons = [None] * len(names)
    judged = list(zip(names, reasons, strict=True))
    lines = [f"[packages.{name}]\n" for name, why in judged if not why]
    lines += [f"# [packages.{name}]  # {why}" for name, why in judged if why]
    write_atomically(path, "\n".join((_HEADER, *lines)).rstrip().encode() + b"\n")
    return path


def _why_not(index: Index, dependency: Dependency) -> str | None:
    try:
        version = str(dependency.pinned or published.LATEST)
        files = published.find_version(index, dependency.name, version)
        file = best_wheel(files) or best_file(files)
        if (file.size or (file.path.stat().st_size if file.path else 0)) > _LARGEST_LOOK:
            return "a large download; it was not looked into"
        unpacked = published.unpack_distribution(index, file)
        modules = [digest for path, digest in unpacked.files.items() if path.endswith(".py")]
        using = sum(bool(_FRAMEWORK_IMPORT.search(unpacked.load(digest))) for digest in modules)
    except InputError:
        return "not found on the index"
    except KerneldiffError as error:
        index.options.progress(f"{error}; watching {dependency.name} unseen")
        return None
    return None if using > _LEAST_SHARE * len(modules) else "little or no kernel code"
