from dataclasses import replace

import pytest

from kerneldiff import InputError, exit_code
from kerneldiff.model import Verdict
from tests.report.samples import AUDIT, BUMP, WATCH, change, divergence, pair


def holding(verdict, command="diff", **fields):
    return pair(command=command, divergences=(divergence(verdict=Verdict(verdict), **fields),))


def watching(report, **fields):
    return replace(WATCH, watched=(replace(WATCH.watched[0], report=report),), **fields)


@pytest.mark.parametrize(
    ("report", "fail_on", "code"),
    [
        (pair(), (), 0),
        *[(holding(v), (), 1) for v in ("introduced", "worsened", "masked", "lost", "changed")],
        *[(holding(v), (), 0) for v in ("fixed", "improved", "gained", "present")],
        (holding("changed", valid_input=False), (), 0),
        (holding("changed", valid_input=False), "changed", 1),
        (holding("masked", valid_input=False), (), 1),
        (holding("present", "check"), (), 1),
        (holding("introduced", "history", remains=False), (), 0),
        (holding("introduced", accepted="known"), "introduced", 0),
        (holding("introduced"), "never", 0),
        (holding("introduced"), "fixed", 0),
        (holding("introduced"), "default,hazard", 1),
        (holding("introduced"), ["introduced", "never"], 0),
        (holding("fixed"), "Masked, FIXED", 1),
        (pair(changes=(change(),)), (), 0),
        (pair(changes=(change(),)), "cast", 1),
        (pair(changes=(change(),)), "clip", 0),
        (pair(hazards=BUMP.hazards), (), 0),
        (pair(hazards=BUMP.hazards), "hazard", 1),
        (pair(skipped=BUMP.skipped), "skipped", 1),
        (replace(AUDIT, divergences=()), (), 1),
        (replace(AUDIT, divergences=(), claims=AUDIT.claims[:1]), (), 0),
        (pair(complete=False), (), 3),
        (pair(complete=False), "never", 3),
        (replace(BUMP, complete=False), (), 1),
        (WATCH, (), 1),
        (watching(pair(complete=False)), (), 3),
        (watching(BUMP, fail_on=("never",)), (), 0),
        (watching(replace(BUMP, fail_on=("hazard",)), fail_on=("never",)), (), 1),
        (watching(replace(BUMP, fail_on=("hazard",))), "never", 0),
    ],
)
def test_exit_code(report, fail_on, code):
    assert exit_code(report, fail_on) == code


@pytest.mark.parametrize(("name", "hint"), [("introdused", "mean introduced"), ("", "use intro")])
def test_an_unknown_name_is_refused(name, hint):
    with pytest.raises(InputError, match=hint):
        exit_code(pair(), name)
