"""Which changed code can affect numbers, and which is for other machines."""

import re
from collections.abc import Mapping

from kerneldiff.discovery import EntryFinder, counterpart
from kerneldiff.static import ChangedStatement, Definition

_CALLS_UP, _MOST_BELOW = 3, 100
_ELSEWHERE = re.compile(
    r"(^|[/_])(ascend|npu|xpu|hpu|mlu|musa|neuron|rocm|third_?party|_?vendor(ed)?)([/_.]|$)"
)


def is_peripheral(path: str) -> bool:
    """Vendored code, or a back end for hardware that kerneldiff never runs on."""
    return _ELSEWHERE.search(path.lower()) is not None


def can_affect_numbers(
    statement: ChangedStatement, old: EntryFinder, new: EntryFinder, moved: Mapping[str, str]
) -> bool:
    """Unless all that use it are and were far from arithmetic on arrays, as a command line is."""
    if statement.kind in ("data", "native") or not statement.users:
        return True
    if any(_is_near_arrays(user, new) for user in statement.users):
        return True
    before = (counterpart(user, old.code, moved) for user in statement.users)
    return any(old.computes(user) for user in before if user)


def _is_near_arrays(start: Definition, finder: EntryFinder) -> bool:
    if finder.computes(start):
        return True
    below = finder.code.nearest(start, _MOST_BELOW)
    if len(below) == _MOST_BELOW or any(map(finder.computes, below)):
        return True
    if start.kind == "method":  # It may set up what the other methods compute with.
        owners = (one for one in finder.code.callers(start) if one.kind == "class")
        if any(finder.computes(part) for one in owners for part in finder.code.callees(one)):
            return True
    level = {start}
    for _ in range(_CALLS_UP):
        level = {caller for one in level for caller in finder.code.callers(one)}
        if any(map(finder.computes, level)):
            return True
    return False
