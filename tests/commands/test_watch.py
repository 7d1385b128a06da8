"""What `watch` reports and remembers as releases come and go on the index."""

import json
import re
from pathlib import Path

import pytest

from kerneldiff import InputError, exit_code, render
from tests.commands.watching import CLIPPED, PLAIN, READ_ONLY
from tests.support.cli import run_cli
from tests.support.repository import commit

STATE = Path(".kerneldiff-state.json")


def edits(watched):
    return [(change.release, change.family, change.action) for change in watched.report.changes]


def test_a_release_is_reported_once_and_stays_unrecommended(project):
    project.publish("1.1", PLAIN + "# Faster.\n")
    project.publish("1.2", CLIPPED)
    first, second = project.watch(), project.watch()
    assert (exit_code(first), exit_code(second)) == (1, 0)
    assert first.watched[0].new_releases == ("1.1", "1.2")
    assert edits(first.watched[0]) == [("1.2", "clip", "added")]
    assert second.watched[0].new_releases == ()
    assert [report.watched[0].newest_clean for report in (first, second)] == ["1.1", "1.1"]
    assert "The newest, 1.2, regresses against 1.0" in second.watched[0].notices


def test_a_release_is_held_against_its_predecessor_and_the_pin(project):
    project.publish("1.1", CLIPPED)
    project.watch()
    project.publish("1.2", CLIPPED + "# Faster.\n")
    assert project.watched().newest_clean == "1.0"
    project.publish("1.3", PLAIN)
    watched = project.watched()
    assert edits(watched) == [("1.3", "clip", "removed")]
    assert watched.newest_clean == "1.3"


def test_a_backport_is_new_although_a_later_release_was_seen(project):
    project.publish("2.0")
    project.watch()
    project.publish("1.0.1")
    assert project.watched().new_releases == ("1.0.1",)


def test_prereleases_are_watched_on_request(project):
    project.publish("1.1rc1")
    assert project.watched().new_releases == ()
    project.configure("[packages.acme]\npre = true")
    assert project.watched().new_releases == ("1.1rc1",)


def test_a_moved_pin_changes_the_advice_and_repeats_nothing(project):
    project.publish("1.1", CLIPPED)
    project.publish("1.2", CLIPPED + "# Faster.\n")
    assert project.watched().newest_clean == "1.0"
    project.write({"requirements.txt": "acme==1.1"})
    watched = project.watched()
    assert (watched.new_releases, watched.newest_clean) == ((), "1.2")


def test_without_a_pin_watching_begins_at_what_would_be_installed(project):
    project.write({"requirements.txt": "acme>=1,<3"})
    project.publish("1.1")
    assert project.watched().new_releases == ()
    project.publish("1.2", CLIPPED)
    watched = project.watched()
    assert (watched.pin, watched.new_releases, watched.newest_clean) == (None, ("1.2",), "1.1")


def test_with_nothing_new_it_asks_once_for_each_package_and_imports_little(project):
    project.publish("1.1", CLIPPED)
    project.publish("2.0", name="other")
    project.configure("[packages.acme]\n[packages.other]")
    project.watch()
    project.index.requests.clear()
    done = run_cli("watch", "--index-url", project.index.url, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (done.code, done.stdout.splitlines()[1]) == (0, "Nothing new in 2 packages.")
    assert project.index.requests == ["/simple/acme/", "/simple/other/"]
    imported = set(re.findall(r"(?m)^import time:.*\| +(\w+)", done.stderr))
    assert "requests" in imported
    assert not imported & {"jax", "libcst", "numpy", "torch"}


def test_a_release_that_could_not_be_checked_is_tried_again(project):
    published = project.publish("1.1", CLIPPED)
    project.publish("1.2")
    whole, published.data = published.data, b"half an upload"
    for new in (("1.1", "1.2"), ("1.1",)):
        report = project.watch()
        (watched,) = report.watched
        assert (exit_code(report), watched.new_releases, watched.unchecked) == (3, new, ("1.1",))
        assert watched.newest_clean == "1.2"
        assert "To be tried again: 1.1." in render(report)
    published.data = whole
    assert edits(project.watched()) == [("1.1", "clip", "added")]
    assert project.watched().new_releases == ()


def test_a_release_that_never_works_can_be_ignored(project):
    project.publish("1.1").data = b"half an upload"
    project.configure('[packages.acme]\nignore = ["1.1.0"]')
    report = project.watch()
    assert (exit_code(report), report.watched[0].newest_clean) == (0, "1.0")


def test_a_spent_budget_leaves_the_release_for_the_next_run(project):
    project.publish("1.1")
    assert project.watched(budget=1e-9).unchecked == ("1.1",)
    assert project.watched().newest_clean == "1.1"


def test_a_report_that_was_not_delivered_is_repeated(project):
    def refuse(report):
        raise BrokenPipeError

    project.publish("1.1")
    with pytest.raises(BrokenPipeError):
        project.watch(deliver=refuse)
    assert project.watched().new_releases == ("1.1",)


def test_one_package_failing_does_not_stop_the_others(project):
    project.publish("1.1")
    project.configure("[packages.absent]\n[packages.acme]")
    report = project.watch()
    assert exit_code(report) == 3
    assert "absent" in report.watched[0].report.skipped[0].why
    assert report.watched[1].newest_clean == "1.1"
    assert "COULD NOT CHECK absent." in render(report)


def test_an_outage_loses_no_memory(project):
    project.publish("1.1")
    project.watch()
    project.index.intercept = lambda handler: handler.answer(403)
    assert exit_code(project.watch()) == 3
    project.index.intercept = lambda handler: False
    assert project.watched().new_releases == ()


def test_yanking_is_noticed_once_and_changes_the_advice(project):
    published = project.publish("1.1")
    assert project.watched().newest_clean == "1.1"
    published.yanked = True
    watched = project.watched()
    assert (watched.notices, watched.newest_clean) == (("1.1 was yanked",), "1.0")
    assert project.watched().notices == ()
    published.yanked = False
    watched = project.watched()
    assert "1.1 is no longer yanked" in watched.notices
    assert (watched.new_releases, watched.newest_clean) == ((), "1.1")


def test_a_yanked_pin_is_mentioned_on_every_run(project):
    project.publish("1.0", yanked=True)
    for watched in (project.watched(), project.watched()):
        assert (watched.notices, watched.newest_clean) == (
            ("1.0, which you use, was yanked",),
            None,
        )


def test_changed_files_are_checked_again_and_a_deleted_release_is_noticed(project):
    project.publish("1.1")
    project.watch()
    replaced = project.publish("1.1", CLIPPED)
    watched = project.watched()
    assert "The files of 1.1 have changed since the last run" in watched.notices
    assert (edits(watched), watched.newest_clean) == ([("1.1", "clip", "added")], "1.0")
    del project.index.files[replaced.filename]
    assert project.watched().notices == ("1.1 is no longer on the index",)


def test_an_accepted_finding_stays_accepted_when_its_line_moves(project):
    project.publish("1.1", CLIPPED)
    (fingerprint,) = re.findall(r"\b[0-9a-f]{16}\b", render(project.watch(), width=80))
    project.configure(
        f'[[packages.acme.accepted]]\nfingerprint = "{fingerprint}"\nreason = "x stays small"'
    )
    assert project.watched().newest_clean == "1.1"
    project.publish("1.1").yanked = True
    project.publish("1.2", "# A licence.\n\n" + CLIPPED)
    report = project.watch()
    assert (exit_code(report), report.watched[0].newest_clean) == (0, "1.2")
    assert "Accepted: clip added in decay (x stays small)" in render(report)


def test_a_package_may_fail_on_other_things_than_the_rest(project):
    project.publish("1.1", CLIPPED)
    project.configure('[packages.acme]\nfail-on = "never"')
    report = project.watch()
    assert (exit_code(report), exit_code(report, "clip")) == (0, 1)


def test_sarif_points_at_the_pin(project):
    project.publish("1.1", CLIPPED)
    (result,) = json.loads(render(project.watch(), "sarif"))["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "requirements.txt"},
        "region": {"startLine": 2},
    }


def test_sarif_paths_begin_at_the_repositorys_root(project, monkeypatch):
    project.publish("1.1", CLIPPED)
    config = f'{READ_ONLY}pins = "../pins.txt"\n[packages.acme]'
    commit(project.folder, {"ml/pins.txt": "acme==1.0", "ml/train/kerneldiff.toml": config})
    monkeypatch.chdir("ml/train")
    assert '"uri": "ml/pins.txt"' in render(project.watch(), "sarif")


def test_a_bump_compares_the_pins_of_two_revisions_and_keeps_no_state(project):
    project.publish("1.1", CLIPPED)
    project.publish("1.2")
    base = commit(project.folder, {})
    assert project.watched(base=base).notices == ("The pin stays at 1.0",)
    project.write({"requirements.txt": "acme==1.1"})
    report = project.watch(base=base)
    assert (exit_code(report), edits(report.watched[0])) == (1, [("1.1", "clip", "added")])
    assert "The pin moves from 1.0 to 1.1" in report.watched[0].notices
    assert not STATE.exists()
    with pytest.raises(InputError, match="nowhere"):
        project.watch(base="nowhere")


def test_a_bump_is_seen_in_each_file_and_in_one_that_was_renamed(project):
    project.publish("1.1", CLIPPED)
    project.publish("1.2")
    base = commit(project.folder, {"requirements-gpu.txt": "acme==1.0"})
    project.write({"requirements-gpu.txt": "acme==1.1"})
    assert project.watched(base=base).pin_path == "requirements-gpu.txt"
    project.write({"requirements.txt": "acme==1.2"})
    assert [watched.pin for watched in project.watch(base=base).watched] == ["1.2", "1.1"]
    base = commit(project.folder, {"requirements.txt": None})
    commit(project.folder, {"requirements-gpu.txt": None, "requirements/gpu.txt": "acme==1.2"})
    assert "The pin moves from 1.1 to 1.2" in project.watched(base=base).notices


def test_a_git_source_is_checked_as_itself_and_not_as_the_indexs_release(project, tmp_path_factory):
    fork = tmp_path_factory.mktemp("fork")
    clipped = commit(fork, {"acme/__init__.py": CLIPPED})
    base = commit(project.folder, {})
    source = f'source = {{git = "{fork.as_uri()}?branch=main#{clipped}"}}'
    project.write({"uv.lock": f'[[package]]\nname = "acme"\nversion = "1.0"\n{source}'})
    assert edits(project.watched(base=base)) == [(clipped, "clip", "added")]
    project.publish("1.1")
    assert edits(project.watched()) == [("1.1", "clip", "removed")]
    assert project.watched().notices == (f"The newest, 1.1, regresses against {clipped}",)


def test_a_release_that_cannot_run_here_fails_one_run_and_stays_listed(project):
    project.write({"kerneldiff.toml": '[packages.acme]\ndevice = "tpu"'})
    project.publish("1.1", CLIPPED)
    first, second = project.watch(), project.watch()
    assert (exit_code(first), first.watched[0].unchecked) == (3, ("1.1",))
    (watched,) = second.watched
    assert (exit_code(second), watched.still_unchecked, watched.newest_clean) == (
        0,
        ("1.1",),
        "1.0",
    )
    assert "1.1 is still unchecked: --device tpu" in render(second, width=200)
    project.configure()
    assert edits(project.watched()) == [("1.1", "clip", "added")]


def test_a_state_of_version_1_is_understood(project):
    """As users have it stored: neither its fields nor the fingerprint may change."""
    project.publish("1.1", CLIPPED)
    project.watch()
    files = json.loads(STATE.read_text())["packages"]["acme"]["releases"]["1.1"]["fingerprint"]
    seen = {"fingerprint": files, "yanked": False, "reported": True}
    seen |= {"basis": "other settings", "regressions": [], "extent": ""}
    packages = {"acme": {"since": None, "releases": {"1.1": seen}}}
    STATE.write_text(json.dumps({"version": 1, "packages": packages}))
    watched = project.watched()
    assert (watched.new_releases, watched.newest_clean) == ((), "1.0")


def test_a_later_state_is_refused_and_left_alone(project):
    STATE.write_text('{"version": 2}')
    with pytest.raises(InputError, match="later kerneldiff"):
        project.watch()
    assert STATE.read_text() == '{"version": 2}'


@pytest.mark.parametrize("text", ["", '{"version": 1, "pack', "[]", '{"version": 1}', "<<<<<<<"])
def test_a_damaged_state_starts_afresh_and_says_so(project, text):
    STATE.write_text(text)
    assert "was damaged" in project.watch().notes[0]
    assert project.watch().notes == ()
