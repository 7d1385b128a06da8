"""What a file's path says about it."""

import re
from functools import lru_cache

_TEST_PATH = re.compile(
    r"(^|/)(tests?|unit_?tests?|examples?|bench(marks?)?|docs?|tutorials?)/"
    r"|(^|/)(test_[^/]*|[^/]*_tests?|[^/]*_test_(base|utils?)|conftest|bench(mark)?_[^/]*"
    r"|[^/]*_benchmarks?)\.py$"
)
_NATIVE = re.compile(
    r"\.(cuh?|c|cc|cpp|cxx|h|hh|hpp|hxx|inl|inc|hip|metal|mm|cl|sycl|rs|pyx|pxd|f90|ptx|s|asm|ll"
    r"|mlir|td|cubin|fatbin|hsaco|so(\.[\d.]+)?|dylib|dll|pyd|a|o|bc)$",
    re.IGNORECASE,
)
_UNUSED = re.compile(
    r"(^|/)(\.(?!libs/|dylibs/)|[^/]*\.(dist|egg)-info/|__pycache__/|licen[cs]es/)"
    r"|\.(md|mdx|rst|pyi|pyc|typed|ipynb|html|css|png|jpe?g|gif|svg|ico|pdf|lock|cff|sh|bat"
    r"|bazel|bzl|cmake)$"
    r"|(^|/)(readme|licen[cs]e|copying|notice|authors|contributors|change(s|log)|history|news"
    r"|codeowners|version|pkg-info|build|workspace|makefile|dockerfile)([-_][\w-]+)?(\.txt)?$"
    r"|(^|/)(pyproject\.toml|setup\.cfg|manifest\.in|cmakelists\.txt|(tox|pytest|mypy)\.ini"
    r"|[^/]*requirements[^/]*(/[^/]*)?\.(txt|in))$",
    re.IGNORECASE,
)


@lru_cache(maxsize=50_000)
def is_test_path(path: str) -> bool:
    """Tests, examples, benchmarks and docs."""
    return _TEST_PATH.search(path) is not None


def is_within(path: str, part: str | None) -> bool:
    """Whether `--path PART` selects this file."""
    part = (part or "").removeprefix("./").strip("/")
    return part in ("", ".", path) or path.startswith(f"{part}/")


def is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("__")


def absolute_module(written: str, module: str, path: str) -> str:
    """The module that `from WRITTEN import` means in this file."""
    level = len(written) - len(written.lstrip("."))
    if not level:
        return written
    package = module.split(".")[: None if path.endswith("/__init__.py") else -1]
    base = package[: max(len(package) - level + 1, 0)]
    return ".".join(part for part in (*base, written[level:]) if part)


def is_native_path(path: str) -> bool:
    """The source of compiled code, or a binary."""
    return _NATIVE.search(path) is not None


def is_usable_path(path: str) -> bool:
    """Not Python, yet a run could read it: data and binaries, but no docs, metadata or tests."""
    return not (path.endswith(".py") or is_test_path(path) or _UNUSED.search(path))
