"""Reports as each command gives them, built from the model."""

from dataclasses import replace

from kerneldiff.model import (
    Action,
    Backend,
    Cause,
    Cell,
    Change,
    Checked,
    Claim,
    ClaimStatus,
    Coverage,
    CurvePoint,
    Divergence,
    Edge,
    Execution,
    Family,
    FileChange,
    Finding,
    Hazard,
    Health,
    Hunk,
    Oracle,
    Pass,
    ReleaseInfo,
    Report,
    Skipped,
    Verdict,
    Watched,
)

XLA = "acme.kernels.xla.delta_rule.interface.delta_rule"
PALLAS = "acme.kernels.pallas.tpu.delta_rule.interface.delta_rule"
WRAPPER = "acme.layers.mixer.mix_tokens"
XLA_FILE = "acme/kernels/xla/delta_rule/recurrent.py"
PALLAS_FILE = "acme/kernels/pallas/tpu/delta_rule/chunked.py"

DIFF = f"""\
--- a/{XLA_FILE}
+++ b/{XLA_FILE}
@@ -176,5 +177,6 @@
 def recurrent(q, k, v, decay):
     # One token at a time.
-    decay = decay.astype(jnp.float32)
+    decay = decay.astype(q.dtype)
+    decay = jnp.clip(decay, -20.0, 20.0)
     state = jnp.zeros((k.shape[-1], v.shape[-1]))
     return scan(step, state, (q, k, v, decay))
"""
CAST = Cause(
    path=XLA_FILE,
    function="recurrent",
    line=179,
    summary="decay is cast to the input dtype, was float32",
)
REDEFINED = Cause(
    path=PALLAS_FILE, function="chunked", line=522, summary="chunked now calls the XLA code"
)
_ERRORS = {-0.1: 4e-3, -0.5: 6e-3, -2.0: 3e-2, -20.0: 0.12, -80.0: None}
EDGE = Edge(
    parameter="log-decay",
    old=None,
    new=-2.0,
    summary="wrong from log-decay −2, was right throughout",
    curve=tuple(
        CurvePoint(magnitude=magnitude, error_old=4e-3, error_new=error, allowance=2e-2)
        for magnitude, error in _ERRORS.items()
    ),
)


def divergence(**fields):
    typical = Divergence(
        entry=XLA,
        operation="gated_delta_rule",
        backend=Backend.XLA,
        device="cpu",
        dtype="bfloat16",
        pass_=Pass.FORWARD,
        case="strong decay",
        output="out",
        verdict=Verdict.INTRODUCED,
        error_old=4.5e-3,
        error_new=0.12,
        oracle=Oracle.DEFINITION,
        release="1.1",
        previous="1.0",
        allowance=2e-2,
        causes=(CAST,),
    )
    return replace(typical, **fields)


def fix(**fields):
    padded = divergence(
        entry=PALLAS,
        backend=Backend.PALLAS_TPU,
        execution=Execution.INTERPRETER,
        verdict=Verdict.FIXED,
        dtype="float32",
        case="padded batch",
        error_old=4.7e7,
        error_new=1.8e-7,
        causes=(REDEFINED,),
    )
    return replace(padded, **fields)


def masked(**fields):
    hidden = divergence(
        verdict=Verdict.MASKED,
        dtype="float32",
        case="NaN in value",
        output="state",
        error_old=None,
        error_new=None,
        state_old="NaN",
        valid_input=False,
        causes=(),
    )
    return replace(hidden, **fields)


def change(**fields):
    typical = Change(
        family=Family.CAST,
        action=Action.NARROWED,
        rule="cast",
        path=XLA_FILE,
        function="recurrent",
        line=179,
        before="decay.astype(jnp.float32)",
        after="decay.astype(q.dtype)",
        live=True,
        release="1.1",
        effect=CAST.summary,
        rank=0.9,
    )
    return replace(typical, **fields)


def clip(line):
    return change(
        family=Family.CLIP,
        action=Action.ADDED,
        rule="clip",
        line=line,
        before=None,
        after="jnp.clip(decay, -20.0, 20.0)",
        effect="exponent now limited to ±20: decay stops at 2e-9",
        rank=0.7,
        stress=(-20.0, 20.0),
    )


def checked(entry=XLA, **fields):
    typical = Checked(
        entry=entry,
        backend=Backend.XLA,
        device="cpu",
        cases=40,
        release="1.1",
        operation="gated_delta_rule",
        oracle=Oracle.DEFINITION,
    )
    return replace(typical, **fields)


def releases(*versions):
    return tuple(ReleaseInfo(name="acme", version=v, toolchain="jax 0.9.2") for v in versions)


def pair(**fields):
    quiet = Report(
        command="diff",
        package="acme",
        releases=releases("1.0", "1.1"),
        device="cpu",
        sandbox="landlock",
        checked=(
            checked(),
            checked(PALLAS, backend=Backend.PALLAS_TPU, execution=Execution.INTERPRETER),
        ),
    )
    return replace(quiet, **fields)


BUMP = pair(
    coverage=Coverage(changed=7, ran=6),
    divergences=(
        fix(notes=("the Pallas kernel no longer runs",)),
        fix(pass_=Pass.BACKWARD, output="q", error_old=4e7),
        fix(dtype="bfloat16", error_old=310.0, error_new=4e-3),
        divergence(edge=EDGE, cases=("strong decay", "one long chunk")),
        divergence(pass_=Pass.BACKWARD, output="decay", error_new=0.3),
        divergence(entry=WRAPPER),
        masked(),
        divergence(verdict=Verdict.PRESENT, dtype="float16", case="long sum", causes=()),
    ),
    changes=(
        change(),
        *map(clip, range(180, 186)),
        change(
            family=Family.ITERATION_CAP,
            action=Action.REMOVED,
            path=PALLAS_FILE,
            function="invert",
            line=56,
            before="min(steps, 4)",
            after="steps",
            live=False,
            effect="the series is no longer cut at 4 terms",
            rank=0.1,
        ),
    ),
    files=(
        FileChange(path=XLA_FILE, status="modified", release="1.1", diff=DIFF),
        FileChange(path="csrc/scan.cu", status="not-analysed", release="1.1"),
    ),
    hazards=(
        Hazard(entry=XLA, release="1.1", path=XLA_FILE, line=73, operation="exp", case="padded"),
    ),
    skipped=(Skipped(what="acme.kernels.cuda.delta_rule", why="it needs a GPU"),),
)

BLAME = replace(
    BUMP,
    command="blame",
    divergences=(
        divergence(
            edge=EDGE,
            causes=(replace(CAST, proven=True, finding=Finding.CAUSE),),
            cleared=(replace(CAST, line=180, finding=Finding.INNOCENT),),
            patch=DIFF,
        ),
        fix(
            causes=(
                replace(REDEFINED, proven=True, finding=Finding.JOINT),
                replace(
                    REDEFINED, line=20, proven=True, finding=Finding.JOINT, summary="an import"
                ),
                replace(REDEFINED, line=56, finding=Finding.PARTIAL, summary="the cap is gone"),
            )
        ),
    ),
)

_HEALTH = {"o": Health.CLEAN, "x": Health.WRONG, "-": Health.ABSENT, "?": Health.UNKNOWN}


def timeline(entry, healths, errors):
    """Releases are 0.1, 0.2 and so on."""
    return tuple(
        Cell(entry=entry, release=f"0.{n}", health=_HEALTH[letter], error=errors.get(n))
        for n, letter in enumerate(healths, 1)
    )


HISTORY = pair(
    command="history",
    releases=releases(*(f"0.{n}" for n in range(1, 9))),
    timeline=(
        *timeline(PALLAS, "--xxxooo", {3: 0.53, 4: 0.53, 5: 4.7e7}),
        *timeline(XLA, "o?oooxxx", {6: 0.12, 7: 0.12, 8: 0.12}),
    ),
    divergences=(
        divergence(release="0.6", previous="0.5"),
        fix(release="0.6", previous="0.5", remains=False),
        fix(
            verdict=Verdict.INTRODUCED,
            release="0.3",
            previous="0.2",
            error_old=None,
            state_old="absent",
            error_new=0.53,
            remains=False,
        ),
    ),
    changes=(change(release="0.6"), replace(clip(180), release="0.3")),
)

LOCATE = Report(
    command="locate",
    package="acme",
    static=True,
    releases=releases("1.0", "1.1", "1.2"),
    hunks=(
        Hunk(
            path=XLA_FILE,
            line=179,
            function="recurrent",
            release="1.1",
            altered="1.2",
            dropped=None,
        ),
        Hunk(path=PALLAS_FILE, line=56, release="1.0", altered=None, dropped=None, live=False),
        Hunk(path=PALLAS_FILE, release=None, altered=None, dropped=None),
    ),
)

AUDIT = replace(
    BUMP,
    command="audit",
    claims=(
        Claim(text="Fix padded batches.", status=ClaimStatus.CONFIRMED, source="CHANGELOG.md:5"),
        Claim(text="No numerical changes.", status=ClaimStatus.CONTRADICTED, evidence="it moved"),
    ),
)

WATCH = Report(
    command="watch",
    package="",
    watched=(
        Watched(
            package="acme",
            pin="1.0",
            pin_path="requirements.txt",
            pin_line=7,
            new_releases=("1.1",),
            newest_clean="1.0",
            report=BUMP,
        ),
        Watched(package="other", pin="2.0", notices=("2.0 was yanked",)),
    ),
)

ALL = {
    "diff": BUMP,
    "blame": BLAME,
    "history": HISTORY,
    "locate": LOCATE,
    "audit": AUDIT,
    "watch": WATCH,
}
