"""The command line: arguments, streams and exit codes."""

import os
import pty
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import kerneldiff
from kerneldiff.__main__ import main
from tests.report import samples
from tests.support.cli import PROGRAM, Run, run_cli
from tests.support.fixtures import write_files
from tests.support.index import LoopbackIndex
from tests.support.repository import commit

KERNEL = "import jax.numpy as jnp\n\n\ndef decay(x):\n    return jnp.exp({})\n"
PLAIN, CLIPPED = KERNEL.format("x"), KERNEL.format("jnp.clip(x, -20.0, 20.0)")


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """In this process, which is quicker, and in a folder that holds two releases and a report."""
    report = kerneldiff.render(samples.BUMP, "json")
    write_files(tmp_path, {"old/k.py": PLAIN, "new/k.py": CLIPPED, "saved.json": report})
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(line):
        code = main(line.split())
        return Run(code, *capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("", 0),
        ("--fail-on clip", 1),
        ("--fail-on cast,mask", 0),
        ("--fail-on clip --fail-on cast", 1),
        ("--fail-on clip --fail-on never", 0),
        ("--only nothing --only decay --static", 0),
    ],
)
def test_exit_code_follows_fail_on(cli, flags, code):
    done = cli(f"diff old new --static --format html --format json {flags}")
    assert done.code == code
    assert [change["family"] for change in done.report["changes"]] == ["clip"]


def test_the_function_gives_what_the_command_prints(cli):
    report = kerneldiff.diff("old", Path("new"), static=True)
    assert cli("diff old new --static --format json").stdout == kerneldiff.render(report, "json")


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="'statik'"):
        kerneldiff.diff("old", "new", statik=True)


def test_versions_stay_text(cli):
    with LoopbackIndex() as index:
        for version, code in {"0.1": CLIPPED, "0.9": PLAIN, "0.10": CLIPPED}.items():
            index.publish("acme", version, {"acme/__init__.py": code})
        for line in ("diff acme 0.9 0.10", "history acme --from 0.9 --to 0.10"):
            done = cli(f"{line} --static --format json --index-url {index.url}")
            assert [release["version"] for release in done.report["releases"]] == ["0.9", "0.10"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dif old new", "diff"),
        ("diff old new --colour", "--colour"),
        ("diff old new --format yaml", "yaml"),
        ("diff old new --fail-on introdused", "did you mean introduced?"),
        ("diff old new --budget 0", "--budget must be a number above 0"),
        ("diff old new --timeout nan", "--timeout must be a number above 0"),
        ("diff old new --jobs many", "many"),
        ("diff old new --probe none.py", "there is no file none.py"),
        ("diff old new --static --only nothing", "nothing"),
        ("diff old", "Expected PACKAGE OLD NEW"),
        ("diff acme 0.9", "A second version is missing: write acme 0.9 NEW"),
        ("diff acme 0.9..1.0", "write acme 0.9 1.0"),
        ("diff ./old v0.9...v1.0", "write ./old v0.9 v1.0"),
        ("diff old ../none", "There is no file or folder ../none"),
        ("history acme 0.9 1.0", "--from 0.9 --to 1.0"),
        ("history acme 0.9..1.0", "--from 0.9 --to 1.0"),
        ("locate acme fix.patch 0.9", "--from 0.9"),
        ("blame old new --static", "use diff"),
        ("audit old new --from 1", "--from"),
        ("audit old new --changelog none.md", "none.md"),
        ("render none.json", "cannot read none.json"),
        ("rules clipp", "did you mean clip"),
        ("cache --older-than 3", "prune"),
        # The sources are bad too: these are refused before they are looked at.
        ("diff none none --output old", "--output: old is a folder"),
        ("diff none none --output saved.json/a/b", "saved.json is not a folder"),
        ("diff none none --repro saved.json", "--repro"),
        ("blame none none --patches saved.json", "--patches"),
    ],
)
def test_bad_arguments_exit_2_and_name_the_cause(cli, line, message):
    done = cli(line)
    assert (done.code, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("source", ["repo", "repo/acme"])
def test_a_revision_is_compared_with_the_working_tree(cli, source):
    files = {"acme/__init__.py": "", "acme/k.py": PLAIN, ".gitignore": "scratch.py\n"}
    head = commit(Path("repo"), files)
    write_files(Path("repo"), {"acme/k.py": CLIPPED, "acme/scratch.py": CLIPPED})
    report = cli(f"diff {source} HEAD --static --format json").report
    assert [release["version"] for release in report["releases"]] == [head, "working tree"]
    assert [(c["path"], c["action"]) for c in report["changes"]] == [("acme/k.py", "added")]
    assert [file["path"] for file in report["files"]] == ["acme/k.py"]


def test_a_folder_comes_before_a_revision_of_its_name(cli):
    commit(Path("repo"), {"k.py": PLAIN}, tag="new")
    assert cli("diff repo new --static --fail-on clip").code == 1
    done = cli("diff repo newer --static")
    assert done.code == 2
    assert "no file or folder newer, and repo has no such revision" in done.stderr


def test_versions_in_the_wrong_order_are_remarked_on(cli):
    commit(Path("repo"), {"k.py": PLAIN}, tag="v0.9")
    commit(Path("repo"), {"k.py": CLIPPED}, tag="v0.10")
    assert cli("diff repo v0.9 v0.10 --static --quiet").stderr == ""
    done = cli("diff repo v0.10 v0.9 --static --quiet")
    assert done.code == 0
    assert "the new side, v0.9, is older than the old side, v0.10" in done.stderr


@pytest.mark.parametrize(
    ("flags", "format"),
    [
        ("r.html", "html"),
        ("r.JSON", "json"),
        ("r.md", "markdown"),
        ("r.sarif", "sarif"),
        ("r.txt", "terminal"),
        ("r.html --format terminal", "terminal"),
    ],
)
def test_the_suffix_of_the_output_is_the_default_format(cli, monkeypatch, flags, format):
    monkeypatch.setenv("COLUMNS", "100")
    cli(f"render saved.json -o {flags}")
    written = Path(flags.split()[0]).read_text(encoding="utf-8")
    assert written == kerneldiff.render(samples.BUMP, format)


def test_failing_on_what_static_cannot_find_is_warned_of(cli):
    done = cli("diff old new --static --quiet --fail-on introduced,cast,hazard")
    assert done.code == 0
    assert "--fail-on introduced,hazard cannot fire" in done.stderr
    assert cli("diff old new --static --quiet --fail-on default,cast").stderr == ""


def test_an_error_message_is_escaped(cli):
    assert cli("render a\x1b[2J##[error].json").stderr.startswith(
        r"kerneldiff: cannot read a\x1b[2J# #[error].json"
    )


def test_a_broken_installation_is_never_a_finding(cli):
    write_files(Path("shadow"), {"jinja2.py": "raise RuntimeError('half installed')"})
    done = run_cli("render", "saved.json", "--format", "html", env={"PYTHONPATH": "shadow"})
    assert done.code == 3
    assert "could not check" in done.stderr
    assert "RuntimeError: half installed" in done.stderr


def test_no_command_prints_the_help(cli):
    done = cli("")
    assert done.code == 2
    assert "Usage: kerneldiff COMMAND" in done.stdout
    assert cli("--version").stdout.startswith("kerneldiff 0.")


@pytest.mark.parametrize("format", ["terminal", "json", "markdown", "html", "sarif"])
def test_render_redraws_a_saved_report(cli, format, monkeypatch):
    monkeypatch.setenv("COLUMNS", "90")
    done = cli(f"render saved.json --format {format} --output reports/out")
    assert (done.code, done.stdout) == (0, "")
    expected = kerneldiff.render(samples.BUMP, format, width=90)
    assert Path("reports/out").read_text(encoding="utf-8") == expected


def test_rules_are_listed_and_explained(cli):
    listed = cli("rules --format json").report["rules"]
    rule = next(rule for rule in listed if rule["family"] == "nan-scrub")
    assert rule["name"] in cli("rules").stdout
    explained = " ".join(cli(f"rules {rule['name']}").stdout.split())
    assert rule["summary"] in explained
    assert rule["examples"][0]["after"].split()[-1] in explained


def test_the_cache_is_shown_and_pruned(cli):
    def size():
        return sum(area["size"] for area in cli("cache --format json").report["areas"])

    with LoopbackIndex() as index:
        index.publish("acme", "1.0", {"acme/__init__.py": PLAIN})
        cli(f"check acme 1.0 --static --index-url {index.url}")
    assert "Removed 0 bytes." in cli("cache prune --older-than 1").stdout
    assert size() > len(PLAIN)
    cli("cache prune")
    assert size() == 0


def test_progress_goes_to_standard_error_unless_quiet(cli):
    with LoopbackIndex() as index:
        for version in ("1.0", "1.1"):
            index.publish("acme", version, {"acme/__init__.py": PLAIN})
        loud = cli(f"check acme 1.0 --static --format json --index-url {index.url}")
        quiet = cli(f"check acme 1.1 --static --quiet --index-url {index.url}")
    assert "acme 1.0" in loud.stderr
    assert loud.report["package"] == "acme"
    assert quiet.stderr == ""


def test_a_stream_that_is_not_utf8_gets_plain_signs(cli):
    done = run_cli("render", "saved.json", env={"PYTHONIOENCODING": "ascii"})
    assert done.stdout.isascii()
    assert "error 4.5e-03 -> 1.2e-01" in done.stdout


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_told_otherwise(cli, no_color, coloured):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": no_color}
    shown = b""
    with subprocess.Popen([*PROGRAM, "render", "saved.json"], stdout=theirs, env=environment):
        os.close(theirs)
        with suppress(OSError):  # How Linux ends a terminal's output.
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    assert b"INTRODUCED" in shown
    assert (b"\x1b[" in shown) is coloured


def finish(stdout):
    command = [*PROGRAM, "diff", "old", "new", "--static", "--quiet", "--fail-on", "clip"]
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)
    return done.returncode, done.stderr


def test_a_closed_pipe_keeps_the_exit_code(cli):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed:
        assert finish(closed) == (1, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_exits_3(cli):
    with Path("/dev/full").open("w") as full:
        message = "kerneldiff: could not write the report: No space left on device\n"
        assert finish(full) == (3, message)
    assert cli("render saved.json --output /dev/full").code == 3


def test_ctrl_c_ends_cleanly(cli):
    os.mkfifo("slow.json")
    process = subprocess.Popen(
        [*PROGRAM, "render", "slow.json"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with process, Path("slow.json").open("w"):  # Opens once the program is reading.
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    assert process.returncode == 130
    assert errors.startswith("kerneldiff: interrupted")
