"""From kerneldiff's answers to the printed counts."""

import sys
from dataclasses import replace

import pytest

from accuracy import __main__ as cli
from accuracy.plan import fingerprint
from accuracy.product import Run
from accuracy.scoring import score
from accuracy.trial import Half, Sort, Trial

TRIAL = Trial(
    id="open-1",
    sort=Sort.HARMFUL,
    half=Half.TUNING,
    package="open",
    framework="JAX",
    kind="algebra",
    summary="a sign",
    sources=("open==1",),
    patch="a patch",
    path="pkg/k.py",
    lines=(10, 11),
)


def answer(exit_code, *divergences, terminal="", **fields):
    report = {"divergences": list(divergences), **fields}
    return Run(exit_code=exit_code, cpu_seconds=1, report=report, terminal=terminal)


def verdict(name, *lines, path="src/pkg/k.py", valid=True):
    causes = [{"path": path, "line": line} for line in lines]
    return {"verdict": name, "valid_input": valid, "causes": causes}


@pytest.mark.parametrize(
    ("sort", "run", "outcome"),
    [
        (Sort.HARMFUL, answer(1, verdict("introduced")), "found"),
        (Sort.HARMFUL, answer(1, verdict("changed")), "found"),
        (Sort.HARMFUL, answer(0, verdict("present"), verdict("fixed")), "silent"),
        (Sort.HARMFUL, answer(3), "could not run"),
        (Sort.HARMFUL, Run(exit_code=1, cpu_seconds=1), "could not run"),
        (Sort.HARMLESS, Run(exit_code=1, cpu_seconds=1), "could not run"),
        (Sort.HARMLESS, answer(0), "quiet"),
        (Sort.HARMLESS, answer(1, verdict("changed")), "false alarm"),
        (Sort.HARMLESS, answer(3), "could not run"),
        (Sort.FIX, answer(0, verdict("fixed")), "found"),
        (Sort.FIX, answer(0, verdict("changed", valid=False)), "silent"),
        (Sort.FIX, answer(1, verdict("introduced")), "reversed"),
    ],
)
def test_outcomes(sort, run, outcome):
    assert score(replace(TRIAL, sort=sort), run).outcome == outcome


@pytest.mark.parametrize(
    ("divergences", "right"),
    [
        ([verdict("introduced", 11, 3)], True),
        ([verdict("present", 3), verdict("introduced", 10)], True),
        ([verdict("introduced", 12, 10)], False),
        ([verdict("introduced"), verdict("introduced", 10)], False),
        ([verdict("introduced", 10, path="otherpkg/k.py")], False),
    ],
)
def test_only_the_first_suspect_of_the_first_finding_counts(divergences, right):
    assert score(TRIAL, answer(1, *divergences)).right_suspect is right


def test_a_silent_pass_is_told_apart_by_what_it_says():
    clear = score(TRIAL, answer(0, terminal="k 1 → 2\nNo change in the results in 9 cases."))
    unchecked = [{"status": "unchecked"}]
    frank = score(
        TRIAL, answer(0, terminal="Checked 50%. No change there.", changed_code=unchecked)
    )
    assert (clear.says_no_change, clear.admits_unchecked) == (True, False)
    assert (frank.says_no_change, frank.admits_unchecked) == (False, True)


@pytest.fixture
def scorecard(tmp_path, monkeypatch, capsys):
    """Runs the scorecard on a stand-in that spends its CPU time in a process of its own."""
    secret = {"id": "secret-1", "package": "secret", "kind": "secret", "summary": "secret"}
    trials = [TRIAL, replace(TRIAL, half=Half.MEASURED, **secret)]
    monkeypatch.setattr(cli, "plan", lambda *_: trials)
    monkeypatch.setattr(cli, "PUBLISHED", (2, fingerprint(trials)))

    def run(label, exit_code, *arguments):
        report = '{"divergences": [{"verdict": "lost", "causes": []}]}' if exit_code else '{"a": 1}'
        command = tmp_path / label
        command.write_text(
            f'#!/bin/sh\n[ "$1" = render ] && echo "No change" && exit\necho >> {tmp_path}/calls\n'
            f"{sys.executable} -Sc 'import time\nwhile time.process_time() < 0.3: pass'\n"
            f"echo '{report}'\nexit {exit_code}\n"
        )
        command.chmod(0o755)
        cli.main(
            ["--command", str(command), "--label", label, "--results", str(tmp_path), *arguments]
        )
        return "".join(capsys.readouterr())

    return run


def row(printed, name):
    (line,) = (line for line in printed.splitlines() if line.startswith(f"| {name} "))
    return [int(cell) for cell in line.split("|")[2:-1]]


def test_a_run_resumes_and_counts_the_cpu_time_of_all_its_processes(scorecard, tmp_path):
    assert "1 of 1 trials" in scorecard("old", 0, "--first", "1")
    assert "1 of 2 trials" in scorecard("old", 0, "--stored")
    printed = scorecard("old", 0)
    assert (tmp_path / "calls").read_text() == "\n\n"
    assert "2 of 2 trials in 1 CPU-seconds" in printed
    assert row(printed, "measured half")[:-1] == [1, 0, 0, 0, 1, 1, 0, 0]


def test_only_totals_of_the_measured_half_are_shown(scorecard):
    printed = scorecard("old", 0) + scorecard("new", 1)
    printed += (compared := scorecard("new", 1, "--compare", "old", "new"))
    assert "secret" not in printed
    assert 'open-1  silent, "No change" -> found, wrong suspect' in compared
    assert [row(compared, f"measured, {label}")[1] for label in ("old", "new")] == [0, 1]


def test_what_is_set_aside_is_neither_run_nor_counted(scorecard, monkeypatch):
    monkeypatch.setattr(cli, "SET_ASIDE", {"open-1": "It has no effect."})
    printed = scorecard("old", 0)
    assert "1 more set aside" in printed
    assert "tuning" not in printed


def test_changed_draws_are_refused(scorecard, monkeypatch):
    monkeypatch.setattr(cli, "PUBLISHED", (2, "other"))
    with pytest.raises(SystemExit, match="new batch"):
        scorecard("old", 0)
