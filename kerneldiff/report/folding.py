"""Folds a report's many items into the few things that happened."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from os.path import commonprefix
from typing import TypeVar

from kerneldiff.judging import callable_name, figures
from kerneldiff.model import Divergence, Pass, Regime, Verdict

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

# One edit often fixes most outputs and only improves the rest: that is one thing happening.
_TOLD_WITH = {Verdict.IMPROVED: Verdict.FIXED, Verdict.WORSENED: Verdict.INTRODUCED}
_ORDER = list(Verdict)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """In order of first appearance."""
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


@dataclass(frozen=True)
class Story:
    """One verdict and its cause, over the dtypes, passes, back ends and wrappers that show it."""

    divergences: tuple[Divergence, ...]  # The most telling first.
    witnesses: tuple[Divergence, ...]  # Those that a reader needs to see.

    @property
    def worst(self) -> Divergence:
        return self.divergences[0]

    @property
    def entry(self) -> str:
        return self.worst.entry

    @property
    def regime(self) -> Regime | None:
        """Of its mildest witness. A report from before regimes has none."""
        return min(self.divergences, key=_mildness).regime

    @property
    def remains(self) -> bool:
        return any(d.remains for d in self.divergences)


def stories(divergences: Iterable[Divergence]) -> list[Story]:
    """Ordinary findings first, then regressions, and among equals the widest."""
    kinds = grouped(
        divergences,
        lambda d: (
            (d.release, d.previous, d.accepted, d.valid_input),
            _TOLD_WITH.get(d.verdict, d.verdict),
        ),
    )
    found = [_story(related) for kind in kinds.values() for related in _related(kind)]
    return sorted(
        found,
        key=lambda s: (
            s.worst.accepted is not None,
            min(map(_mildness, s.divergences)),
            _ORDER.index(s.worst.verdict),
            not s.worst.valid_input,
            -len(s.divergences),
            -severity(s.worst),
            s.entry,
        ),
    )


def _mildness(divergence: Divergence) -> int:
    return list(Regime).index(divergence.regime or Regime.ORDINARY)


def severity(divergence: Divergence) -> float:
    """How wrong the wrong side is."""
    was_wrong = divergence.verdict in (Verdict.FIXED, Verdict.IMPROVED)
    error = divergence.error_old if was_wrong else divergence.error_new
    state = divergence.state_old if was_wrong else divergence.state_new
    return math.inf if state != "finite" else error or 0.0


def _related(divergences: list[Divergence]) -> list[list[Divergence]]:
    """Joins those that have any mark in common."""
    groups: list[tuple[set[Hashable], list[Divergence]]] = []
    for divergence in divergences:
        marks = set(_marks(divergence))
        joined = [group for group in groups if group[0] & marks]
        groups = [group for group in groups if not group[0] & marks]
        members = [d for _, earlier in joined for d in earlier] + [divergence]
        groups.append((marks.union(*(known for known, _ in joined)), members))
    return [members for _, members in groups]


def _proven(divergence: Divergence) -> frozenset[tuple[str, int]]:
    return frozenset((cause.path, cause.line) for cause in divergence.causes if cause.proven)


def _marks(d: Divergence) -> Iterable[Hashable]:
    yield d.entry, d.case
    if d.causes:
        yield _proven(d) or frozenset({(d.causes[0].path, d.causes[0].line)})
        return
    yield (d.backend, d.operation, callable_name(d.entry)) if d.operation else d.entry
    if d.operation or d.error_old or d.error_new:  # A wrapper repeats its kernel's figures.
        yield d.backend, d.operation, d.dtype, d.pass_, d.case, figures(d)


def _story(divergences: list[Divergence]) -> Story:
    by_name = grouped(divergences, lambda d: callable_name(d.entry))
    kernel = min(by_name, key=lambda name: (-len(by_name[name]), -_nearness(by_name[name]), name))
    ordered = sorted(
        divergences,
        key=lambda d: (
            _ORDER.index(d.verdict),
            callable_name(d.entry) != kernel,
            not _proven(d),
            _mildness(d),
            d.pass_ is Pass.BACKWARD,  # An output says more to a reader than a gradient,
            d.case.count(",") if d.causes else 0,  # and a plain call more than one with options.
            -severity(d),
            d.edge is None,
            d.dtype != "float32",
        ),
    )
    return Story(tuple(ordered), _witnesses(ordered))


def _witnesses(ordered: list[Divergence]) -> tuple[Divergence, ...]:
    """One for each proven cause. Short of proof, another symptom or case may be another fault."""
    first = ordered[0]
    if _proven(first) or first.verdict is Verdict.GAINED:
        return _first_of_each([first, *filter(_proven, ordered)], _proven)
    worst = _first_of_each((d for d in ordered if d.verdict is first.verdict), lambda d: d.dtype)
    if first.causes:
        alike = (d for d in worst if d.pass_ is first.pass_)
        return _first_of_each(alike, lambda d: math.isinf(severity(d)))
    return _first_of_each(worst, lambda d: re.sub(r",.*| \(.*", "", d.case))


def _first_of_each(items: Iterable[T], key: Callable[[T], Hashable]) -> tuple[T, ...]:
    return tuple(group[0] for group in grouped(items, key).values())


def _nearness(divergences: list[Divergence]) -> int:
    """A kernel lies nearer to the edits than its wrappers do."""
    pairs = ([d.entry, c.path.replace("/", ".")] for d in divergences for c in d.causes)
    return max((len(commonprefix(pair)) for pair in pairs), default=0)  # noqa: RUF071
