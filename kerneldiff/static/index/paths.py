"""What a file's path says about it."""

import re

_TEST_PATH = re.compile(
    r"(^|/)(tests?|unit_?tests?|examples?|bench(marks?)?|docs?|tutorials?)/"
    r"|(^|/)(test_[^/]*|[^/]*_tests?|[^/]*_test_base|conftest|bench(mark)?_[^/]*"
    r"|[^/]*_benchmarks?)\.py$"
)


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
