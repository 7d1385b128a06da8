"""`watch --init`: a configuration from the project's dependencies."""

import re
from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial
from pathlib import Path

from kerneldiff.commands.watch.config import FILE, VERSION, find_config
from kerneldiff.commands.watch.pins.dependency import Dependency, choose
from kerneldiff.commands.watch.pins.projects import project_name
from kerneldiff.commands.watch.pins.reading import MAIN_FILES, ProjectFiles
from kerneldiff.commands.watch.releases import from_source
from kerneldiff.errors import InputError, KerneldiffError
from kerneldiff.options import Options
from kerneldiff.sources import Index, best_file, best_wheel, published
from kerneldiff.support import MIB, in_parallel, write_atomically

_FRAMEWORKS = re.compile(r"jax|jaxlib|jax-(cuda|rocm|metal).*|torch|libtpu.*|nvidia-.*|cuda-.*")
_FRAMEWORK_IMPORT = re.compile(rb"(?m)^(from|import) (jax|torch|triton)\b")
_KERNEL = re.compile(rb"(?m)^[ \t]*@(triton|cute|tilelang|helion)\.(jit|kernel)|\bpallas_call\(")
_KERNEL_PATH = re.compile(r"(.*/)?(triton|pallas)/.*\.py|.*\.cu|.*cuda\w*\.(cpython|abi3).*\.so")
_TEST_PATH = re.compile(r"(.*/)?(tests?|testing|examples?|benchmarks?)/|.*_test\.py")
# Of a package's modules. A library of thousands may hold a kernel or touch a framework in a few.
_LEAST_KERNELS, _LEAST_IMPORTS = 0.02, 0.05
_LARGEST_LOOK = 8 * MIB

_HEADER = f"""\
version = {VERSION}

# What fails the job. "default" is a kernel that got worse, was lost, or now hides a NaN.
fail-on = ["default"]

# Seconds for each package in one run. What is left over is checked by the next run.
budget = 1800

# Exit 3 when less of a release's changed code than this, in percent, could be checked.
min-coverage = 50

# To check just what your job calls, record it, and put `calls = "job.calls"` under the package:
#   kerneldiff record PACKAGE -o job.calls -- python train.py
# Or narrow the check by name, with `only = ["attention"]`.
"""


class _Evidence(Enum):
    KERNELS = "holds kernels"
    ARRAY_CODE = "uses JAX or PyTorch, but holds few or no kernels"
    NO_KERNELS = "little or no kernel code"
    FRAMEWORK = "part of the toolchain"
    ABSENT = "not found on the index"
    UNSEEN = "could not be looked into"


def init_config(options: Options, config: Path | None = None) -> Path:
    """Watches the dependencies that hold kernels, indirect ones too; others become comments."""
    path = config or Path(FILE)
    if existing := path if path.exists() else None if config else find_config(Path()):
        raise InputError(f"{existing} exists already; edit it, or remove it first")
    files, project = ProjectFiles.on_disk(path.parent), path.parent / "pyproject.toml"
    dependencies = files.dependencies()
    own_name = project_name(files.read(project) or "", project)
    names = sorted({d.name for d in dependencies} - {own_name, "python"})
    if not names:
        raise InputError(f"No dependencies were found in {', '.join(MAIN_FILES)} or the like")
    chosen = [dependency for name in names if (dependency := choose(dependencies, name))]
    found = in_parallel(partial(_evidence, Index(options)), chosen, options.jobs)
    evidence = dict(zip(names, found, strict=True))
    direct = sorted({d.name for d in dependencies if d.direct} & evidence.keys()) or names
    watched = (
        [name for name in names if evidence[name] is _Evidence.KERNELS]
        or [name for name in direct if evidence[name] is _Evidence.ARRAY_CODE]
        or direct  # A configuration with no package would not run.
    )
    doubtful = [n for n in names if evidence[n] in (_Evidence.ARRAY_CODE, _Evidence.UNSEEN)]
    others = sorted({*direct, *doubtful} - {*watched})
    lines = [f"[packages.{name}]\n" for name in watched]
    lines += [f"# [packages.{name}]  # {evidence[name].value}" for name in others]
    write_atomically(path, "\n".join((_HEADER, *lines)).rstrip().encode() + b"\n")
    return path


def _evidence(index: Index, dependency: Dependency) -> _Evidence:
    if _FRAMEWORKS.fullmatch(dependency.name):
        return _Evidence.FRAMEWORK
    try:
        if dependency.source:
            release = from_source(dependency.source, dependency.name, index.options).fetch()
            return _in_files(list(release.files), release.read)
        version = str(dependency.pinned or published.LATEST)
        files = published.find_version(index, dependency.name, version)
        file = best_wheel(files) or best_file(files)
        if file.is_wheel and not (file.path or index.options.offline):
            names = index.client.names_in_large_zip(file.url, _LARGEST_LOOK)
            if names is not None:
                return _in_files(names, lambda path: b"")
        unpacked = published.unpack_distribution(index, file)
        return _in_files(list(unpacked.files), lambda path: unpacked.load(unpacked.files[path]))
    except InputError:
        return _Evidence.ABSENT
    except KerneldiffError as error:
        index.options.progress(str(error))
        return _Evidence.UNSEEN


def _in_files(paths: Sequence[str], read: Callable[[str], bytes]) -> _Evidence:
    paths = [path for path in paths if not _TEST_PATH.match(path)]
    modules = {path: read(path) for path in paths if path.endswith(".py")}
    kernels = sum(
        bool(_KERNEL_PATH.fullmatch(p) or _KERNEL.search(modules.get(p, b""))) for p in paths
    )
    if kernels > _LEAST_KERNELS * len(modules):
        return _Evidence.KERNELS
    using = sum(bool(_FRAMEWORK_IMPORT.search(code)) for code in modules.values())
    return _Evidence.ARRAY_CODE if using > _LEAST_IMPORTS * len(modules) else _Evidence.NO_KERNELS
