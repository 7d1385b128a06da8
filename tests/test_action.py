"""The GitHub Action and the example workflows."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.commands.watching import CLIPPED, READ_ONLY, Project
from tests.support.fixtures import write_files
from tests.support.index import LoopbackIndex
from tests.support.repository import git

ROOT = Path(__file__).parents[1]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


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


def test_the_actions_script_leaves_reports_a_summary_and_outputs(tmp_path):
    (script,) = (step["run"] for step in ACTION["runs"]["steps"] if step.get("id") == "watch")
    (tmp_path / "kerneldiff").mkdir()
    (tmp_path / "kerneldiff/venv").symlink_to(sys.prefix)
    with LoopbackIndex() as index:
        project = Project(tmp_path / "project", index)
        project.write({"kerneldiff.toml": f'{READ_ONLY}[packages.acme]\npin = "1.0"'})
        project.publish("1.0")
        project.publish("1.1", CLIPPED)
        runner = {"RUNNER_TEMP": tmp_path, "BASE": "", "ARGUMENTS": f"--index-url {index.url}"}
        runner |= {name: tmp_path / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        shell = ["bash", "-eo", "pipefail", "-c", script]
        subprocess.run(shell, cwd=project.folder, env=os.environ | runner, check=True)
    outputs = dict(line.split("=") for line in runner["GITHUB_OUTPUT"].read_text().splitlines())
    assert outputs.keys() == ACTION["outputs"].keys()
    assert (outputs["exit-code"], outputs["new-releases"]) == ("1", "1")
    suffixes = {path.suffix for path in Path(outputs["reports"]).iterdir()}
    assert suffixes == {".json", ".md", ".html", ".sarif"}
    assert "clip added in decay" in runner["GITHUB_STEP_SUMMARY"].read_text()
    assert (tmp_path / "kerneldiff/state.json").is_file()
