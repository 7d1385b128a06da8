"""Holds results to the releases' own programs in float64, for operations that we do not know.

That shows rounding, never a wrong formula. Where the two float64 runs differ, finite differences
decide between gradients, and the bundled reference between anything else.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from kerneldiff.engine.configuration import Configuration, Run, Trial
from kerneldiff.engine.oracles.by_reference import References
from kerneldiff.engine.oracles.definition import Key
from kerneldiff.engine.oracles.interface import Question
from kerneldiff.judging import Expectation, Tolerance, typical_size
from kerneldiff.model import Oracle, Pass
from kerneldiff.operations import ORDINARY, Domain
from kerneldiff.support import in_parallel
from kerneldiff.worker.protocol import Array, Outcome, Tensor, cotangent

_STEP = 1e-6
_UNLIKE = 0.05


class ByReevaluation:
    def __init__(self, configuration: Configuration, scrubbed: bool) -> None:
        self._configuration, self._scrubbed = configuration, scrubbed
        self._references = References(configuration)
        self._of_trial = lru_cache(1)(self._begin)

    def expectation(self, question: Question) -> Expectation | None:
        found = self._of_trial(question.trial)
        if question.key in self._configuration.noise:
            return None
        return found.expectation(question.old, question.new, question.key)

    def _begin(self, trial: Trial) -> "Reevaluation":
        configuration = self._configuration
        found = Reevaluation(configuration, trial, self._references, self._scrubbed)
        if trial.case is ORDINARY and configuration.dtype == configuration.sample.dtype:
            found.calibrate()
        return found


@dataclass
class Reevaluation:
    configuration: Configuration
    trial: Trial
    reference: Callable[[Run], Run | None]  # The same case in the bundled reference, in float64.
    scrubbed: bool  # The new release adds a NaN scrub.
    _exact: dict[Run, Run] = field(default_factory=dict)

    def calibrate(self) -> None:
        """On the ordinary input. Random or discontinuous code gives other results in float64."""
        runs = [run for run in self.trial.runs if run.ran]
        in_parallel(self._in_float64, runs)
        for key in {key for run in runs for key in run.results}:
            pairs = [
                (own, exact)
                for run in runs
                if not isinstance(own := run.result(key), str)
                and (exact := self._expected(run, key)) is not None
            ]
            unwritten = all(np.isnan(a).any() and np.isnan(b).any() for a, b in pairs)
            zero = all(typical_size(b) < 1e-4 * typical_size(a) for a, b in pairs)
            if pairs and (unwritten or zero):
                self.configuration.noise.add(key)
            elif pairs and all(self._measure(key, b).score(a).error > _UNLIKE for a, b in pairs):
                self.configuration.unjudged.add(key)

    def expectation(self, old: Run | None, new: Run, key: Key) -> Expectation:
        if self.trial.case.domain is Domain.OUTSIDE or self._plainly_same(old, new, key):
            return Expectation(Oracle.NONE)
        in_parallel(self._in_float64, [run for run in (old, new) if run])
        before, after = (self._expected(run, key) for run in (old, new))
        old_ran = old is not None and not isinstance(old.result(key), str)
        if after is None or key in self.configuration.unjudged or (old_ran and before is None):
            rough = self.trial.case is not ORDINARY
            return Expectation(
                Oracle.NONE, least_change=0.1 * rough, note="no float64 run is possible"
            )
        if old is None or before is None:
            return self._shared(key, *self._second_opinion(new, key, after))
        if (merged := self._merged(key, before, after)) is not None:
            return self._shared(key, merged, Oracle.FLOAT64)
        if (right := self._by_widest_dtype(old, new, key)) is not None:
            return self._shared(key, right, Oracle.FLOAT64)
        if (right := self._by_slope(old, new, key, before, after)) is not None:
            note = "finite differences of the forward pass decide between the two gradients"
            return replace(self._shared(key, right, Oracle.FLOAT64), note=note, notable=1e-3)
        if (right := self._by_reference(old, new, key)) is not None:
            return self._shared(key, right, Oracle.REFERENCE)
        return self._undecided(old, new, key, before, after)

    def _measure(self, key: Key, expected: Array) -> Tolerance:
        return self.configuration.tolerance(self.trial, key, expected)

    def _shared(self, key: Key, expected: Array, oracle: Oracle) -> Expectation:
        measure = self._measure(key, expected)
        # Nothing says how well conditioned an unknown function is, so few errors stand alone.
        narrow, ordinary = self.configuration.dtype != "float32", self.trial.case is ORDINARY
        notable = _UNLIKE if ordinary and (oracle is Oracle.REFERENCE or not narrow) else 1e300
        return Expectation(oracle, measure, measure, notable, rough=narrow and not ordinary)

    def _plainly_same(self, old: Run | None, new: Run, key: Key) -> bool:
        """Then no oracle could tell them apart, and a second run would be wasted."""
        before, after = old.result(key) if old else "absent", new.result(key)
        if isinstance(before, str) or isinstance(after, str) or self.trial.case is ORDINARY:
            return isinstance(after, str)
        finite = np.isfinite(before).all() and np.isfinite(after).all()
        return bool(finite) and self._measure(key, before).score(after).excess < 0.25

    def _in_float64(self, run: Run) -> Run:
        if run not in self._exact:
            outcome = Outcome("unavailable")
            if run.ran and run.call:
                outcome = run.kernel.call(replace(run.call, float64=True, trace=False))
            self._exact[run] = replace(run, outcome=outcome)
        return self._exact[run]

    def _expected(self, run: Run | None, key: Key) -> Array | None:
        result = self._in_float64(run).result(key) if run else "absent"
        return None if isinstance(result, str) else result

    def _agree(self, key: Key, one: Array, other: Array) -> bool:
        """Wherever both are numbers."""
        if one.shape != other.shape:
            return False
        measure = self._measure(key, np.where(np.isnan(other), np.nan, one))
        return measure.score(other).excess < 0.5

    def _merged(self, key: Key, before: Array, after: Array) -> Array | None:
        """Both programs' answer, if it is the same wherever neither gives NaN."""
        if not self._agree(key, before, after):
            return None
        filled = (np.isnan(before) & ~np.isnan(after)).any()
        if filled and self.scrubbed:
            return None  # Nothing vouches for the numbers that replaced the NaN.
        return np.where(np.isnan(after), before, after)

    def _second_opinion(self, run: Run, key: Key, own: Array) -> tuple[Array, Oracle]:
        theirs = self._reference_result(run, key)
        if theirs is None or self._agree(key, own, theirs):
            return own, Oracle.FLOAT64
        return theirs, Oracle.REFERENCE

    def _reference_result(self, run: Run, key: Key) -> Array | None:
        reference = self.reference(run)
        result = reference.result(key) if reference else "absent"
        return None if isinstance(result, str) else result

    def _by_reference(self, old: Run, new: Run, key: Key) -> Array | None:
        """A reference that changed along with the kernel decides nothing."""
        opinions = [x for run in (old, new) if (x := self._reference_result(run, key)) is not None]
        if not opinions or not self._agree(key, opinions[0], opinions[-1]):
            return None
        exact = [self._expected(run, key) for run in (old, new)]
        kernels_with = any(x is not None and self._agree(key, opinions[-1], x) for x in exact)
        return opinions[-1] if kernels_with else None

    def _by_widest_dtype(self, old: Run, new: Run, key: Key) -> Array | None:
        """In half precision a constant is rounded too. Both may have one formula without that."""
        narrow, widest = self.configuration.dtype, self.configuration.sample.dtype
        # A layer's weights would not be rounded as they are in the runs that are judged.
        if narrow == widest or self.configuration.sample.signature.constructed:
            return None
        results = []
        for run in (old, new):
            inputs = {
                name: Tensor(tensor.data.astype(np.float32), widest)
                if tensor.dtype == narrow
                else tensor
                for name, tensor in (run.inputs or {}).items()
            }
            outcome = run.kernel.call(replace(run.bound.call(inputs, widest), float64=True))
            if isinstance(result := replace(run, outcome=outcome).result(key), str):
                return None
            results.append(result)
        return self._merged(key, *results)

    def _by_slope(self, old: Run, new: Run, key: Key, before: Array, after: Array) -> Array | None:
        """The gradient that is the forward pass's slope along their difference, if one is."""
        if key[0] is Pass.FORWARD or before.shape != after.shape or not new.call:
            return None
        for shared in (shared for shared in new.results if shared[0] is Pass.FORWARD):
            one, other = self._expected(old, shared), self._expected(new, shared)
            if one is None or other is None or not self._agree(shared, one, other):
                return None
        name, direction = new.results[key][1], np.nan_to_num(after - before, posinf=0, neginf=0)
        at = new.call.arguments.get(name)
        if not isinstance(at, Tensor) or not direction.any():
            return None
        direction /= np.abs(direction).max()
        step = _STEP * max(typical_size(at.data), 1e-6)
        plain = replace(new.call, float64=True, trace=False, differentiate=())
        moved = [Tensor(at.data + sign * step * direction, at.dtype) for sign in (1, -1)]
        ends = new.kernel.run(
            [replace(plain, arguments=plain.arguments | {name: tensor}) for tensor in moved]
        )
        if any(end.status != "ok" for end in ends):
            return None
        slope = sum(
            np.nansum(
                (tensor.data - ends[1].outputs[output].data) * cotangent(i, tensor.data.shape)
            )
            for i, (output, tensor) in enumerate(ends[0].outputs.items())
            if tensor.data.dtype.kind == "f" and output in (plain.seeded_outputs or [output])
        ) / (2 * step)
        misses = [abs(np.nansum(gradient * direction) - slope) for gradient in (before, after)]
        if min(misses) < 0.01 * max(misses):
            return before if misses[0] < misses[1] else after
        return None

    def _undecided(self, old: Run, new: Run, key: Key, before: Array, after: Array) -> Expectation:
        """The formulas differ here. Only an overflow still shows who is wrong."""
        was, now = self._measure(key, before), self._measure(key, after)
        first, second = old.result(key), new.result(key)
        assert not isinstance(first, str)
        if was.score(first).broken and self.configuration.same_formula:
            return Expectation(Oracle.FLOAT64, was, was)
        if not isinstance(second, str) and now.score(second).broken and not was.score(first).wrong:
            return Expectation(Oracle.FLOAT64, was, now)
        return Expectation(Oracle.NONE, note="the two releases compute different formulas")
