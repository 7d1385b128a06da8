"""`history` on a package whose kernel needs only NumPy, traced with a probe."""

import sys
from dataclasses import replace

import pytest

import kerneldiff
from tests.engine.softplus import (
    OVERFLOWS,
    RIGHT,
    SCRUBBED,
    SHIFTED,
    UNJUDGED_PROBE,
    probe_file,
    smooth,
)
from tests.running.helpers import eventually
from tests.support.cli import run_cli
from tests.support.index import LoopbackIndex
from tests.support.repository import commit

BROKEN = "import smooth_tables"
RELEASES = {
    "1.0": smooth(RIGHT),
    "1.1": smooth(OVERFLOWS),
    "1.2": smooth(OVERFLOWS) | {"README": "Only this is new."},
    "1.3": smooth(SCRUBBED),
    "1.4": smooth(RIGHT),
    "1.5": smooth(RIGHT, BROKEN),
    "1.9rc1": smooth(SHIFTED),
    "1.9": smooth(OVERFLOWS),
    "1.10": smooth(f"{OVERFLOWS} + 0"),
}


@pytest.fixture(scope="module")
def index():
    with LoopbackIndex() as index:
        for version, files in RELEASES.items():
            index.publish("smooth", version, files, yanked=version == "1.2")
        yield index


@pytest.fixture(scope="module")
def settings(index, tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    return {
        "index_url": index.url,
        "python": sys.executable,
        "cache": folder / "cache",
        "probes": probe_file(folder),
    }


@pytest.fixture(scope="module")
def whole(settings):
    return kerneldiff.history("smooth", **settings)


def events(report):
    return [(d.previous, d.release, d.verdict, d.remains) for d in report.divergences]


def health(report):
    return {cell.release: cell.health for cell in report.timeline}


def test_releases_go_by_version_with_the_yanked_marked_and_no_pre_release(whole):
    assert [r.version for r in whole.releases] == [v for v in RELEASES if v != "1.9rc1"]
    assert [r.version for r in whole.releases if r.yanked] == ["1.2"]


def test_each_event_is_told_once_from_the_last_release_without_it(whole):
    assert events(whole) == [
        ("1.0", "1.1", "introduced", False),
        ("1.2", "1.3", "masked", False),
        ("1.3", "1.4", "fixed", False),
        ("1.4", "1.9", "introduced", True),
    ]
    assert [d.returned for d in whole.divergences] == [False, False, False, True]
    assert ("nan-scrub", "added", "1.3") in [(c.family, c.action, c.release) for c in whole.changes]


def test_a_release_that_cannot_run_gives_a_range(whole):
    assert "after 1.4 and no later than 1.9: 1.5 could not run" in whole.divergences[-1].notes[0]
    assert any("1.5" in s.why and "smooth_tables" in s.why for s in whole.skipped)


def test_the_timeline_says_which_releases_are_clean(whole):
    wrong = dict.fromkeys(["1.1", "1.2", "1.3", "1.9", "1.10"], "wrong")
    assert health(whole) == {"1.0": "clean", "1.4": "clean", "1.5": "unknown"} | wrong
    assert {c.release: c.error for c in whole.timeline if c.error} == {"1.3": pytest.approx(1)}


@pytest.mark.parametrize(("end", "code"), [("1.3", 1), ("1.4", 0), ("1.5", 3), ("1.10", 1)])
def test_the_exit_code_speaks_of_the_last_release(whole, settings, end, code):
    assert kerneldiff.exit_code(kerneldiff.history("smooth", end=end, **settings)) == code


def test_a_first_release_can_be_wrong_already(whole, settings):
    report = kerneldiff.history("smooth", start="1.9", **settings)
    assert events(report) == [(None, "1.9", "present", True)]
    assert health(report) == {"1.9": "wrong", "1.10": "wrong"}

    report = kerneldiff.history("smooth", start="1.5", end="1.9", **settings)
    assert report.divergences[0].notes[0] == "it may be older: 1.5 could not run"


def test_one_release_can_cure_one_fault_and_bring_another(whole, settings):
    report = kerneldiff.history("smooth", start="1.3", end="1.9rc1", **settings)
    told = {(d.verdict, d.case): (d.remains, d.returned) for d in report.divergences}
    assert told == {
        ("present", "large"): (False, False),
        ("fixed", "large"): (True, False),
        ("introduced", "negative"): (True, False),
    }


def test_a_worsening_that_is_undone_leaves_only_the_older_fault(index, settings):
    for version, error in (("1", 0), ("2", 0.01), ("3", 1), ("4", 0.01)):
        index.publish("drifting", version, smooth(f"{RIGHT} * {1 + error}"))
    assert events(kerneldiff.history("drifting", **settings)) == [
        ("1", "2", "introduced", True),
        ("2", "3", "worsened", False),
        ("3", "4", "improved", True),
    ]


def test_a_crash_cures_nothing(index, settings):
    crashing = f"{RIGHT} if x.max() < 99 else {{}}[0]"
    for version, formula in (("1", RIGHT), ("2", OVERFLOWS), ("3", crashing)):
        index.publish("crashing", version, smooth(formula))
    report = kerneldiff.history("crashing", **settings)
    assert events(report) == [("1", "2", "introduced", True)]
    assert health(report)["3"] == "wrong"


def test_without_an_oracle_nothing_is_clean_and_a_change_undone_does_not_remain(settings, tmp_path):
    unjudged = settings | {"probes": probe_file(tmp_path, UNJUDGED_PROBE)}
    report = kerneldiff.history("smooth", end="1.4", **unjudged)
    assert {(d.verdict, d.remains) for d in report.divergences} == {("changed", False)}
    assert set(health(report).values()) == {"unknown"}
    assert kerneldiff.exit_code(report) == 0


def test_a_repeat_reads_and_runs_nothing_until_something_changes(whole, settings, tmp_path):
    said = []
    assert kerneldiff.history("smooth", progress=said.append, **settings) == whole
    assert not [message for message in said if message.startswith(("Reading", "Running"))]

    probe = tmp_path / settings["probes"].name
    original = settings["probes"].read_text()
    probe.write_text(original)
    again = settings | {"probes": probe, "start": "1.9"}
    assert kerneldiff.history("smooth", **again).divergences
    probe.write_text(original.replace("101 - x", "2 - x"))
    assert not kerneldiff.history("smooth", **again).divergences


def test_interrupted_work_resumes(whole, settings, tmp_path):
    def results():
        return {p: p.stat().st_ino for p in tmp_path.glob("results-*/*/*")}

    def interrupt(message):
        if message == "Running the probe second":
            raise KeyboardInterrupt

    second = tmp_path / "second.py"
    second.write_text(settings["probes"].read_text())
    own = settings | {"cache": tmp_path, "probes": [settings["probes"], second], "end": "1.1"}
    with pytest.raises(KeyboardInterrupt):
        kerneldiff.history("smooth", progress=interrupt, **own)
    done, said = results(), []
    report = kerneldiff.history("smooth", progress=said.append, **own)
    assert done and done.items() < results().items()
    assert not [message for message in said if message.startswith("Reading")]
    assert [d.entry for d in report.divergences] == ["second", "softplus_probe"]


def test_a_release_that_cannot_be_fetched_is_a_gap_and_is_tried_again(index, settings, tmp_path):
    static = {"index_url": index.url, "cache": tmp_path, "static": True, "end": "1.3"}
    file = index.files["smooth-1.3.tar.gz"]
    index.files[file.filename] = replace(file, data=b"damaged")
    try:
        report = kerneldiff.history("smooth", **static)
    finally:
        index.files[file.filename] = file
    assert [s.what for s in report.skipped] == ["smooth 1.3"]
    assert kerneldiff.exit_code(report) == 3
    assert kerneldiff.history("smooth", **static).complete


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    other = "import numpy as np\n\n\ndef gate(x):\n    return np.exp({})\n"
    hashes = [
        commit(folder, smooth(RIGHT) | {"other.py": other.format("x")}, tag="v1"),
        commit(folder, {"other.py": other.format("np.clip(x, -9, 9)")}),
        commit(folder, {"NOTES": "No code."}),
        commit(folder, smooth("np.logaddexp(np.clip(x, -20, 20), 0)"), tag="v2"),
        commit(folder, smooth(RIGHT)),
    ]
    return folder, hashes


def clips(report):
    return [(c.release, c.function, c.action) for c in report.changes if c.family == "clip"]


def test_a_static_git_history_keeps_to_its_path_and_functions(repository):
    folder, hashes = repository
    own = [(hashes[3], "softplus", "added"), (hashes[4], "softplus", "removed")]
    assert clips(kerneldiff.history(folder, static=True)) == [(hashes[1], "gate", "added"), *own]
    assert clips(kerneldiff.history(folder, static=True, only="softplus")) == own

    report = kerneldiff.history(folder, static=True, path="smooth.py")
    assert [r.version for r in report.releases] == [hashes[0], *hashes[3:]]
    assert clips(report) == own
    assert not report.timeline

    with pytest.raises(kerneldiff.InputError, match="'missing' matches nothing"):
        kerneldiff.history(folder, static=True, only="missing")


def test_the_command_shows_the_grid_the_events_and_what_is_still_wrong(repository, settings):
    arguments = ("--tags", "--probe", settings["probes"], "--python", sys.executable)
    run = run_cli("history", repository[0], *arguments)
    assert run.code == 1
    parts = ("Timeline", "INTRODUCED", "v1 → v2", "Clean releases", "Still wrong in v2")
    places = [run.stdout.index(part) for part in parts]
    assert places == sorted(places)


def test_assistants_change_nothing_in_a_long_history(tmp_path, monkeypatch):
    hashes = [commit(tmp_path / "r", smooth(f"np.clip(x, -{n}, {n})")) for n in range(1, 15)]
    monkeypatch.setattr("kerneldiff.commands.history.steps._SECONDS_ALONE", -1)
    said = []

    def wait_for_the_assistant(message):
        said.append(message)
        if message.endswith(hashes[1]):
            eventually(lambda: len(list(tmp_path.glob("two/histories-*/[0-9a-f]*"))) >= 12)

    settings = {"static": True, "progress": wait_for_the_assistant}
    assisted = kerneldiff.history(tmp_path / "r", jobs=2, cache=tmp_path / "two", **settings)
    assert sum(message.startswith("Reading") for message in said) == 1
    assert assisted == kerneldiff.history(tmp_path / "r", static=True, jobs=1)
    assert len(assisted.changes) == 13
