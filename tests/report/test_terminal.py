import re
from dataclasses import replace

import pytest
from rich.cells import cell_len

from kerneldiff import render
from kerneldiff.model import Coverage, FileChange, Report, Skipped, Verdict, Watched
from tests.report import samples
from tests.report.samples import BLAME, BUMP, HISTORY, XLA, change, divergence, pair


def rows(report, **options):
    """With the spaces that align columns taken out."""
    return [" ".join(row.split()) for row in render(report, **options).splitlines()]


def test_the_first_screen_tells_the_story():
    assert rows(BUMP)[:16] == [
        "acme 1.0 → 1.1 cpu · jax 0.9.2 · Pallas interpreted",
        "1 introduced, 1 masked, 1 fixed. 1 of 7 changed functions did not run.",
        "",
        "INTRODUCED delta_rule xla",
        "bfloat16 strong decay (both passes) error 4.5e-03 → 1.2e-01",
        "wrong from log-decay −2, was right throughout",
        "recurrent.py:179 suspect: decay is cast to the input dtype, was float32",
        "also in mix_tokens",
        "MASKED delta_rule xla",
        "float32 NaN in value (forward; invalid input) NaN → finite",
        "FIXED delta_rule pallas-tpu, interpreted",
        "float32 padded batch (both passes) error 4.7e+07 → 1.8e-07",
        "bfloat16 padded batch (forward) error 3.1e+02 → 4.0e-03",
        "chunked.py:522 suspect: chunked now calls the XLA code",
        "the Pallas kernel no longer runs",
        "",
    ]


def test_kernels_that_fail_differently_keep_their_own_blocks():
    other = divergence(entry="acme.other.scan", error_new=0.9, causes=())
    heads = [row for row in rows(pair(divergences=(divergence(), other))) if "INTRO" in row]
    assert heads == ["INTRODUCED scan xla", "INTRODUCED delta_rule xla"]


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
        ({"error_old": None, "state_old": "refused"}, "error refused → 1.2e-01"),
        ({"measure": "worst row"}, "row error 4.5e-03 → 1.2e-01"),
        ({"verdict": Verdict.CHANGED, "error_old": None}, "differs by 1.2e-01"),
        ({"verdict": Verdict.PRESENT}, "error 1.2e-01"),
    ],
)
def test_figures(fields, figure):
    report = pair(divergences=(divergence(**fields),))
    assert f"bfloat16 strong decay (forward) {figure}" in rows(report)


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


def test_a_new_file_is_one_line():
    edits = tuple(change(path="acme/new.py", function=f"f{n}") for n in range(3))
    new = FileChange(path="acme/new.py", status="added", release="1.1")
    found = rows(pair(static=True, checked=(), changes=edits, files=(new,)))
    assert found[4:] == ["new file with 3 casts new.py"]


def test_a_long_list_keeps_its_weightiest_items_until_asked():
    edits = tuple(change(function=f"f{n}", rank=1 - n / 100) for n in range(30))
    report = pair(changes=edits)
    assert re.findall(r"in f(\d+)", render(report)) == [str(n) for n in range(8)]
    assert "and 22 more: --verbose shows all" in rows(report)
    assert len(re.findall(r"in f\d+", render(report, verbose=True))) == 30


def test_verbose_shows_full_names_and_every_case():
    text = render(BUMP, verbose=True, width=200)
    assert XLA in text
    assert "allowance 2.0e-02; also one long chunk" in text


def test_blame_says_what_each_experiment_showed():
    found = rows(BLAME)
    assert "recurrent.py:179 proven: decay is cast to the input dtype, was float32" in found
    assert "innocent: recurrent (line 180)" in found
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
        "0.2 absent not run",
        "0.3 to 0.4 5.3e-01 ok",
        "0.5 4.7e+07 ok",
        "0.6 to 0.8 ok 1.2e-01",
    ]
    assert found[found.index("Clean releases") + 1 :] == [
        "delta_rule · pallas-tpu",
        "0.6 to 0.8",
        "delta_rule · xla",
        "0.1, 0.3 to 0.5",
        "not run: 0.2",
        "",
        "Still wrong in 0.8",
        "INTRODUCED delta_rule xla since 0.6",
        "bfloat16 strong decay (forward) error 4.5e-03 → 1.2e-01",
    ]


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
