import json
import os
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest

from kerneldiff import render
from tests.report import samples
from tests.report.samples import BUMP, WATCH, XLA_FILE, divergence, pair


def run_of(report):
    (run,) = json.loads(render(report, "sarif"))["runs"]
    return run


def place(result):
    location = result["locations"][0]["physicalLocation"]
    return location["artifactLocation"]["uri"], location["region"]["startLine"]


def fingerprints(report):
    return [result["partialFingerprints"]["kerneldiff/v1"] for result in run_of(report)["results"]]


@pytest.mark.skipif("SARIF_SCHEMA" not in os.environ, reason="set SARIF_SCHEMA to OASIS's file")
@pytest.mark.parametrize("name", samples.ALL)
def test_it_is_valid_by_the_standard(name):
    schema = json.loads(Path(os.environ["SARIF_SCHEMA"]).read_text())
    jsonschema.validate(json.loads(render(samples.ALL[name], "sarif")), schema)


@pytest.mark.parametrize("name", samples.ALL)
def test_each_result_has_a_rule_and_its_own_fingerprint(name):
    run = run_of(samples.ALL[name])
    rules = {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert {result["ruleId"] for result in run["results"]} == rules
    assert len(set(fingerprints(samples.ALL[name]))) == len(run["results"]) > 0


def test_a_regression_is_an_error_at_its_cause():
    regression, fix = run_of(pair(divergences=(divergence(), samples.fix())))["results"]
    assert (regression["ruleId"], regression["level"]) == ("verdict/introduced", "error")
    assert place(regression) == (XLA_FILE, 179)
    assert "error 4.5e-03 → 1.2e-01" in regression["message"]["text"]
    assert fix["level"] == "note"


def test_fingerprints_outlast_lines_figures_and_releases():
    later = replace(
        BUMP,
        divergences=tuple(replace(d, release="9", error_new=1.0) for d in BUMP.divergences),
        changes=tuple(replace(c, release="9", line=c.line + 5) for c in BUMP.changes),
    )
    assert fingerprints(later) == fingerprints(BUMP)


def test_under_watch_bad_news_is_anchored_on_the_pin():
    results = run_of(WATCH)["results"]
    assert set(map(place, results)) == {("requirements.txt", 7)}
    rules = {"verdict/introduced", "verdict/masked", "verdict/present", "hazard"}
    assert {result["ruleId"] for result in results} == rules


def test_an_accepted_finding_is_suppressed():
    (result,) = run_of(pair(divergences=(divergence(accepted="we use float32"),)))["results"]
    assert result["suppressions"] == [{"kind": "external", "justification": "we use float32"}]


def test_could_not_check_is_a_failed_invocation():
    (invocation,) = run_of(replace(BUMP, complete=False))["invocations"]
    assert invocation["executionSuccessful"] is False
    assert "it needs a GPU" in invocation["toolExecutionNotifications"][0]["message"]["text"]


def test_a_path_is_a_relative_address():
    (result,) = run_of(pair(changes=(samples.change(path="a b/c:d#.py", line=0),)))["results"]
    assert place(result) == ("a%20b/c%3Ad%23.py", 1)
