"""`diff` and `check` on the fixture's releases; fixtures/README.md has the truth."""

import pytest

import kerneldiff
from kerneldiff import InputError

PALLAS = "tinykernels.pallas_tpu.gated_delta_rule.gated_delta_rule"


def verdicts(report, **wanted):
    found = (d for d in report["divergences"] if wanted.items() <= d.items())
    return {divergence["verdict"] for divergence in found}


def witness(report, **wanted):
    (found,) = (d for d in report["divergences"] if wanted.items() <= d.items())
    return found


def test_a_capped_series_is_introduced_and_only_stress_shows_it(upstream):
    run = upstream.run("diff", "tinykernels", "1.0.0", "1.1.0", "--format", "json")
    found = witness(run.report, dtype="float32", verdict="introduced", **{"pass": "forward"})
    assert run.code == 1
    assert (found["entry"], found["backend"]) == (PALLAS, "pallas-tpu")
    assert (found["operation"], found["oracle"]) == ("delta rule", "definition")
    assert found["execution"] == "interpreter"
    assert found["error_old"] < 1e-5 < 0.1 < found["error_new"]
    assert "padded batch" in found["cases"]
    assert "ordinary input" not in found["cases"]
    assert found["causes"][0]["function"] == "_solve"
    assert run.report["coverage"] == {"changed": 1, "ran": 1}


def test_a_narrowed_cast_shows_only_in_bfloat16(upstream):
    report = upstream.report("diff", "tinykernels", "1.1.1", "1.2.0", "--only", "kl_divergence")
    assert "introduced" in verdicts(report, dtype="bfloat16")
    assert verdicts(report, dtype="float32") <= {"present"}
    cases = [case for found in report["divergences"] for case in found["cases"]]
    assert any("temperature=3" in case for case in cases)
    assert {change["path"] for change in report["changes"]} == {"tinykernels/xla/kl_divergence.py"}


def test_an_unknown_operation_is_held_to_its_own_float64_run(upstream):
    report = kerneldiff.diff("tinykernels", "1.2.0", "1.3.0", **upstream.settings)
    found = next(d for d in report.divergences if (d.dtype, d.pass_) == ("float32", "forward"))
    assert (found.verdict, found.operation, found.oracle) == ("introduced", None, "float64")
    assert (found.state_old, found.state_new) == ("finite", "NaN")
    assert found.edge.old is None
    assert found.edge.new is not None


def test_a_scrub_masks_and_a_revert_fixes(upstream):
    forward = {"dtype": "float32", "pass": "forward"}
    scrubbed = upstream.report("diff", "tinykernels", "1.3.0", "1.4.0")
    assert "masked" in verdicts(scrubbed, **forward)
    assert "fixed" not in verdicts(scrubbed)
    run = upstream.run(
        "diff", "tinykernels", "1.4.0", "1.5.0", "--only", "pool", "--format", "json"
    )
    assert (run.code, verdicts(run.report, **forward)) == (0, {"fixed"})


def test_a_refactor_is_run_and_is_silent(upstream):
    run = upstream.run("diff", "tinykernels", "1.1.0", "1.1.1", "--budget", 1e3, "--format", "json")
    assert run.code == 0
    assert run.report["checked"]
    assert verdicts(run.report) <= {"present"}


def test_a_release_that_does_not_import_is_never_all_clear(upstream):
    run = upstream.run(
        "diff", "tinykernels", "1.5.0", "1.6.0", "--only", "pool", "--format", "json"
    )
    assert run.code == 3
    assert not run.report["checked"]
    assert "1.6.0" in run.report["skipped"][0]["why"]


def test_check_finds_an_overflow_that_a_mask_hides(upstream):
    report = upstream.report("check", "tinykernels==1.9.0", "--only", "pallas_tpu")
    places = {(hazard["path"], hazard["line"]) for hazard in report["hazards"]}
    assert places == {("tinykernels/pallas_tpu/gated_delta_rule.py", 28)}


def test_a_spent_budget_says_what_was_left_out(upstream):
    run = upstream.run(
        "diff", "tinykernels", "1.1.1", "1.2.0", "--budget", 1e-3, "--format", "json"
    )
    assert run.code == 3
    assert {skipped["why"] for skipped in run.report["skipped"] if ".py" in skipped["what"]} == {
        "the budget ended before all of it was read"
    }
    assert all("budget" in one["why"] for one in run.report["skipped"] + run.report["changed_code"])


def test_a_path_without_its_first_folder_gets_a_hint(upstream):
    with pytest.raises(InputError, match=r"Did you mean tinykernels/xla\?"):
        kerneldiff.diff("tinykernels", "1.0.0", "1.1.0", path="xla", **upstream.settings)


def test_only_must_match_something(upstream):
    with pytest.raises(InputError, match="flash"):
        kerneldiff.diff("tinykernels", "1.0.0", "1.1.0", only="flash", **upstream.settings)
