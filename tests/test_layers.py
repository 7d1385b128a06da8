"""Data flows one way, and start-up stays light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import kerneldiff

PACKAGE = Path(kerneldiff.__file__).parent
LAYERS = [
    "errors",
    "model",
    "options",
    "worker",
    "sources",
    "static",
    "operations",
    "discovery",
    "running",
    "judging",
    "comparing",
    "provenance",
    "report",
    "api",
    "cli",
    "__main__",
    "__init__",
]
FRAMEWORKS = {"jax", "jaxlib", "flax", "torch", "triton"}


def imports(path):
    """Absolute names, also of the imports inside functions."""
    package = path.relative_to(PACKAGE.parent).parent.parts
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = list(package[: len(package) - node.level + 1]) if node.level else []
            base += node.module.split(".") if node.module else []
            yield from ([*base, alias.name] for alias in node.names)


@pytest.fixture(scope="module")
def edges():
    return [
        (path.relative_to(PACKAGE).parts[0].removesuffix(".py"), name, path.name)
        for path in sorted(PACKAGE.rglob("*.py"))
        for name in imports(path)
    ]


def test_a_layer_imports_only_from_those_before_it(edges):
    upward = [
        f"{layer}/{file} imports {'.'.join(name)}"
        for layer, name, file in edges
        if name[0] == "kerneldiff" and LAYERS.index(name[1]) > LAYERS.index(layer)
    ]
    assert upward == []


def test_only_the_worker_imports_a_framework(edges):
    assert {layer for layer, name, _ in edges if name[0] in FRAMEWORKS} == {"worker"}


def test_the_worker_needs_only_what_a_release_brings(edges):
    allowed = {*sys.stdlib_module_names, *FRAMEWORKS, "numpy", "ml_dtypes"}
    foreign = [
        f"{file} imports {'.'.join(name)}"
        for layer, name, file in edges
        if layer == "worker" and name[0] not in allowed and name[:2] != ["kerneldiff", "worker"]
    ]
    assert foreign == []


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "kerneldiff", "diff", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {row.rpartition("|")[2].strip().partition(".")[0] for row in done.stderr.splitlines()}
    assert "cyclopts" in loaded
    assert not loaded & {*FRAMEWORKS, "libcst", "numpy", "requests", "jinja2", "pydantic"}
