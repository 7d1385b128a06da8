import re
from dataclasses import replace

import pytest
from rich.cells import cell_len

from kerneldiff import render
from kerneldiff.model import (
    Action,
    Backend,
    Coverage,
    Family,
    FileChange,
    Report,
    Skipped,
    Verdict,
    Watched,
)
from tests.report import samples
from tests.report.samples import BLAME, BUMP, HISTORY, XLA, change, divergence, pair


def rows(report, **options):
    """With the spaces that align columns taken out."""
    return [" ".join(row.split()) for row in render(report, **options).splitlines()]


def heads(*divergences):
    found = rows(pair(divergences=divergences))
    return [row for row in found if row.partition(" ")[0].isupper()]


def test_the_first_screen_tells_the_story():
    assert rows(BUMP)[:14] == [
        "acme 1.0 → 1.1 cpu · jax 0.9.2 · Pallas interpreted",
        "1 introduced, 1 masked, 1 fixed. 1 of 7 changed functions did not run.",
        "",
        "INTRODUCED delta_rule xla · bfloat16 · both passes",
        "strong decay, from log-decay −2 error 4.5e-03 → 1.2e-01",
        "recurrent.py:179 suspect: decay is cast to the input dtype, was float32",
        "also in mix_tokens",
        "MASKED delta_rule xla · float32 · forward",
        "NaN in value (state hides the NaN) NaN → finite",
        "FIXED delta_rule pallas-tpu · float32, bfloat16 · both passes",
        "padded batch (float32) error 4.7e+07 → 1.8e-07",
        "chunked.py:522 suspect: chunked now calls the XLA code",
        "the Pallas kernel no longer runs",
        "the edit to its iteration cap is dead code",
    ]


def test_a_back_end_that_needs_an_option_to_fail_says_so():
    plain = divergence(entry=samples.PALLAS, backend=Backend.PALLAS_TPU)
    varied = divergence(case="strong decay, chunked=False")
    assert "on xla, with chunked=False" in rows(pair(divergences=(plain, varied)))


def test_kernels_that_fail_differently_keep_their_own_blocks():
    other = divergence(entry="acme.other.scan", error_new=0.9, causes=())
    assert [head.split()[1] for head in heads(divergence(), other)] == ["scan", "delta_rule"]


def test_one_cause_is_one_block_and_two_causes_are_two():
    on_pallas = divergence(entry=samples.PALLAS, backend=Backend.PALLAS_TPU, error_new=0.1)
    clipped = divergence(dtype="float32", case="big", causes=(replace(samples.CAST, line=180),))
    assert heads(divergence(), on_pallas, clipped) == [
        "INTRODUCED delta_rule xla, pallas-tpu · bfloat16 · forward",
        "INTRODUCED delta_rule xla · float32 · forward",
    ]


def test_a_nan_in_one_dtype_does_not_hide_a_wrong_number_in_another():
    nan = divergence(dtype="float32", case="masks", error_new=None, state_new="NaN")
    wrong = (divergence(case="peaks"), divergence(dtype="float16", case="range", error_new=0.1))
    found = rows(pair(divergences=(*wrong, nan)))
    assert [row.split(" error")[0] for row in found if "error" in row] == [
        "masks (float32)",
        "peaks (bfloat16)",
    ]


def test_what_a_fix_only_improved_is_said_in_its_block():
    rest = samples.fix(verdict=Verdict.IMPROVED, dtype="bfloat16", error_new=0.05)
    found = rows(pair(divergences=(rest, samples.fix())))
    assert found[1] == "1 fixed."
    assert "only improved: bfloat16 out error 4.7e+07 → 5.0e-02" in found


def test_every_proven_cause_of_a_block_is_shown():
    first, second = (replace(samples.CAST, line=line, proven=True) for line in (1, 2))
    found = (divergence(causes=(first,)), divergence(dtype="float16", causes=(second,)))
    assert sorted(re.findall(r":(\d)  proven", render(pair(divergences=found)))) == ["1", "2"]


def test_notes_follow_the_verdicts_and_use_short_names():
    found = rows(replace(BUMP, notes=(f"{XLA} and {samples.PALLAS} are one.",)))
    assert found[2] == ""
    assert "delta_rule (xla) and delta_rule (pallas-tpu) are one." in found


def test_namesakes_are_told_apart():
    unknown = {"operation": None, "causes": ()}
    found = (
        divergence(entry="acme.llama.Norm.forward", error_new=0.9, **unknown),
        divergence(entry="acme.gemma.Norm.forward", **unknown),
    )
    text = render(pair(divergences=found))
    assert "Norm.forward (llama)" in text
    assert "Norm.forward (gemma)" in text


@pytest.mark.parametrize(
    ("fields", "figure"),
    [
        ({"error_new": None, "state_new": "NaN"}, "error 4.5e-03 → NaN"),
        ({"error_old": None, "state_old": "refused"}, "refused → error 1.2e-01"),
        ({"measure": "worst row"}, "row error 4.5e-03 → 1.2e-01"),
        ({"verdict": Verdict.CHANGED, "error_old": None}, "differs by 1.2e-01"),
        ({"verdict": Verdict.PRESENT}, "error 1.2e-01"),
    ],
)
def test_figures(fields, figure):
    report = pair(divergences=(divergence(**fields),))
    assert f"strong decay {figure}" in rows(report)


GPU_ONLY = (Skipped(what="acme.scan", why="it needs a GPU"),)


@pytest.mark.parametrize(
    ("report", "answer"),
    [
        (pair(), "No change in the results in 80 cases of 2 entry points."),
        (pair(command="check"), "Nothing wrong in 80 cases of 2 entry points."),
        (pair(coverage=Coverage(changed=9, ran=2)), "7 of 9 changed functions did not run."),
        (pair(checked=(), skipped=GPU_ONLY), "No kernel ran, so the results are unknown."),
        (pair(checked=(), skipped=GPU_ONLY, complete=False), "COULD NOT CHECK."),
        (replace(BUMP, complete=False), "COULD NOT CHECK everything. So far: 1 introduced"),
        (pair(checked=(), static=True), "No sensitive edits."),
        (pair(checked=(), static=True, skipped=GPU_ONLY), "1 item not analysed."),
        (samples.LOCATE, "2 of 3 hunks had shipped by 1.1; 1 hunk altered later"),
        (samples.WATCH, "1 new release in 2 packages. Found: introduced, masked."),
        (
            Report(command="watch", package="a", watched=(Watched(package="a", unchecked=("2",)),)),
            "COULD NOT CHECK a.",
        ),
    ],
)
def test_the_answer_never_claims_more_than_was_checked(report, answer):
    assert answer in rows(report)[1]


def test_why_it_could_not_check_comes_first():
    found = rows(replace(BUMP, complete=False, skipped=GPU_ONLY))
    assert found[3:6] == ["Not checked 1 item", "acme.scan", "it needs a GPU"]


def test_like_edits_are_grouped_and_dead_code_is_marked():
    found = rows(BUMP)
    assert "6 clips added in recurrent recurrent.py:180" in found
    assert "iteration cap removed in invert dead code chunked.py:56" in found


def test_copies_of_an_edit_are_one_item():
    edits = tuple(change(path=f"acme/m{n}.py", function=f"M{n}.forward") for n in range(3))
    report = pair(static=True, checked=(), changes=edits)
    assert rows(report)[4] == "cast narrowed in M0.forward and 2 copies m0.py:179"
    verbose = render(report, verbose=True)
    assert re.findall(r"m(\d).py:179  decay is cast", verbose) == ["0", "1", "2"]
    assert verbose.count("decay is cast") == 3


def test_verbose_cuts_a_file_that_was_not_analysed():
    file = FileChange(path="a.cu", status="not-analysed", release="1.1", diff="+x\n" * 500)
    assert "… and 460 more lines, in the HTML report" in rows(pair(files=(file,)), verbose=True)


def test_an_edit_to_a_function_that_moved_to_a_new_file_is_shown():
    edits = (change(path="acme/new.py", function="f"),)
    new = FileChange(path="acme/new.py", status="added", release="1.1")
    found = rows(pair(static=True, checked=(), changes=edits, files=(new,)))
    assert found[4] == "cast narrowed in f new.py:179"
    assert found[-1] == "1 new acme/new.py"


def test_a_new_skip_is_not_called_a_tolerance():
    skip = change(family=Family.TOLERANCE, rule="skipped-test", action=Action.ADDED)
    assert rows(pair(static=True, checked=(), changes=(skip,)))[4].startswith("test skip added")


def test_a_step_that_only_changed_places_is_shown_once():
    moved = change(before="h = h + k", after="h = h + k")
    assert render(pair(static=True, checked=(), changes=(moved,))).count("h = h + k") == 1


def test_a_long_list_keeps_its_weightiest_items_until_asked():
    edits = tuple(change(function=f"f{n}", rank=1 - n / 100) for n in range(30))
    report = pair(changes=edits)
    assert re.findall(r"in f(\d+)", render(report)) == [str(n) for n in range(6)]
    assert "and 24 more: --verbose shows all" in rows(report)
    assert len(re.findall(r"in f\d+", render(report, verbose=True))) == 30


def test_verbose_shows_full_names_and_every_case():
    text = render(BUMP, verbose=True, width=200)
    assert XLA in text
    assert "allowance 2.0e-02; also one long chunk" in text


def test_blame_says_what_each_experiment_showed():
    found = rows(BLAME)
    assert "recurrent.py:179 proven: decay is cast to the input dtype, was float32" in found
    assert "innocent: recurrent.py:180" in found
    assert "chunked.py:20 proven jointly: an import" in found
    assert "chunked.py:56 part of it: the cap is gone" in found
    assert "+ decay = decay.astype(q.dtype)" in found


def test_history_has_a_grid_and_ends_with_what_to_install():
    found = rows(HISTORY)
    assert found[4:12] == [
        "[1] delta_rule · pallas-tpu",
        "[2] delta_rule · xla",
        "[1] [2]",
        "0.1 absent ok",
        "0.2 absent unknown",
        "0.3 to 0.4 5.3e-01 ok",
        "0.5 4.7e+07 ok",
        "0.6 to 0.8 ok 1.2e-01",
    ]
    assert found[found.index("Clean releases") + 1 :] == [
        "delta_rule · pallas-tpu",
        "0.6 to 0.8",
        "delta_rule · xla",
        "0.1, 0.3 to 0.5",
        "not run or not judged: 0.2",
        "",
        "Still wrong in 0.8",
        "INTRODUCED delta_rule xla · bfloat16 · forward since 0.6",
        "strong decay error 4.5e-03 → 1.2e-01",
    ]


def test_what_is_still_wrong_never_quotes_a_case_that_was_fixed():
    cases = ("padded batch", "large state")
    old = samples.fix(verdict=Verdict.PRESENT, release="0.1", error_new=4.7e7, cases=cases)
    report = replace(HISTORY, divergences=(old, samples.fix(release="0.6")))
    assert "large state wrong" in rows(report)


def test_audit_is_a_changelog():
    titles = ["Fixed", "Regressed", "Masked", "Upstream's claims 1 contradicted, 1 confirmed"]
    assert [row for row in rows(samples.AUDIT) if row in titles] == titles


MANY_KERNELS = replace(
    HISTORY,
    timeline=tuple(
        cell
        for n in range(40)
        for cell in samples.timeline(
            f"acme.{'long_' * 20}{n}", f"{n:08b}".replace("0", "o").replace("1", "x"), {}
        )
    ),
)


@pytest.mark.parametrize("width", [40, 80])
@pytest.mark.parametrize("report", [*samples.ALL.values(), MANY_KERNELS])
def test_every_row_fits(report, width):
    assert max(map(cell_len, render(report, width=width).splitlines())) <= width


def test_colour_adds_nothing_but_colour():
    coloured = render(BUMP, colour=True)
    assert "\x1b[1;31mINTRODUCED" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == render(BUMP)
