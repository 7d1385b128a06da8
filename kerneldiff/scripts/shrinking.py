"""Makes a witness smaller and plainer, for as long as the same judge gives the same verdict."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np

from kerneldiff.discovery import Sample
from kerneldiff.engine import Configuration, Measurement, Measurer
from kerneldiff.model import Origin, Pass, Verdict
from kerneldiff.operations import INTEGERS, ORDINARY, Case, Draft, Kind
from kerneldiff.scripts.evidence import evidence_of
from kerneldiff.scripts.literals import pattern_of
from kerneldiff.worker.protocol import Array

_MOST_SHAPES = 32  # Each costs a compilation in both releases.
_MOST_STRETCHES = 6
_MOST_VALUES = 24
_FEW = 12  # An array of so many numbers is short enough.
_CLEAR_EXCESS = 20


def ladder(length: int) -> list[int]:
    """Shorter lengths to try, in order. One that is off a power of two may have to stay so."""
    powers = [2**n for n in range(length.bit_length())]
    beside = [n + 1 for n in powers] if length & (length - 1) else []
    return sorted({n for n in (*powers, *beside) if n < length})


def shows_the_same(original: Measurement, other: Measurement) -> bool:
    """The same verdict and symptoms, and not by a hair."""

    def symptoms(one: Measurement) -> object:
        judgement = one.judgement
        return (
            judgement.verdict,
            judgement.valid,
            judgement.old and judgement.old.state,
            judgement.new.state,
        )

    clear = other.worse.excess >= min(original.worse.excess / 2, _CLEAR_EXCESS)
    clear &= original.worse.vacuous or not other.worse.vacuous
    return symptoms(original) == symptoms(other) and clear and evidence_of(other) is not None


def shrink(witness: Measurement, deadline: float) -> Measurement:
    shrinker = _Shrinker(witness, deadline)
    shrinker.shorten_axes()
    if not shrinker.probed:
        shrinker.simplify_values()
    return shrinker.best


class _Shrinker:
    def __init__(self, witness: Measurement, deadline: float) -> None:
        self._deadline = deadline
        if witness.judgement.verdict is Verdict.PRESENT:
            witness = replace(witness, old=None, judgement=replace(witness.judgement, old=None))
        # A probe's script takes its values from the probe, so they can only be cut short.
        self.probed = witness.configuration.sample.origin is Origin.PROBE
        self._original = self.best = witness
        self._first_case = witness.case
        bounds = [run.bound for run in (witness.old, witness.new) if run]
        if witness.key[0] is Pass.FORWARD:
            bounds = [replace(bound, gradients=False) for bound in bounds]
        self._configuration, self._case = (
            replace(witness.configuration, kernels=tuple(bounds)),
            witness.case,
        )
        # With no good release as a control, ordinary input has to vouch for each new shape.
        alone = not (witness.old and witness.old.ran)
        self._needs_control = alone and not self.probed and self._is_sound(self._configuration)

    def shorten_axes(self) -> None:
        tries = 0
        for axis in _free_axes(self._configuration.sample):
            for length in ladder(self._configuration.sample.length(axis)):
                tries += 1
                if tries > _MOST_SHAPES or self._shorten(axis, length):
                    break

    def _shorten(self, axis: str, length: int) -> bool:
        """With the case drawn anew, or else with a stretch of the values that showed it."""
        configuration, whole = self._resized(axis, length), self._configuration.sample.length(axis)
        fresh = self._measure(configuration, self._first_case)
        if self.probed or fresh is None or not fresh.ran.ran:
            return self._adopt(configuration, self._first_case)
        values = _drafted(self._configuration, self._case)
        crops = (
            _followed_by(self._first_case, partial(_crop, values, start))
            for start in self._starts(values, whole, length)
        )
        return any(self._adopt(configuration, case) for case in chain([self._first_case], crops))

    def _starts(self, values: list[Array], whole: int, length: int) -> list[int]:
        """Stretches that hold the worst result, or the largest value of an input."""
        results = [run.result(self.best.key) for run in (self.best.old, self.best.new) if run]
        arrays = [np.asarray(one, np.float64) for one in results if not isinstance(one, str)]
        with np.errstate(all="ignore"):
            if self.best.judgement.tolerance:
                expected = self.best.judgement.tolerance.expected
                arrays = [one - expected for one in arrays if one.shape == expected.shape]
            places = [
                int(place)
                for array in (*reversed(arrays), *values)
                if array.size
                for place, size in zip(_peak(array), array.shape, strict=True)
                if size == whole
            ]
        starts = [max(place - length + 1, 0) for place in places] + [0, whole - length]
        return list(dict.fromkeys(starts))[:_MOST_STRETCHES]

    def simplify_values(self) -> None:
        for choices in islice(self._repetitions(), _MOST_VALUES):
            any(self._bend(choice) for choice in choices)
        any(self._bend(partial(_round, digits)) for digits in (1, 2, 3, 5))

    def _repetitions(self) -> Iterator[list[Callable[[Draft], None]]]:
        """For each axis of each array that is still long to write, ways to make it repeat."""
        for index, slot in enumerate(self._configuration.sample.slots):
            for axis in range(len(slot.axes)) if slot.kind not in INTEGERS else ():
                inputs = list((self.best.ran.inputs or {}).values())
                pattern = pattern_of(inputs[index].data)
                if pattern.size > _FEW:
                    periods = [p for p in (1, 2, 3, 5, 8) if 2 * p <= pattern.shape[axis]]
                    yield [
                        partial(_repeat, index, axis, period, from_end)
                        for period in periods
                        for from_end in (False, True)
                    ]

    def _bend(self, further: Callable[[Draft], None]) -> bool:
        return self._adopt(self._configuration, _followed_by(self._case, further))

    def _resized(self, axis: str, length: int) -> Configuration:
        bounds = (
            replace(bound, sample=bound.sample and _with_length(bound.sample, axis, length))
            for bound in self._configuration.kernels
        )
        return replace(self._configuration, kernels=tuple(bounds))

    def _adopt(self, configuration: Configuration, case: Case) -> bool:
        found = self._measure(configuration, case)
        if not (found and shows_the_same(self._original, found)):
            return False
        if self._needs_control and not self._is_sound(configuration):
            return False
        self._configuration, self._case, self.best = configuration, case, found
        return True

    def _is_sound(self, configuration: Configuration) -> bool:
        found = self._measure(configuration, ORDINARY)
        return found is not None and found.new.ran and not found.judgement.new.wrong

    def _measure(self, configuration: Configuration, case: Case) -> Measurement | None:
        if time.monotonic() > self._deadline:
            return None
        try:
            (trial,) = configuration.run([case])
        except (IndexError, ValueError, ZeroDivisionError):
            return None  # The case cannot be drawn so small.
        scrubbed = self._original.judgement.verdict is Verdict.MASKED
        found = Measurer(configuration, False, scrubbed).measure(trial)
        return next((one for one in found if one.key == self._original.key), None)


def _followed_by(case: Case, further: Callable[[Draft], None]) -> Case:
    def bend(draft: Draft, magnitude: float) -> None:
        case.bend(draft, magnitude)
        further(draft)

    return replace(case, bend=bend)


def _drafted(configuration: Configuration, case: Case) -> list[Array]:
    """Each input as the case leaves it, before it is confined, encoded and rounded."""
    values: list[Array] = []

    def note(draft: Draft) -> None:
        values.extend(np.array(field.values) for field in draft.fields)

    configuration.draw(configuration.sample, _followed_by(case, note))
    return values


def _peak(array: Array) -> tuple[np.intp, ...]:
    return np.unravel_index(np.argmax(np.abs(array)), array.shape)  # A NaN counts as the largest.


def _crop(values: list[Array], start: int, draft: Draft) -> None:
    """Integers stay as drawn, since they have to agree with the new sizes."""
    for field, whole in zip(draft.fields, values, strict=True):
        if field.kind not in INTEGERS:
            lengths = zip(field.values.shape, whole.shape, strict=True)
            stretch = (slice(at := min(start, old - new), at + new) for new, old in lengths)
            field.values = np.array(whole[tuple(stretch)])


def _with_length(sample: Sample, axis: str, length: int) -> Sample:
    return replace(sample, sizes={**sample.sizes, axis: length})


def _free_axes(sample: Sample) -> list[str]:
    """Those that do not follow another, the shortest first: they are the likeliest to be idle."""
    words = {word for axis in sample.axes for word in re.split(r"[+*]", axis)}
    open_words, free = {word for word in words if not word.isdigit()}, []
    for axis in dict.fromkeys([*sample.all_sizes, *sorted(open_words)]):
        longer = _with_length(sample, axis, 2 * sample.length(axis))
        moved = {word for word in open_words if longer.length(word) != sample.length(word)}
        if moved and axis != "_":
            free.append(axis)
            open_words -= moved
    return sorted(free, key=sample.length)


def _repeat(index: int, axis: int, period: int, from_end: bool, draft: Draft) -> None:
    field = draft.fields[index]
    length = field.values.shape[axis]
    chosen = np.arange(length) % period + (length - period) * from_end
    field.values = np.take(field.values, chosen, axis)


def _round(digits: int, draft: Draft) -> None:
    for field in draft.fields:
        if field.kind not in (*INTEGERS, Kind.COSINE, Kind.SINE):
            distinct, places = np.unique(field.values, return_inverse=True)
            plain = np.array([float(f"{value:.{digits}g}") for value in distinct])
            field.values = plain[places].reshape(field.values.shape)
