"""`audit` from end to end, on the fixture's pooling kernel."""

import json
from pathlib import Path

import jsonschema
import pytest

import kerneldiff
from tests.support.fixtures import fixture_files
from tests.support.repository import commit

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/report.schema.json").read_text())
CHANGELOG = """\
# Changelog

## 1.5.0
- Fix wrong results from `soft_pool` on large values.

## 1.4.0
- Fix NaN in `soft_pool` on large values.
- Fix NaN in the gated delta rule.
- Add type hints.

## 1.3.0
- Speed up pooling; no numerical changes.
"""


@pytest.fixture
def audit(upstream, tmp_path):
    def run(*sources, changelog=CHANGELOG, **more):
        path = tmp_path / "CHANGES.md"
        path.write_text(changelog or "")
        given = path if changelog else None
        settings = upstream.settings | more
        return kerneldiff.audit(*sources, changelog=given, only="pool", **settings)

    return run


def statuses(report):
    return {claim.text: claim.status for claim in report.claims if claim.source}


def test_a_range_holds_each_claim_against_its_own_release(audit):
    report = audit("tinykernels", start="1.2.0", end="1.5.0")
    assert statuses(report) == {
        "Speed up pooling; no numerical changes.": "contradicted",
        "Fix NaN in `soft_pool` on large values.": "contradicted",
        "Fix NaN in the gated delta rule.": "unsupported",
        "Fix wrong results from `soft_pool` on large values.": "confirmed",
    }
    assert kerneldiff.exit_code(report) == 1
    assert all(len(checked.tried) == checked.cases for checked in report.checked)
    assert {"Fixed", "Regressed", "Masked"} <= set(kerneldiff.render(report).splitlines())
    jsonschema.validate(json.loads(kerneldiff.render(report, "json")), SCHEMA)


def test_without_a_changelog_a_regression_is_undisclosed(audit):
    report = audit("tinykernels", "1.2.0", "1.3.0", changelog=None)
    (claim,) = report.claims
    assert claim.status == "undisclosed"
    assert claim.text.startswith("soft_pool (xla): introduced")
    assert "give one with --changelog" in report.notes[-1]


def test_a_commit_message_is_a_claim(audit, tmp_path):
    folder = tmp_path / "repository"
    old = commit(folder, fixture_files("tinykernels", "1.2.0"))
    new = commit(folder, fixture_files("tinykernels", "1.3.0"), "Simplify; results are unchanged")
    report = audit(folder, old, new, changelog=None)
    assert statuses(report) == {"Simplify; results are unchanged": "contradicted"}
