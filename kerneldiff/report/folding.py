"""Folds a report's many items into the few things that happened."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from os.path import commonprefix
from typing import TypeVar

from kerneldiff.judging.describing import callable_name, figures
from kerneldiff.model import Divergence, Pass, Verdict

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

# An output says more to a reader than a gradient, unless the gradient is this much worse.
_FORWARD_PREFERENCE = 10.0


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """In order of first appearance."""
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


@dataclass(frozen=True)
class Story:
    """One kernel and verdict, with the entry points that repeat it, such as its wrappers."""

    entry: str
    divergences: tuple[Divergence, ...]
    witnesses: tuple[Divergence, ...]  # The worst of each dtype, worst first.

    @property
    def worst(self) -> Divergence:
        return self.witnesses[0]

    @property
    def others(self) -> list[str]:
        return sorted({d.entry for d in self.divergences} - {self.entry})


def stories(divergences: Iterable[Divergence]) -> list[Story]:
    """Regressions first, and among equals the worst."""
    kinds = grouped(
        divergences,
        lambda d: (d.release, d.previous, d.verdict, d.backend, d.operation, d.accepted),
    )
    found = [_story(kernel) for kind in kinds.values() for kernel in _kernels(kind)]
    order = list(Verdict)
    return sorted(
        found,
        key=lambda s: (
            s.worst.accepted is not None,
            order.index(s.worst.verdict),
            not s.worst.valid_input,
            -severity(s.worst),
            s.entry,
        ),
    )


def severity(divergence: Divergence) -> float:
    """How wrong the wrong side is."""
    was_wrong = divergence.verdict in (Verdict.FIXED, Verdict.IMPROVED)
    error = divergence.error_old if was_wrong else divergence.error_new
    state = divergence.state_old if was_wrong else divergence.state_new
    return math.inf if state != "finite" else error or 0.0


def _kernels(divergences: list[Divergence]) -> list[list[Divergence]]:
    """Joins the entries that have a name, a measurement or a proven cause in common."""
    kernels: list[tuple[set[Hashable], list[Divergence]]] = []
    for own in grouped(divergences, lambda d: d.entry).values():
        marks = {mark for divergence in own for mark in _marks(divergence)}
        joined = [kernel for kernel in kernels if kernel[0] & marks]
        kernels = [kernel for kernel in kernels if not kernel[0] & marks]
        members = [d for _, earlier in joined for d in earlier] + own
        kernels.append((marks.union(*(known for known, _ in joined)), members))
    return [members for _, members in kernels]


def _marks(divergence: Divergence) -> Iterable[Hashable]:
    suspect = next(((c.path, c.line) for c in divergence.causes), None)
    measured = bool(divergence.error_old or divergence.error_new)
    if divergence.operation:
        yield callable_name(divergence.entry)
    if divergence.operation or suspect or measured:
        yield divergence.dtype, divergence.pass_, divergence.case, figures(divergence), suspect
    if proven := frozenset((c.path, c.line) for c in divergence.causes if c.proven):
        yield proven


def _story(divergences: list[Divergence]) -> Story:
    by_entry = grouped(divergences, lambda d: d.entry)
    entry = min(by_entry, key=lambda e: (-len(by_entry[e]), -_nearness(by_entry[e]), e))

    def preference(d: Divergence) -> tuple[bool, bool, float, bool]:
        forward = d.pass_ is Pass.FORWARD
        weight = severity(d) * (_FORWARD_PREFERENCE if forward else 1.0)
        return d.entry == entry, d.valid_input, weight, forward

    worst = [max(own, key=preference) for own in grouped(divergences, lambda d: d.dtype).values()]
    return Story(entry, tuple(divergences), tuple(sorted(worst, key=preference, reverse=True)))


def _nearness(divergences: list[Divergence]) -> int:
    """A kernel lies nearer to the edits than its wrappers do."""
    pairs = ([d.entry, c.path.replace("/", ".")] for d in divergences for c in d.causes)
    return max((len(commonprefix(pair)) for pair in pairs), default=0)  # noqa: RUF071
