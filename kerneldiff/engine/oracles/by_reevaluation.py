"""Holds results to the releases' own programs in float64, for operations that we do not know.

That shows rounding, never a wrong formula. Where the two float64 runs differ, finite differences
decide between gradients, and the bundled reference between anything else.
"""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from kerneldiff.engine.configuration import Configuration, Run
from kerneldiff.engine.oracles.by_reference import References
from kerneldiff.engine.oracles.definition import Key
from kerneldiff.engine.oracles.exact import ExactRuns
from kerneldiff.engine.oracles.interface import Question
from kerneldiff.engine.oracles.sensitivity import jittered, steps, with_sensitivity
from kerneldiff.engine.oracles.slopes import true_gradient
from kerneldiff.engine.samples.drawing import rounded
from kerneldiff.engine.search.variations import USUAL
from kerneldiff.judging import Expectation, Tolerance, policy, typical_size
from kerneldiff.model import Oracle, Origin, Pass, Regime
from kerneldiff.operations import Domain
from kerneldiff.support import in_parallel
from kerneldiff.worker.protocol import Array, Tensor

_NO_FLOAT64 = "no float64 run is possible"
_UNLIKE = 0.05  # Random or discontinuous code lies further than this from its float64 run.


class ByReevaluation:
    def __init__(self, configuration: Configuration, scrubbed: bool) -> None:
        self._configuration = configuration
        self._scrubbed = scrubbed  # The new release adds a NaN scrub.
        self._references = References(configuration)
        self._exact = lru_cache(1)(lambda trial: ExactRuns(configuration.dtype))

    def expectation(self, question: Question) -> Expectation | None:
        configuration, key, old, new = self._configuration, question.key, question.old, question.new
        if question.trial.case.domain is Domain.OUTSIDE or not self._is_worth_asking(question):
            return Expectation(Oracle.NONE)
        self._calibrate()
        if key in configuration.noise:
            return None
        if key in configuration.inexact:
            return self._without_oracle(question, _NO_FLOAT64)
        exact = self._exact(question.trial)
        in_parallel(exact.run, [run for run in (old, new) if run])
        before, after = exact.result(old, key), exact.result(new, key)
        old_ran = old is not None and old.array(key) is not None
        if after is None or (old_ran and before is None):
            return self._without_oracle(question, _NO_FLOAT64)
        if old is None or before is None:
            return self._shared(question, *self._second_opinion(question, after))
        return self._between(question, old, before, after)

    def _between(self, question: Question, old: Run, before: Array, after: Array) -> Expectation:
        key, new = question.key, question.new
        if (merged := self._merged(question, before, after)) is not None:
            return self._shared(question, merged, Oracle.FLOAT64)
        if (right := self._by_widest_dtype(question, old)) is not None:
            return self._shared(question, right, Oracle.FLOAT64)
        if self._is_one_formula(question) and (
            (right := true_gradient(new, key, before, after)) is not None
        ):
            note = "finite differences of the forward pass decide between the two gradients"
            return replace(self._shared(question, right, Oracle.FLOAT64), note=note)
        if (right := self._by_reference(question, before, after)) is not None:
            return self._shared(question, right, Oracle.REFERENCE)
        # The formulas differ here. Only an overflow still shows who is wrong.
        was, now = self._floor(question, before), self._floor(question, after)
        first, second = old.array(key), new.array(key)
        if first is not None and second is not None:
            # Far enough out, what overflows in float32 is no longer sound in float64 either.
            sound = self._scrubbed or question.trial.case.regime is not Regime.EXTREME
            alike = self._configuration.agreed >= {Pass.FORWARD, key[0]}
            if was.score(first).broken and alike and sound:
                return self._shared(question, before, Oracle.FLOAT64)
            if now.score(second).broken and not was.score(first).wrong:
                return Expectation(Oracle.FLOAT64, was, now)
        return Expectation(Oracle.NONE, note="the two releases compute different formulas")

    def _is_worth_asking(self, question: Question) -> bool:
        """Where the releases plainly agree, no oracle could tell them apart."""
        configuration = self._configuration
        if question.new.array(question.key) is None:
            return False
        first = question.trial is configuration.ordinary and configuration.variation is USUAL
        if first and not configuration.has_definition and configuration.is_widest:
            return True
        return not configuration.plainly_same(
            question.trial, question.key, question.old, question.new
        )

    def _calibrate(self) -> None:
        """On the ordinary input: which outputs float64 can speak for, and what they lose anyway."""
        configuration, trial = self._configuration, self._configuration.ordinary
        if configuration.reevaluated or trial is None:
            return
        configuration.reevaluated = True
        exact, runs = ExactRuns(configuration.dtype), [run for run in trial.runs if run.ran]
        in_parallel(exact.run, runs)
        is_users = configuration.sample.origin in (Origin.WORKLOAD, Origin.PROBE)
        for key in {key for run in runs for key in run.results}:
            pairs = [
                (own, right)
                for run in runs
                if (own := run.array(key)) is not None
                and (right := exact.result(run, key)) is not None
            ]
            if not pairs:
                configuration.inexact.add(key)
                continue
            unwritten = all(np.isnan(a).any() and np.isnan(b).any() for a, b in pairs)
            # Its tests would have met that, so the values that we drew do not suit it.
            unsuited = not is_users and all(
                (np.isfinite(b) > np.isfinite(a)).any() for a, b in pairs
            )
            if (
                unwritten
                or unsuited
                or all(typical_size(b) < 1e-4 * typical_size(a) for a, b in pairs)
            ):
                configuration.noise.add(key)
                continue
            loss = min(configuration.tolerance(trial, key, b).score(a).error for a, b in pairs)
            if loss < policy.NOTABLE_IN_HALF:
                configuration.known_losses.setdefault(key, loss)
            elif loss > _UNLIKE * (1 if configuration.is_widest else policy.MARGIN):
                configuration.inexact.add(key)

    def _floor(self, question: Question, expected: Array) -> Tolerance:
        return self._configuration.tolerance(question.trial, question.key, expected)

    def _moved(self, question: Question, expected: Array, step: float) -> Array | None:
        """`expected`, displaced by as much as either release's own answer is."""
        exact, key, found = self._exact(question.trial), question.key, None
        for run in filter(None, (question.old, question.new)):
            own, moved = exact.result(run, key), exact.result(run, key, step)
            if own is not None and moved is not None and own.shape == moved.shape == expected.shape:
                with np.errstate(all="ignore"):
                    shift = np.nan_to_num(np.abs(moved - own), posinf=0)
                found = shift if found is None else np.maximum(found, shift)
        return None if found is None else expected + found

    def _shared(self, question: Question, expected: Array, oracle: Oracle) -> Expectation:
        moved, dtype = partial(self._moved, question, expected), self._configuration.dtype
        tolerance = with_sensitivity(self._floor(question, expected), question, dtype, moved)
        return Expectation(oracle, tolerance, tolerance)

    def _without_oracle(self, question: Question, note: str) -> Expectation:
        """The old release's own response to a rounding step says what is only noise."""
        old, key, dtype = question.old, question.key, self._configuration.dtype
        if old is None or (result := old.array(key)) is None:
            return Expectation(Oracle.NONE)
        shaken = {
            name: replace(tensor, data=rounded(tensor.data, tensor.dtype))
            for name, tensor in jittered(old, steps(question, dtype)[1]).items()
        }
        moved = old.array_for(shaken, dtype, key)
        leeway = self._floor(question, result)
        if moved is not None:
            leeway = leeway.allowing_for(moved, 2)
        return Expectation(Oracle.NONE, leeway=leeway, note=note)

    def _agree(self, question: Question, one: Array, other: Array) -> bool:
        """Wherever both are numbers, and as far as the inputs determine them."""
        if one.shape != other.shape:
            return False
        floor = self._floor(question, np.where(np.isnan(other), np.nan, one))
        if floor.score(other).excess < 0.5:
            return True
        moved = self._moved(question, floor.expected, steps(question, "float32")[0])
        return moved is not None and floor.allowing_for(moved).score(other).excess < 0.5

    def _merged(self, question: Question, before: Array, after: Array) -> Array | None:
        """Both programs' answer, if it is the same wherever neither gives NaN."""
        if not self._agree(question, before, after):
            return None
        if self._scrubbed and (np.isnan(before) & ~np.isnan(after)).any():
            return None  # Nothing vouches for the numbers that replaced the NaN.
        return np.where(np.isnan(after), before, after)

    def _is_one_formula(self, question: Question) -> bool:
        """Of a gradient: whether the two forward passes agree to far less than any rounding."""
        exact = self._exact(question.trial)
        if question.key[0] is Pass.FORWARD or Pass.FORWARD not in self._configuration.agreed:
            return False
        for key in (key for key in question.new.results if key[0] is Pass.FORWARD):
            one, other = exact.result(question.old, key), exact.result(question.new, key)
            if one is None or other is None or one.shape != other.shape:
                return False
            if not np.allclose(one, other, 1e-6, 1e-6 * typical_size(one), equal_nan=True):
                return False
        return True

    def _second_opinion(self, question: Question, own: Array) -> tuple[Array, Oracle]:
        new, key = question.new, question.key
        # A kernel may give some of its outputs, such as a last state, no gradient on purpose.
        several = key[0] is Pass.BACKWARD and len(new.bound.seeded or new.outcome.outputs) > 1
        theirs = None if several else self._reference(new, key)
        if theirs is None or self._agree(question, own, theirs):
            return own, Oracle.FLOAT64
        return theirs, Oracle.REFERENCE

    def _reference(self, run: Run | None, key: Key) -> Array | None:
        reference = run and self._references(run)
        return reference.array(key) if reference else None

    def _by_reference(self, question: Question, before: Array, after: Array) -> Array | None:
        """A reference that changed along with the kernel decides nothing."""
        asked = (self._reference(run, question.key) for run in (question.old, question.new))
        opinions = [one for one in asked if one is not None]
        if not opinions or not self._agree(question, opinions[0], opinions[-1]):
            return None
        sides_with = any(self._agree(question, opinions[-1], one) for one in (before, after))
        return opinions[-1] if sides_with else None

    def _by_widest_dtype(self, question: Question, old: Run) -> Array | None:
        """In half precision a constant is rounded too. Both may have one formula without that."""
        sample, narrow = self._configuration.sample, self._configuration.dtype
        # A layer's weights would not be rounded as they are in the runs that are judged.
        if self._configuration.is_widest or sample.signature.constructed:
            return None
        results = []
        for run in (old, question.new):
            inputs = {
                name: Tensor(one.data.astype(np.float32), sample.dtype)
                if one.dtype == narrow
                else one
                for name, one in (run.inputs or {}).items()
            }
            call = replace(run.bound.call(inputs, sample.dtype), float64=True)
            if (result := replace(run, outcome=run.kernel.call(call)).array(question.key)) is None:
                return None
            results.append(result)
        return self._merged(question, *results)
