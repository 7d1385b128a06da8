"""How much one sample gets."""

import pytest

from kerneldiff.engine.search.plan import Effort, effort_for
from kerneldiff.engine.selection.hints import Hints
from kerneldiff.worker.protocol import Outcome

EAGER = Outcome("ok", backend="torch")
SHORT = Outcome("ok", backend="triton", lines={"k.py": tuple(range(20))})
LONG = Outcome("ok", backend="triton", lines={"k.py": tuple(range(900))})
ON_GPU = Outcome("ok", backend="triton", device="gpu", guarded_lines=LONG.lines)


@pytest.mark.parametrize(
    ("wanted", "usual", "crowded", "found", "given"),
    [
        (Effort.FULL, EAGER, True, False, Effort.FULL),
        (Effort.FULL, EAGER, False, True, Effort.FRUGAL),
        (Effort.FULL, SHORT, True, False, Effort.FRUGAL),
        (Effort.FULL, LONG, False, False, Effort.FRUGAL),
        (Effort.FULL, LONG, True, False, Effort.LIGHT),
        (Effort.LIGHT, LONG, True, False, Effort.BRIEF),
        (Effort.GLANCE, LONG, True, False, Effort.PEEK),
        (Effort.LIGHT, ON_GPU, True, False, Effort.BRIEF),
        (Effort.FULL, ON_GPU, False, False, Effort.FULL),
    ],
)
def test_effort_follows_cost(wanted, usual, crowded, found, given):
    assert effort_for(wanted, Hints(crowded=crowded), True, usual, found) is given
