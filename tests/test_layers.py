"""Data flows one way, through front doors, and start-up stays light."""

import ast
import graphlib
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import kerneldiff

PACKAGE = Path(kerneldiff.__file__).parent
LAYERS = [
    "errors",
    "model",
    "options",
    "worker",
    "support",
    "sources",
    "static",
    "operations",
    "discovery",
    "environments",
    "running",
    "judging",
    "engine",
    "scripts",
    "commands",
    "report",
    "api",
    "cli",
    "__main__",
    "__init__",
]
FRAMEWORKS = {"jax", "jaxlib", "flax", "torch", "triton"}
# The worker runs where `lazy_loader` is not installed, so its front door is these modules.
WORKER_DOOR = {"protocol", "wire", "frames", "supervisor", "values"}
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in sorted(PACKAGE.rglob("*.py"))
}


def imports(module):
    """Absolute names, also of the imports inside functions."""
    package = module.split(".")[:-1]
    for node in ast.walk(SOURCES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            base += node.module.split(".") if node.module else []
            yield from ([*base, alias.name] for alias in node.names)


@pytest.fixture(scope="module")
def edges():
    return [(module.split(".")[1], name, module) for module in SOURCES for name in imports(module)]


def test_a_layer_imports_only_from_those_before_it(edges):
    upward = [
        f"{module} imports {'.'.join(name)}"
        for layer, name, module in edges
        if name[0] == "kerneldiff" and LAYERS.index(name[1]) > LAYERS.index(layer)
    ]
    assert upward == []


def test_a_layer_is_entered_by_its_front_door(edges):
    def is_open(layer, name, *deeper):
        if layer == "worker":
            return name in WORKER_DOOR
        door = PACKAGE / layer / "__init__.pyi"
        return not door.exists() or (not deeper and f" as {name}\n" in door.read_text())

    sneaking = [
        f"{module} imports {'.'.join(name)}"
        for layer, name, module in edges
        if name[0] == "kerneldiff" and len(name) > 2 and name[1] != layer
        if not is_open(*name[1:])
    ]
    assert sneaking == []


def test_no_modules_import_each_other_in_a_circle(edges):
    needs = defaultdict(set)
    for _, name, module in edges:
        needs[module] |= {".".join(name), ".".join(name[:-1])} & SOURCES.keys()
    graphlib.TopologicalSorter(needs).prepare()


def test_a_class_name_means_one_thing():
    """Each back end's `Backend` is the exception: the worker looks it up by that name."""
    classes = (n for tree in SOURCES.values() for n in tree.body if isinstance(n, ast.ClassDef))
    counts = Counter(node.name for node in classes)
    assert [name for name, count in counts.items() if count > 1] == ["Backend"]


def test_only_the_worker_imports_a_framework(edges):
    assert {layer for layer, name, _ in edges if name[0] in FRAMEWORKS} == {"worker"}


def test_the_worker_needs_only_what_a_release_brings(edges):
    allowed = {*sys.stdlib_module_names, *FRAMEWORKS, "numpy", "ml_dtypes", "pytest"}
    foreign = [
        f"{module} imports {'.'.join(name)}"
        for layer, name, module in edges
        if layer == "worker" and name[0] not in allowed and name[:2] != ["kerneldiff", "worker"]
    ]
    assert foreign == []


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "kerneldiff", "diff", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {row.rpartition("|")[2].strip().partition(".")[0] for row in done.stderr.splitlines()}
    assert "cyclopts" in loaded
    assert not loaded & {*FRAMEWORKS, "libcst", "numpy", "requests", "jinja2", "pydantic"}
