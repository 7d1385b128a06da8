"""Which edits and commits become trials."""

from dataclasses import replace
from pathlib import Path

from accuracy.drawing import OPERATORS, draw
from accuracy.edits.sites import File
from accuracy.fixes import MOST_LINES, Repository, fixes
from accuracy.packages import Package
from accuracy.trial import Half, Sort
from tests.support.repository import commit

SOURCE = Path(__file__).with_name("small_kernels.py").read_text()


def package(name, half=Half.TUNING, batch=1):
    return {Package(name, "1", half, "JAX", name, "k", batch): [File(f"{name}/k.py", SOURCE)]}


FILES = package("a") | package("b", Half.MEASURED)


def drawn(files=FILES, seed=0, operators=OPERATORS, rounds=None):
    return [t for trials in draw(files, seed, operators, rounds or {1: 6}) for t in trials]


def test_the_seed_alone_chooses_the_edits():
    backwards = {sort: known[::-1] for sort, known in OPERATORS.items()}
    assert drawn() == drawn(operators=backwards) != drawn(seed=1)


def test_each_round_has_both_sorts_in_every_package_and_no_statement_comes_twice():
    for trials in draw(FILES, 0, rounds={1: 6}):
        assert len(trials) == len({(trial.package, trial.sort) for trial in trials}) == 4
    assert len({(trial.sort, trial.path, trial.lines[0]) for trial in drawn()}) == 24


def test_a_later_batch_leaves_the_earlier_trials_alone():
    newcomer = replace(OPERATORS[Sort.HARMFUL][0], name="new", kind="new", batch=2)
    operators = OPERATORS | {Sort.HARMFUL: [newcomer, *OPERATORS[Sort.HARMFUL]]}
    before = drawn(rounds={1: 14})
    after = drawn(FILES | package("c", batch=2), operators=operators, rounds={1: 14, 2: 20})
    assert after[: len(before)] == before
    assert "c" in {trial.package for trial in after}
    assert "new" in {trial.kind for trial in after}


def test_a_fix_is_a_small_change_to_a_kernel_with_a_new_test(tmp_path):
    history = [
        ("Start", "ops/k.py", "x = 0\n", "def test_0(): ...\n"),
        ("Fix a sign", "ops/k.py", "x = 1\n", "def test_1(): ...\n"),
        ("Add a prefix", "ops/k.py", "x = 2\n", "def test_2(): ...\n"),
        ("Fix with no new test", "ops/k.py", "x = 3\n", "def test_2(): ...\nA = 1\n"),
        ("Fix a script", "tools/t.py", "x = 4\n", "def test_4(): ...\n"),
        ("Fix other hardware", "ops/ascend.py", "x = 5\n", "def test_5(): ...\n"),
        ("Fix everything", "ops/all.py", "x = 6\n" * (MOST_LINES + 1), "def test_6(): ...\n"),
        ("[Fix] A mask", "ops/k.py", "x = 7\n", "def test_7(): ...\n"),
        ("Fix after the fixed head", "ops/k.py", "x = 8\n", "def test_8(): ...\n"),
    ]
    hashes = [commit(tmp_path, {p: code, "tests/t.py": test}, m) for m, p, code, test in history]
    repository = Repository("k", Half.TUNING, "JAX", "", hashes[7], ("ops/",), 5)
    assert [trial.sources[1:] for trial in fixes(repository, tmp_path)] == [
        (hashes[6], hashes[7]),
        (hashes[0], hashes[1]),
    ]
