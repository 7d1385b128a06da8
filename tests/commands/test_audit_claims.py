"""Statements, weighed against real code and given measurements."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from kerneldiff.commands.audit import statements
from kerneldiff.commands.audit.changelog import read_changelog
from kerneldiff.commands.audit.weighing import AuditedStep, focus_on
from kerneldiff.model import (
    Backend,
    Cause,
    ChangedCode,
    CodeStatus,
    Coverage,
    Family,
    Pass,
    Verdict,
)
from kerneldiff.options import Options
from kerneldiff.sources.release.model import Release
from kerneldiff.static.index.code import CodeIndex
from tests.report import samples

RULE = """\
def _invert(x):
    return x * {steps}


def _unused(x):
    {dead_comment}
    return x * {steps}


def gated_delta_rule(x):
    {comment}
    return _invert(x)
"""


def source(steps, comment="", dead_comment=""):
    files = {
        "acme/pallas/rule.py": RULE.format(steps=steps, comment=comment, dead_comment=dead_comment),
        "acme/attention.py": "def flash_attention(q):\n    return q\n\ndef mask(q):\n    pass",
        "acme/norm.py": f"class AcmeRMSNormFunction:\n    def forward(x):\n        return {steps}",
        "acme/losses.py": f"def fused_linear_cross_entropy(x):\n    return {steps}\n\n"
        f"def focal_loss(x):\n    return {steps}\n",
    }
    return {path: text.encode() for path, text in files.items()}


def release(version, files):
    return Release(name="acme", version=version, files={}, load=bytes).with_files(files, version)


DELTA = "acme.pallas.rule.gated_delta_rule"
NORM = "acme.norm.AcmeRMSNormFunction"
FOCAL = "acme.losses.focal_loss"
INVERT = Cause(path="acme/pallas/rule.py", function="_invert", line=2)
PADDED = samples.fix(entry=DELTA, causes=(INVERT,))
NARROWED = samples.divergence(entry=DELTA, backend=Backend.PALLAS_TPU, causes=(INVERT,))
WAS_NAN = {"error_old": None, "state_old": "NaN", "operation": None, "causes": ()}
SATURATED = samples.fix(
    entry=FOCAL, backend=Backend.XLA, pass_=Pass.BACKWARD, case="saturated values", **WAS_NAN
)
HIDDEN = replace(SATURATED, verdict=Verdict.MASKED, error_new=0.9)
STILL_NAN = replace(SATURATED, verdict=Verdict.PRESENT, error_new=None, state_new="NaN")
RAN = (
    samples.checked(DELTA, backend=Backend.PALLAS_TPU, tried=(("padded batch", "bfloat16"),)),
    samples.checked(
        NORM, backend=Backend.TRITON, operation="RMS norm", tried=(("huge values", "float32"),)
    ),
    samples.checked(FOCAL, operation=None),
)
EDITS = (
    samples.change(path=INVERT.path, function="_invert", line=2),
    samples.change(path=INVERT.path, function="gated_delta_rule", line=12),
    samples.change(path=INVERT.path, function="_unused", line=7, live=False, family=Family.CLIP),
)
LINES = (
    ChangedCode(path=INVERT.path, function="_invert", line=2, status=CodeStatus.RAN),
    ChangedCode(
        path="acme/norm.py", function="AcmeRMSNormFunction.forward", line=3, status=CodeStatus.RAN
    ),
)


def weigh(changelog, found=(), comments=None, **fields):
    old, new = release("1.0", source(4)), release("1.1", source(8, **(comments or {})))
    before, after = CodeIndex(old, Options()), CodeIndex(new, Options())
    given = statements.Changelog("NEWS", read_changelog(changelog))
    said = statements.from_changelog(given, old, new, is_last=True)
    said += statements.from_comments(before, after, EDITS)
    report = samples.pair(divergences=tuple(found), checked=RAN, changes=EDITS, changed_code=LINES)
    return AuditedStep(before, after, replace(report, **fields)).claims(said)


def status(text, found=(), **fields):
    claims = weigh(f"## 1.1\n- {text}", found, **fields)
    return next((claim.status for claim in claims if claim.source), None)


@pytest.mark.parametrize(
    ("text", "found", "expected"),
    [
        ("Fix wrong results from the gated delta rule on padded batches", [PADDED], "confirmed"),
        ("GatedDeltaRule no longer blows up on repeated keys", [PADDED], "confirmed"),
        ("fix(gdr): Pallas kernel", [PADDED], "confirmed"),
        ("Fix the accuracy of `_invert`", [PADDED], "confirmed"),
        ("Fix gradient NaN issues in focal_loss for extreme logits", [SATURATED], "confirmed"),
        ("Make the focal loss numerically stable (#12)", [SATURATED], "confirmed"),
        ("The delta rule now casts its decay to bfloat16", [NARROWED], "confirmed"),
        ("Known issue: focal_loss gives NaN", [STILL_NAN], "confirmed"),
        ("Refactor RMSNorm; results are unchanged", [PADDED], "confirmed"),
        ("Tidy flash attention, no functional change", [PADDED], "confirmed"),
        ("No numerical changes", [], "confirmed"),
        ("Refactor the gated delta rule; no numerical changes.", [PADDED], "contradicted"),
        ("The delta rule is faster, with bit-identical outputs", [NARROWED], "contradicted"),
        ("This release does not change any results", [NARROWED], "contradicted"),
        ("Improve the precision of the delta rule", [NARROWED], "contradicted"),
        ("Fix NaN in focal_loss", [HIDDEN], "contradicted"),
        ("Fix NaN in focal_loss for large logits", [STILL_NAN], "contradicted"),
        ("Fix NaN in flash attention with fully masked rows", [PADDED], "unsupported"),
        ("Fix overflow in RMSNorm on large values (#12)", [PADDED], "unsupported"),
        ("Fix wrong bf16 results of the delta rule on padding", [PADDED], "unsupported"),
        ("Fix wrong bf16 results of the delta rule", [PADDED], "untested"),
        ("Fix overflow in RMSNorm", [PADDED], "untested"),
        ("Fix overflow in RMSNorm on large fp16 values", [], "untested"),
        ("Fix overflow in RMSNorm on large values when it is in place", [], "untested"),
        ("Fix NaN in RMSNorm on masked rows", [], "untested"),
        ("Fix incorrect gradients of the delta rule", [PADDED], "untested"),
        ("Fix NaN in focal_loss", [STILL_NAN], "untested"),
        ("Fix overflow in RMSNorm, which also saves memory", [], "untested"),
        ("RMSNorm now keeps bf16 precision, to avoid a spike in memory", [], None),
        ("Fix the autotune key of RMSNorm", [], None),
        ("Fix NaN in FLCE", [], "untested"),
        ("Fix NaN in the XLA delta rule", [PADDED], "untested"),
        ("Fix overflow in RMSNorm on AMD", [], "untested"),
        ("Fix NaN in the optimiser", [SATURATED], "untested"),
        ("Fix NaN in the mask", [], "untested"),
        ("Fix wrong results of the delta rule with strong decay", [PADDED], "untested"),
        ("Fix NaN in the delta rule", [PADDED], "untested"),
        ("Fix RMSNorm", [], "untested"),
        ("Rewrite the logger, no functional change", [NARROWED], "untested"),
        ("Results of the delta rule are unchanged except in bf16", [NARROWED], "untested"),
        ("Fix a typo in the docs of the delta rule", [PADDED], None),
        ("Fix the import of RMSNorm", [], None),
        ("Fix flaky NaN test of focal_loss", [SATURATED], None),
        ("Speed up the gated delta rule", [PADDED], None),
        ("Add support for Python 3.13", [], None),
        ("Remove the `nan_policy` argument", [], None),
        ("Fix the progress bar", [], None),
    ],
)
def test_status(text, found, expected):
    assert status(text, found) == expected


def test_a_denial_is_not_confirmed_by_a_partial_run():
    assert status("No numerical changes", coverage=Coverage(changed=5, ran=3)) == "untested"


@pytest.mark.parametrize(
    "text", ["Fix overflow in RMSNorm on large values", "Tidy RMSNorm; results are unchanged"]
)
def test_a_line_that_did_not_run_leaves_its_own_kernels_claims_untested(text):
    def with_unchecked(at):
        return status(text, changed_code=(*LINES, replace(LINES[at], status=CodeStatus.UNCHECKED)))

    assert with_unchecked(1) == "untested" != with_unchecked(0)


def test_a_small_gain_in_precision_is_not_denied():
    moved = tuple(replace(checked, drift=1e-7) for checked in RAN)
    text = "Improve the precision of RMSNorm on large values"
    assert (status(text), status(text, checked=moved)) == ("unsupported", "untested")


def test_of_a_commits_body_only_whole_claims_count():
    body = (
        "Tidy\n\nThe loss was NaN. This prevents\nNaN in focal_loss. RMSNorm keeps its precision."
        "\n\nIt fixes these wrong results:\n\n- fix nan"
    )
    old, new = (CodeIndex(release(v, source(4)), Options()) for v in ("1.0", "1.1"))
    said = statements.from_commits([SimpleNamespace(hash="abc", message=body)])
    claims = AuditedStep(old, new, samples.pair(divergences=())).claims(said)
    assert [claim.text for claim in claims] == ["This prevents NaN in focal_loss."]


def test_a_claim_steers_the_search_to_its_kernel_dtype_and_cases():
    texts = ("Fix NaN in FLCE on padded half-precision rows", "Speed up RMSNorm")
    said = [statements.Remark(text=text, source="") for text in texts]
    focus = set(focus_on(said, CodeIndex(release("1.1", source(8)), Options())))
    assert {"fused_linear_cross_entropy", "bfloat16", "padded batch"} <= focus
    assert not any("RMSNorm" in text for text in focus)


def test_a_heading_and_a_parent_item_complete_a_claim():
    claims = weigh(
        "## 1.1\n### Fixed\n- Gated delta rule\n  - Wrong results with padding", [PADDED]
    )
    assert (claims[-1].text, claims[-1].status) == ("Wrong results with padding", "confirmed")
    assert claims[-1].source == "NEWS:4"
    assert "padded batch, error 4.7e+07 → 1.8e-07" in claims[-1].evidence


def test_only_the_sections_of_this_step_count():
    sections = (
        f"## {v}\n- Fix NaN in RMSNorm {v}\n" for v in ("Unreleased", 1.2, 1.1, "1.0.1", 1.0)
    )
    assert [claim.text[-3:] for claim in weigh("".join(sections))] == ["1.1", "0.1"]


def test_a_denial_for_one_of_several_releases_is_not_contradicted():
    claims = weigh("## 1.1\n- No numerical changes\n## 1.0.1\n- Faster", [NARROWED])
    assert claims[0].status == "untested"


@pytest.mark.parametrize(
    "text", ["Fix the delta rule on padded batches", "The delta rule now casts its decay"]
)
def test_a_regression_beside_a_disclosed_fix_is_undisclosed(text):
    claims = weigh(f"- {text}", [PADDED, NARROWED, replace(NARROWED, pass_=Pass.BACKWARD)])
    assert [(claim.status, claim.text) for claim in claims[1:]] == [
        ("undisclosed", "gated_delta_rule (pallas-tpu): introduced in bfloat16")
    ]


def test_a_claimed_fix_in_dead_code_is_pointed_out():
    named, in_comment = weigh(
        "- Fix overflow in `_unused`", [PADDED], {"dead_comment": "# Clip to prevent overflow."}
    )[:2]
    assert (named.status, in_comment.status) == ("unsupported", "unsupported")
    assert named.evidence == "the clip edit at acme/pallas/rule.py:7 is in dead code"
    assert in_comment.evidence == "it sits in dead code: nothing reaches _unused"


@pytest.mark.parametrize(
    ("comment", "function", "expected"),
    [
        ("# Solved exactly,\n    # for numerical stability.", "gated_delta_rule", "confirmed"),
        ('"""The rule. Fixes wrong results on padding."""', "gated_delta_rule", "confirmed"),
        ("# Solved exactly, for numerical stability.", "_invert", "untested"),
        ("# TODO: fix the NaN.", "gated_delta_rule", "undisclosed"),
        ("# The shape is [batch, time].", "gated_delta_rule", "undisclosed"),
    ],
)
def test_a_comment_is_confirmed_only_where_the_cause_is(comment, function, expected):
    fixed = replace(PADDED, causes=(replace(INVERT, function=function),))
    assert weigh("", [fixed], {"comment": comment})[0].status == expected
