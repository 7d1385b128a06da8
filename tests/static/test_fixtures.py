"""The fixtures' real kernels: their known edits, and refactorings that must be silent."""

import ast
import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.static.reading import diff, told
from tests.support.fixtures import fixture_files, fixture_versions

RELEASES = [(n, v) for n in ("tinykernels", "tinytriton") for v in fixture_versions(n)]

# What each release did, by fixtures/README.md.
EDITS = {
    "tinykernels": {
        "1.1.0": ["iteration-cap added"],
        "1.1.1": [],
        "1.2.0": ["cast narrowed", "iteration-cap removed"],
        "1.3.0": ["max-subtraction removed"],
        "1.4.0": ["nan-scrub added"],
        "1.5.0": ["cast widened", "max-subtraction added", "nan-scrub removed"],
        "1.6.0": [],
        "1.7.0": ["iteration-cap added"],
    },
    "tinytriton": {
        "1.1.0": ["mask removed"],
        "1.1.1": [],
        "1.2.0": ["cast added", "mask added"],
        "1.3.0": ["allocation changed", "cast removed"],
    },
}


@pytest.mark.parametrize(("name", "version"), [(n, v) for n in EDITS for v in EDITS[n]])
def test_each_release_shows_its_edits(name, version):
    previous = {new: old for old, new in pairwise(fixture_versions(name))}[version]
    result = diff(fixture_files(name, previous), fixture_files(name, version))
    assert told(result) == EDITS[name][version]


@pytest.mark.parametrize(("name", "version"), RELEASES)
def test_a_release_compared_with_itself_is_silent(name, version):
    files = fixture_files(name, version)
    # Equal bytes would be passed over, so give every function a comment.
    noted = {
        p: d.replace(b":\n", b":  # Noted.\n") if p.endswith(".py") else d for p, d in files.items()
    }
    for result in (diff(files, files), diff(files, noted)):
        assert (result.changes, result.changed, result.skipped) == ((), (), ())


def functions_of(tree):
    scopes = [tree, *(node for node in tree.body if isinstance(node, ast.ClassDef))]
    return [node for scope in scopes for node in scope.body if isinstance(node, ast.FunctionDef)]


def rename_locals(function, chance):
    nodes = list(ast.walk(function))
    names = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    names = sorted(names - {n.arg for n in nodes if isinstance(n, ast.arg)})
    chosen = chance.sample(names, chance.randint(0, len(names)))
    renamed = {name: f"local{number}" for number, name in enumerate(chosen)}
    for node in nodes:
        if isinstance(node, ast.Name):
            node.id = renamed.get(node.id, node.id)


def reorder_definitions(tree, chance):
    """Among neighbours with no decorator, since nothing of theirs runs at import."""
    for _ in tree.body:
        at = chance.randrange(len(tree.body))
        pair = tree.body[at : at + 2]
        if all(isinstance(node, ast.FunctionDef) and not node.decorator_list for node in pair):
            tree.body[at : at + 2] = pair[::-1]


def reformatted(tree, chance):
    indent, lines = chance.choice(["  ", "    ", "\t"]), []
    for line in ast.unparse(tree).splitlines():
        code = line.lstrip(" ")
        if not {'"', "'"} & set(code):
            code = code.replace("(", chance.choice(["(", "(\n", "(  # Why.\n        "]))
        lines.append(indent * ((len(line) - len(line.lstrip(" "))) // 4) + code)
        lines += [""] * chance.randrange(2)
    return chance.choice(["\n", "\r\n"]).join(lines).encode()


def refactored(files, seed, *, touch=False):
    """`touch` gives each function a `print`, so that its digest differs and the rules run on it."""
    chance, result = random.Random(seed), dict(files)
    for path in (path for path in files if path.endswith(".py")):
        tree = ast.parse(files[path])
        for function in functions_of(tree):
            rename_locals(function, chance)
            function.body[-1:-1] = ast.parse("print()").body * touch
        reorder_definitions(tree, chance)
        result[path] = reformatted(tree, chance)
    return result


SEEDS = st.integers(0, 2**32)


@settings(max_examples=25)
@given(st.sampled_from(RELEASES), SEEDS)
def test_refactoring_changes_no_definition(release, seed):
    files = fixture_files(*release)
    result = diff(files, refactored(files, seed))
    assert (result.changes, result.changed, result.skipped) == ((), (), ())


@settings(max_examples=20)
@given(st.sampled_from(RELEASES), SEEDS)
def test_no_rule_fires_on_refactoring(release, seed):
    files = fixture_files(*release)
    result = diff(files, refactored(files, seed, touch=True))
    assert result.changed
    assert (result.changes, result.skipped) == ((), ())


@settings(max_examples=20)
@given(st.sampled_from([(n, v) for n in EDITS for v in EDITS[n]]), SEEDS)
def test_refactoring_hides_no_edit(release, seed):
    name, version = release
    previous = {new: old for old, new in pairwise(fixture_versions(name))}[version]
    result = diff(fixture_files(name, previous), refactored(fixture_files(*release), seed))
    assert told(result) == EDITS[name][version]
