"""Every changed line ran, is provably the same, or is reported as unchecked."""

import signal
import subprocess
import sys
import time
from functools import partial

import pytest

import kerneldiff
from tests.engine.modules import write_pair

UNREACHABLE = """
    def blend(x):
        if os.getpid() < 0:
            return 2 * np.sin(x)
        return np.tanh(x) / 2
    def ripple(x):
        return np.cos(x) / 4
"""


def statuses(report):
    return [code.status for code in report.changed_code]


def headline(report):
    return kerneldiff.render(report, "terminal", width=120).splitlines()[1]


def test_a_branch_that_no_call_takes_is_no_all_clear(diff):
    report = diff(UNREACHABLE, "2 * np.sin", "3 * np.sin")
    assert statuses(report) == ["unchecked"]
    assert kerneldiff.exit_code(report) == 3
    assert "No change" not in kerneldiff.render(report, "terminal")
    assert 'class="mark unchecked"' in kerneldiff.render(report, "html")


def test_a_partial_run_leads_with_its_share_and_fails_only_on_request(diff):
    edits = (UNREACHABLE, "2 * np.sin", "3 * np.sin", "np.cos(x) / 4", "np.cos(x) * 0.25")
    report = diff(*edits)
    assert statuses(report) == ["unchecked", "ran"]
    assert headline(report).startswith("Checked 1 of 2 changed statements (50%).")
    assert kerneldiff.exit_code(report) == 0
    assert kerneldiff.exit_code(diff(*edits, min_coverage=50)) == 0
    assert kerneldiff.exit_code(diff(*edits, min_coverage=51)) == 3
    assert kerneldiff.exit_code(diff(*edits, only=["blend", "ripple"])) == 3

    report = diff(*edits, only="ripple", min_coverage=100)
    assert statuses(report) == ["out-of-scope", "ran"]
    assert headline(report).startswith("No change") and "bit-identical" in headline(report)


def test_a_traced_branch_that_no_value_takes_has_not_run(diff):
    source = """
        def blend(x):
            def never(y):
                return 2 * y
            return jax.lax.cond(jnp.sum(jnp.tanh(x) ** 2) < 0, never, jnp.tanh, x)
    """
    report = diff(source, "2 * y", "3 * y")
    assert statuses(report) == ["unchecked"]
    assert "no value took" in report.changed_code[0].why


def test_a_backward_pass_that_fails_has_not_run(diff):
    source = """
        @jax.custom_vjp
        def ripple(x):
            return jnp.sin(x)
        def ripple_bwd(x, g):
            slope = jnp.cos(x)
            raise NotImplementedError(slope.shape)
        ripple.defvjp(lambda x: (jnp.sin(x), x), ripple_bwd)
    """
    report = diff(source, "jnp.cos(x)", "-jnp.cos(x)")
    assert statuses(report) == ["unchecked"]
    assert kerneldiff.exit_code(report) == 3


@pytest.mark.parametrize(
    ("condition", "witness"),
    [
        ('os.environ.get("QUICK_BLEND") == "yes"', "QUICK_BLEND=yes"),
        ("x.shape[-1] > 7000", "7002"),
        ("level == 7 and fast", "level=7"),
    ],
)
def test_the_conditions_before_a_changed_line_are_met(diff, condition, witness):
    source = f"""
        def blend(x, level: int = 1, fast: bool = False):
            if {condition}:
                return 2 * np.sin(x)
            return np.tanh(x)
    """
    report = diff(source, "2 * np.sin", "3 * np.sin")
    assert statuses(report) == ["ran"]
    assert witness in report.divergences[0].case


def test_a_changed_default_is_told_apart_from_the_code(diff):
    source = "def blend(x, gain: float = 2.0):\n    return gain * np.tanh(x)"
    report = diff(source, "2.0", "3.0")
    assert {found.verdict for found in report.divergences} == {"changed"}
    assert "default gain (3.0, was 2.0)" in report.divergences[0].case


def test_an_output_in_another_dtype_is_changed(diff):
    source = "def blend(x):\n    return jnp.tanh(x.astype(jnp.float32)).astype(x.dtype)"
    report = diff(source, ".astype(x.dtype)", "")
    assert "its output is now float32, was bfloat16" in report.divergences[0].notes


def test_the_cause_among_a_few_executed_edits_is_proven(diff):
    source = """
        def blend(x, unused: bool = False):
            y = np.tanh(x) / 2
            if os.getpid() < 0:
                y = np.clip(y, -1, 1)
            return y + np.sin(x)
    """
    report = diff(source, "/ 2", "* 0.5", "-1, 1", "-2, 2", "y + np", "y - np")
    causes = [cause for found in report.divergences for cause in found.causes]
    assert {cause.line for cause in causes if cause.proven} == {9}
    assert 8 not in {cause.line for cause in causes}


def test_a_fault_beyond_training_fails_only_the_furthest_regime(diff):
    edits = ("def blend(x):\n    return 2 * x", "2 * x", "2 * np.clip(x, -5e4, 5e4)")
    report = diff(*edits)
    assert {found.regime for found in report.divergences} == {"extreme"}
    assert kerneldiff.exit_code(report) == 1
    assert kerneldiff.exit_code(diff(*edits, regime="stress")) == 0


SLOW = """
    def blend(x):
        time.sleep(1000)
        return 2 * np.tanh(x)
"""


def test_the_budget_ends_a_call_that_does_not(diff):
    report = diff(SLOW, "2 *", "3 *", budget=3)
    assert statuses(report) == ["unchecked"]
    assert "over the budget" in report.changed_code[0].why


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_report_so_far(tmp_path, number):
    sides, saved = write_pair(tmp_path, SLOW, "2 *", "3 *"), tmp_path / "report.json"
    command = [sys.executable, "-m", "kerneldiff", "diff", *sides, "--python", sys.executable]
    # A background job inherits a SIGINT that is ignored.
    listening = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [*command, "-o", saved], stderr=subprocess.PIPE, text=True, preexec_fn=listening
    ) as process:
        next(line for line in process.stderr if "Running" in line)
        time.sleep(0.5)
        process.send_signal(number)
        assert process.wait() == 128 + number
    report = kerneldiff.load(saved)
    assert not report.complete
    assert report.changed_code[0].why == "the run was interrupted"


def test_a_reference_that_ran_does_not_vouch_for_its_kernel(diff):
    source = UNREACHABLE.replace("ripple", "ripple_ref")
    report = diff(source, "2 * np.sin", "3 * np.sin", "np.cos(x) / 4", "np.cos(x) * 0.25")
    assert statuses(report) == ["unchecked", "ran"]
    assert kerneldiff.exit_code(report) == 3
