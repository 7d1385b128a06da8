"""`watch` with real kernels, as the fixture's releases are published one by one."""

import subprocess
import sys

from kerneldiff import exit_code
from tests.support.cli import PROGRAM
from tests.support.fixtures import fixture_files


def verdicts(watched):
    return {(d.previous, d.release, d.verdict) for d in watched.report.divergences}


def kill_on_download(project, filename, cache_home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_home))
    command = [*PROGRAM, "watch", "--index-url", project.index.url, "--python", sys.executable]

    def kill(handler):
        if hit := handler.path.endswith(filename):
            process.kill()
        return hit

    project.index.intercept = kill
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        report, progress = process.communicate()
    project.index.intercept = lambda handler: False
    assert (process.returncode, report) == (-9, b"")
    return progress.decode()


def test_each_release_is_reported_once_also_after_a_kill(project, upstream, monkeypatch):
    def publish(*versions):
        project.index.publish_fixture("tinykernels", versions)

    def watch():
        report = project.watch(python=sys.executable, cache=upstream.settings["cache"])
        return exit_code(report), report.watched[0]

    config = '[packages.tinykernels]\npath = "tinykernels/pooling.py"\n'
    project.write({"requirements.txt": "tinykernels==1.2.0", "kerneldiff.toml": config})
    publish("1.2.0")
    assert watch()[1].new_releases == ()

    publish("1.3.0")
    code, watched = watch()
    assert (code, watched.new_releases, watched.newest_clean) == (1, ("1.3.0",), "1.2.0")
    assert verdicts(watched) == {("1.2.0", "1.3.0", "introduced")}
    (acceptance,) = (note for note in watched.report.notes if note.startswith("To accept"))

    publish("1.4.0")
    # Files that no cache holds, so that it has to be downloaded.
    files = fixture_files("tinykernels", "1.5.0") | {"NOTICE": str(project.folder)}
    last = project.index.publish("tinykernels", "1.5.0", files, ["jax"])
    progress = kill_on_download(project, last.filename, upstream.cache_home, monkeypatch)
    assert "1.3.0 → 1.4.0" in progress
    code, watched = watch()
    assert (code, watched.new_releases, watched.newest_clean) == (1, ("1.4.0", "1.5.0"), "1.5.0")
    assert verdicts(watched) >= {("1.3.0", "1.4.0", "masked"), ("1.4.0", "1.5.0", "fixed")}
    places = [(d.entry, d.dtype, d.pass_, d.release) for d in watched.report.divergences]
    assert len(places) == len(set(places))
    code, watched = watch()
    assert (code, watched.new_releases) == (0, ())

    last.yanked = True
    assert watch()[1].newest_clean == "1.2.0"
    config += f'[[packages.tinykernels.accepted]]\nreason = "small"\n{acceptance.split(": ")[1]}'
    project.write({"kerneldiff.toml": config})
    watched = watch()[1]
    assert watched.newest_clean in ("1.3.0", "1.4.0")
    assert "against 1.2.0: 1 entry point ran" in watched.notices[-1]


def test_a_workload_narrows_what_is_watched(project):
    code = "import numpy\ndef used(x):\n    return {0} * numpy.sin(x)\n"
    code += "def unused(x):\n    return {0} * numpy.cos(x)\n"
    files = {
        "requirements.txt": "acme==1.0",
        "kerneldiff.toml": '[packages.acme]\nworkload = "job/train.py"\n',
        "job/train.py": "import acme, numpy\nacme.used(numpy.linspace(0, 1, 32, dtype='f4'))",
    }
    project.write(files)
    project.publish("1.0", code.format(2))
    project.watched(python=sys.executable)
    project.publish("1.1", code.format(3))
    report = project.watched(python=sys.executable).report
    assert {(one.entry, one.verdict) for one in report.divergences} == {("acme.used", "changed")}
