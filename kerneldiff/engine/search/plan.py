"""How much to try: which cases and dtypes each variation gets. Counts, so that runs repeat."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from kerneldiff.discovery import Sample
from kerneldiff.engine.search.sizes import indivisible, lengthened, shapes
from kerneldiff.engine.search.variations import (
    LOSS_SCALE,
    USUAL,
    Sort,
    Variation,
    habits,
    is_suspect,
    mixed_precision,
    variations,
)
from kerneldiff.engine.selection.hints import Hints
from kerneldiff.model import Origin
from kerneldiff.operations import CASES, IGNORED_LABELS, SAME_SIGN, Case, cases_from_diff
from kerneldiff.worker.protocol import Outcome

_LONG = 200  # Lines that one call runs: a measure of its cost that repeats, unlike its time.
Cases = dict[str, list[Case]]  # By dtype, the sample's widest first.


class Effort(IntEnum):
    PEEK = 0  # A further call of a long kernel in a crowd: only its ordinary input.
    GLANCE = 1  # One program: an unchanged wrapper of a kernel that is checked.
    BRIEF = 2  # The first look at a long kernel in a crowd: a few cases, and its changed lines.
    LIGHT = 3  # A first look, or a reference.
    FRUGAL = 4  # A second look, or any where each run is slow, as in Triton's interpreter.
    FULL = 5


def effort_for(wanted: Effort, hints: Hints, is_eager: bool, usual: Outcome, found: bool) -> Effort:
    """What a sample is worth, given what its `usual` call cost, and whether that `found` enough."""
    # Triton's interpreter, and JAX where it cannot compile the whole, are many times slower.
    slow = (usual.backend, usual.device) == ("triton", "cpu") or not (is_eager or usual.program)
    # On a GPU, each option and size is another compilation.
    if (slow or usual.backend == "triton") and hints.crowded and is_long(usual):
        if wanted > Effort.LIGHT:
            return Effort.LIGHT
        return Effort.BRIEF if wanted > Effort.GLANCE else Effort.PEEK
    # The same fault would show again under every option.
    return min(wanted, Effort.FRUGAL) if slow or found else wanted


def is_long(*outcomes: Outcome) -> bool:
    parts = (part for one in outcomes for part in (one.lines, one.guarded_lines))
    return sum(len(lines) for part in parts for lines in part.values()) > _LONG


def is_hurried(effort: Effort, hints: Hints) -> bool:
    """Whether real calls are enough, with no guessed one beside them."""
    return hints.crowded and effort <= Effort.LIGHT


@dataclass(frozen=True)
class Work:
    """The most that one sample gets."""

    cases: int | None = None  # Of the key ones, in its own dtype only.
    variations: int = 0
    conditions: int = 0  # Calls to find a way to a changed line.
    branches: int = 1  # Runs to learn which branches the values took.
    draws: int = 0
    forms: int = 0  # Further combinations of options and sizes among the draws.
    edges: int = 0


WORK = {
    Effort.PEEK: Work(cases=0),
    Effort.GLANCE: Work(),
    Effort.BRIEF: Work(cases=4, conditions=8),
    Effort.LIGHT: Work(variations=4, conditions=12, branches=2),
    Effort.FRUGAL: Work(variations=22, conditions=20, branches=4, draws=24, forms=3, edges=1),
    Effort.FULL: Work(variations=36, conditions=24, branches=6, draws=64, forms=4, edges=3),
}


@dataclass(frozen=True)
class SearchStep:
    variation: Variation
    cases: Cases
    on_new_path: Cases  # In their place, if it is the first to reach some changed line.
    gradients: bool = True


# A custom gradient has a forward pass of its own, and inference often takes another kernel.
_INFERENCE = Variation("without gradients", Sort.SHAPE)
_BACKWARD = re.compile("bwd|backward|vjp|grad")


def _is_free(variation: Variation) -> bool:
    """Whether it changes only how many tokens and rows there are."""
    return not variation.parameters and set(variation.sizes) <= set("BQST")


class SearchPlan:
    def __init__(
        self, sample: Sample, confirmed: bool, hints: Hints, effort: Effort, public: bool, seed: int
    ) -> None:
        self.sample, self._confirmed, self._hints, self.effort = sample, confirmed, hints, effort
        own = sample.operation.cases if sample.operation and confirmed else (IGNORED_LABELS,)
        self.cases = [*own, *cases_from_diff(hints.magnitudes), *CASES]
        key = [case for case in self.cases if case.key or case.name in hints.focus]
        if (most := WORK[effort].cases) is not None:
            key = sorted(key, key=lambda case: not case.overflows)[:most]
        self._key = key
        self.is_eager = sample.signature.target.framework != "jax"
        tiles = [n for n in hints.tiles if self.is_eager or n > 2 * sample.block]
        self.variations = [
            *variations(sample, hints.words),
            *habits(sample, public, hints.words),
            *(mixed_precision(sample) if hints.recast else ()),
            *([LOSS_SCALE] if hints.scrubbed and sample.dtype == "float32" else ()),
            *indivisible(sample, hints.divisors),
            *shapes(sample, tiles, seed),
        ]
        self.is_users = sample.origin is Origin.WORKLOAD
        if self.is_users:  # Other options, dtypes and widths are not what the user runs.
            self.variations = [v for v in self.variations if v.sizes and _is_free(v)]
        half = {Effort.FRUGAL: key, Effort.FULL: self.cases}.get(effort, [])
        usual = self._by_dtype(self.cases if effort >= Effort.FRUGAL else key, half, usual=True)
        if effort < Effort.LIGHT:
            usual = self._by_dtype(key, None)
        self.usual = SearchStep(USUAL, usual, usual)
        self._thorough = {
            Effort.FRUGAL: self._by_dtype(key, key if hints.recast else []),
            Effort.FULL: self._by_dtype(self.cases, key),
        }.get(effort, self._by_dtype(key, None))
        self._brief = self._by_dtype(key if effort is Effort.FULL else [], None)

    def is_suspect(self, variation: Variation) -> bool:
        return is_suspect(variation, self._hints.words)

    def can_be_spared(self, variation: Variation) -> bool:
        """Once a long JAX call shows a regression, it is compiled only for each single option."""
        is_remote = variation.count > 1 or variation.sort >= Sort.BLOCKS
        return is_remote and not self.is_eager and variation is not _INFERENCE

    def aimed(self, variation: Variation) -> SearchStep:
        return SearchStep(variation, self._thorough, self._thorough)

    def steps(
        self, defaults: Sequence[Variation], answered: Callable[[], bool]
    ) -> Iterator[SearchStep]:
        """After the usual call: the most suspect variations first."""
        yield from map(self.aimed, defaults)
        if self.effort < Effort.LIGHT:
            return
        yield SearchStep(_INFERENCE, self._brief, self._thorough, gradients=False)
        suspects = [one for one in self.variations if self.is_suspect(one)]
        sized = [one for one in self.variations if one.sort is Sort.SHAPE and one not in suspects]
        options = [one for one in suspects if one.sort < Sort.BLOCKS and one.count == 1]
        ragged = self._with_remainders(options)
        rest = [one for one in self.variations if one not in suspects]
        rest.sort(key=lambda one: one.sort < Sort.BLOCKS)
        most = WORK[self.effort].variations
        found = [*suspects[: most // 2], *ragged, *suspects[most // 2 :], *rest]
        if self.effort is Effort.LIGHT:
            found = [*suspects[:2], *sized]
        for one in sorted(found[:most], key=self.can_be_spared):
            # Once something has been found, one more shape is not worth its compilation.
            if self.is_eager or one not in sized[1:] or not answered():
                yield self._varied(one)
        if self._hints.recast and not self._confirmed and self.effort >= Effort.FRUGAL:
            # A narrow accumulator shows only over many terms, and any axis may be the one summed.
            plain = self._by_dtype([], [SAME_SIGN])
            yield from (
                SearchStep(one, plain, plain, gradients=False) for one in lengthened(self.sample)
            )

    def after(self, openers: Sequence[Variation]) -> Iterator[SearchStep]:
        """For the options that were the first to reach a changed line."""
        if self.effort >= Effort.LIGHT:
            yield from map(self._varied, self._with_remainders(openers))

    def _with_remainders(self, options: Sequence[Variation]) -> list[Variation]:
        """Many faults need an option and a size that fills no tile."""
        sized = [one for one in self.variations if one.sort is Sort.SHAPE and one.sizes]
        return [option.then(shape) for option in options[:3] for shape in sized[:1]]

    def _varied(self, variation: Variation) -> SearchStep:
        hints, key, thorough = self._hints, self._key, self._thorough
        if variation.dtype:
            return SearchStep(variation, {variation.dtype: []}, {variation.dtype: key})
        suspect = variation.sort < Sort.BLOCKS and self.is_suspect(variation)
        # PyTorch compiles nothing, so another dtype costs little there.
        worthwhile = self.is_eager or hints.recast or not hints.changed
        if (
            variation.sort is Sort.MODE
            and self.effort is Effort.FULL
            and worthwhile
            and not suspect
        ):
            return SearchStep(variation, self._by_dtype(key, key), thorough)
        # Gradients double the cost of compiling for each new shape.
        backward = not hints.changed or any(_BACKWARD.search(name) for _, name in hints.changed)
        backward |= any(map(_BACKWARD.search, hints.focus))
        gradients = self.is_eager or backward or variation.sort is not Sort.SHAPE
        telling = variation.after or ("C" in variation.sizes and self.effort > Effort.LIGHT)
        usually = self._by_dtype(key, None) if telling else self._brief
        return SearchStep(variation, thorough if suspect else usually, thorough, gradients)

    def _by_dtype(self, widest: list[Case], half: list[Case] | None, usual: bool = False) -> Cases:
        chosen = {self.sample.dtype: widest}
        if half is None or self.is_users:
            return chosen
        chosen.setdefault("bfloat16", half)
        if self.is_eager or usual:
            own = [case for case in self.cases if case.dtypes == ("float16",)]
            shared = half if self.is_eager and self.effort is Effort.FULL else []
            chosen.setdefault("float16", own + shared)
        return chosen
