"""Runs a grid's programs in step, as many at once as go the same way."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable

import numpy as np

from ...protocol import Array
from .builder import Builder
from .errors import Diverged, TooManyPrograms

_MOST_PROGRAMS = 512
_MOST_SPLITS = 12  # Programs that keep parting are quicker run alone than started again.


def run_grid(program: Callable[[], object], builder: Builder) -> None:
    """A batch that cannot go on is undone, and its parts start afresh.

    The batch with the earliest program goes first, so one that waits for an earlier one is served.
    """
    count, most = math.prod(builder.grid_dim), _MOST_PROGRAMS
    waiting = [(0, 0, np.arange(count))] if count else []
    while waiting:
        _, splits, batch = heapq.heappop(waiting)
        size = most if splits < _MOST_SPLITS else 1
        if len(batch) > size:
            heapq.heappush(waiting, (batch[size], splits, batch[size:]))
            batch = batch[:size]
        builder.begin(batch)
        try:
            program()
            continue
        except Diverged as error:
            parts = parted(batch, error.ways)
        except TooManyPrograms as error:
            parts, most = [batch], error.most
        except Exception:
            if len(batch) == 1:
                raise
            parts, most = [batch], 1  # The program at fault will say what is wrong.
        builder.memory.undo()
        for part in parts:
            heapq.heappush(waiting, (part[0], splits + 1, part))


def parted(items: Array, ways: Array) -> list[Array]:
    return [items[ways == way] for way in set(ways.tolist())]
