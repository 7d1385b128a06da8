from dataclasses import replace

from kerneldiff import render
from tests.report.samples import BLAME, BUMP, DIFF, HISTORY, WATCH, divergence, pair


def test_verdicts_stand_open_and_the_rest_is_folded():
    open_part, _, folded = render(BUMP, "markdown").partition("<details>")
    assert "- **INTRODUCED** `delta_rule` · xla · bfloat16 · both passes\n" in open_part
    assert "strong decay, from log-decay −2: **error 4.5e-03 → 1.2e-01**" in open_part
    assert "6 clips added in recurrent" in folded
    assert "it needs a GPU" in folded


def test_could_not_check_is_not_folded_away():
    open_part = render(replace(BUMP, complete=False), "markdown").partition("<details>")[0]
    assert "**COULD NOT CHECK" in open_part
    assert "it needs a GPU" in open_part


def test_a_patch_is_whole():
    assert "".join(f"  {row}\n" for row in DIFF.splitlines()) in render(BLAME, "markdown")


def test_a_history_has_its_grid():
    assert "0.3 to 0.4   5.3e-01       ok\n" in render(HISTORY, "markdown")


def test_a_huge_report_still_fits_a_comment():
    found = tuple(
        divergence(entry=f"acme.k{n}", error_new=n + 1.0, causes=(), notes=("note " * 70,))
        for n in range(90)
    )
    one = replace(WATCH.watched[0], report=pair(divergences=found))
    text = render(replace(WATCH, watched=(one,) * 6), "markdown")
    assert len(text) < 65_536
    assert text.count("`k89`") + text.count(" k89 ") == 6
    assert "more: see the HTML or JSON report" in text
