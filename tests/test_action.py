"""The GitHub Action and the example workflows."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.commands.watching import CLIPPED, Project
from tests.support.actions import ACTION, GitHub
from tests.support.fixtures import write_files
from tests.support.index import LoopbackIndex
from tests.support.repository import git

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_examples_and_the_actions_steps(tmp_path):
    workflows = {
        path.name: path.read_text().replace("OWNER/kerneldiff@main", "./")
        for path in (ROOT / "examples").glob("github-*.yml")
    }
    assert len(workflows) == 2
    # actionlint reads an action's inputs and outputs, but its steps only as part of a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    wrapper = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    write_files(tmp_path / ".github/workflows", workflows | {"steps.yml": yaml.dump(wrapper)})
    shutil.copy(ROOT / "action.yml", tmp_path)
    git(tmp_path, "init", "--quiet")
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.fixture
def project(tmp_path):
    with LoopbackIndex() as index:
        project = Project(tmp_path / "workspace/project", index)
        project.configure('[packages.acme]\npin = "1.0"')
        git(project.folder.parent, "init", "--quiet")
        project.publish("1.0")
        project.publish("1.1", CLIPPED)
        yield project


def test_each_leg_reports_a_release_once_and_only_after_its_alert_is_up(project, tmp_path):
    github = GitHub(tmp_path / "github", takes_uploads=False)

    def run(leg):
        inputs = {"working-directory": "project", "upload-sarif": "true", "matrix": leg}
        flags = f"--jobs 1\n--index-url {project.index.url}\n"
        return github.run(project.folder.parent, arguments=flags, **inputs)

    outputs = run("gpu-large")
    assert (outputs["exit-code"], outputs["new-releases"]) == ("1", "1")
    suffixes = {path.suffix for path in Path(outputs["reports"]).iterdir()}
    assert suffixes == {".json", ".md", ".html", ".sarif"}
    assert "clip added in decay" in (github.folder / "summary").read_text()

    github.takes_uploads = True
    assert [run(leg)["exit-code"] for leg in ("gpu-large", "gpu", "gpu-large")] == ["1", "1", "0"]
    places = [alert["locations"][0]["physicalLocation"] for (alert,) in github.alerts.values()]
    assert [place["artifactLocation"]["uri"] for place in places] == ["project/kerneldiff.toml"] * 2
