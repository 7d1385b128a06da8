"""A witness as a bad result and a good one, and the assertion that tells them apart."""

import math
from dataclasses import dataclass

import numpy as np

from kerneldiff.engine import Measurement, Run
from kerneldiff.judging import Result, typical_size
from kerneldiff.model import Origin, Verdict
from kerneldiff.operations import Domain
from kerneldiff.scripts.literals import numbers
from kerneldiff.worker.protocol import Array

_BETTER = (Verdict.FIXED, Verdict.IMPROVED, Verdict.GAINED)
_MOST_QUOTED = 6
_LEAST_GAP = 3  # Between the good result's error and the bad one's, so that a tolerance fits.


@dataclass(frozen=True)
class Demonstration:
    witness: Measurement
    bad: Run
    good: Run | None  # None where no release is known to be right.
    assertion: tuple[str, ...]  # Lines of Python about `actual`, a float64 array.
    of_dtype: bool = False  # `actual` is instead the name of the output's dtype.
    watched: str = ""  # `actual` is instead this input after the call, and `before` its copy.

    @property
    def failure(self) -> str:
        """The name of the exception that the bad release should end with; empty for any."""
        return "" if isinstance(self.bad.result(self.witness.key), str) else "AssertionError"


def evidence_of(witness: Measurement) -> Demonstration | None:
    """None where no few numbers tell the releases apart."""
    if witness.judgement.of_form:
        return _of_form(witness)
    verdict, key = witness.judgement.verdict, witness.key
    bad, good = witness.new, witness.old
    if verdict in _BETTER and witness.old:
        bad, good = witness.old, witness.new
    if verdict is Verdict.PRESENT or (good and isinstance(good.result(key), str)):
        good = None
    lines = _assertion(witness, bad.result(key), good.result(key) if good else None)
    return Demonstration(witness, bad, good, lines) if lines else None


def _of_form(witness: Measurement) -> Demonstration | None:
    """The output's dtype changed, or what the call writes into."""
    old, new = witness.old, witness.new
    if not old or witness.configuration.sample.origin is Origin.PROBE:
        return None
    if (was := old.dtype(witness.key)) != new.dtype(witness.key):
        return Demonstration(witness, new, old, (f"assert actual == {was!r}, actual",), True)
    places = old.overwritten ^ new.overwritten
    if not places:
        return None
    name, now = list(new.inputs or ())[min(places)], min(places) in new.overwritten
    claim = "np.array_equal(actual, before)" if now else "not np.array_equal(actual, before)"
    return Demonstration(witness, new, old, (f"assert {claim}, actual",), watched=name)


def _assertion(witness: Measurement, bad: Result, good: Result | None) -> tuple[str, ...]:
    judgement, domain = witness.judgement, witness.case.domain if witness.case else Domain.VALID
    if isinstance(bad, str):
        return ('assert actual.size, "there is no result"',)  # The call itself will have raised.
    if domain is Domain.OUTSIDE and judgement.verdict is Verdict.MASKED:
        return ('assert not np.isfinite(actual).all(), "the result hides the invalid input"',)
    if domain is Domain.OUTSIDE:
        return ("assert np.isfinite(actual).all(), actual",)
    if domain is Domain.UNDEFINED and judgement.verdict is not Verdict.CHANGED:
        return ("assert not np.isnan(actual).any(), actual",)
    if domain is Domain.EXTREME and (broken := _only_broken(bad, good)) is not None:
        return (f"assert np.isfinite(actual.ravel()[{broken}]), actual",)
    if judgement.tolerance is None:
        return ()
    expected = judgement.tolerance.expected
    if bad.shape != expected.shape:
        return (f"assert actual.shape == {expected.shape}, actual.shape",)
    masked = judgement.verdict is Verdict.MASKED
    other = good if isinstance(good, np.ndarray) and good.shape == bad.shape else None
    if masked and other is not None:
        other = np.where(np.isfinite(other), other, expected)
    lines = _comparison(expected, bad, other, judgement.tolerance.budget)
    if masked and lines:
        reason = "if np.isfinite(actual).all():  # A NaN would at least show."
        return (reason, *(f"    {line}" for line in lines))
    if not lines and (np.isnan(expected) & ~np.isnan(bad)).any():
        return ('assert np.isnan(actual).any(), "a number has taken the place of NaN"',)
    return lines


def _only_broken(bad: Array, good: Result | None) -> int | None:
    """The first place where the bad result is not finite, and the good one is."""
    broken = ~np.isfinite(bad)
    if isinstance(good, np.ndarray) and good.shape == bad.shape:
        broken &= np.isfinite(good)
    return int(np.argmax(broken)) if broken.any() else None


@np.errstate(all="ignore")
def _comparison(
    expected: Array, bad: Array, good: Array | None, allowance: float
) -> tuple[str, ...]:
    """Of the place where the two differ most clearly, with its neighbours if they do no harm."""
    wanted = expected.astype(np.float64).ravel()

    def error(result: Array) -> Array:
        values = result.astype(np.float64).ravel()
        gap = np.where(values == wanted, 0, np.abs(values - wanted))
        return np.where(np.isnan(gap), np.inf, gap)

    scale = np.where(np.isfinite(wanted), np.abs(wanted), 0)
    usable = ~np.isnan(wanted)
    worse = np.where(usable, error(bad), 0)
    fair = np.zeros_like(worse) if good is None else np.where(usable, error(good), np.inf)
    # Rounding is relative to the whole tensor, unless the fault lies in a row far smaller.
    for least in (typical_size(wanted) or 1e-30, 1e-300):
        noise = np.maximum(fair, allowance * np.maximum(scale, least))
        gaps = np.where(np.isfinite(noise), worse / noise, 0)
        peak = int(np.argmax(gaps))
        start = max(min(peak, wanted.size - _MOST_QUOTED), 0)
        for part in (slice(start, start + _MOST_QUOTED), slice(peak, peak + 1)):
            low, high = float(noise[part].max()), float(worse[part].max())
            if usable[part].all() and math.isfinite(low) and high > _LEAST_GAP * low:
                tolerance = min(math.sqrt(low) * math.sqrt(high), 100 * low)
                return _lines(wanted, part, tolerance)
    return ()


def _lines(wanted: Array, part: slice, tolerance: float) -> tuple[str, ...]:
    whole = wanted[part].size == wanted.size
    place = "" if whole else f"[{part.start}:{part.stop}]"
    digits = 3 + math.log10(max(typical_size(wanted[part]) / tolerance, 1))
    quoted = numbers(wanted[part], min(math.ceil(digits), 17))
    return (
        f"wanted = {quoted}",
        f"np.testing.assert_allclose(actual.ravel(){place}, wanted, rtol=0, atol={tolerance:.2g})",
    )
