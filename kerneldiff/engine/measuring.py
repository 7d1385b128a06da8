"""Puts every output of a trial to the oracles, and their answer to the judge."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from kerneldiff.discovery import same_question
from kerneldiff.engine.configuration import HALVES, Configuration, Run, Trial, neighbours
from kerneldiff.engine.divergences import output_name
from kerneldiff.engine.measurement import Measurement
from kerneldiff.engine.oracles.by_definition import ByDefinition
from kerneldiff.engine.oracles.by_invariant import ByInvariant
from kerneldiff.engine.oracles.by_probe import ByProbe
from kerneldiff.engine.oracles.by_reevaluation import ByReevaluation
from kerneldiff.engine.oracles.definition import Key
from kerneldiff.engine.oracles.interface import Authority, Question
from kerneldiff.engine.oracles.related import overflows_only_apart
from kerneldiff.engine.samples.inferred import gives_numbers
from kerneldiff.engine.search.variations import USUAL
from kerneldiff.judging import Circumstances, Expectation, Judgement, Score, judge, limits
from kerneldiff.model import Oracle, Origin, Pass, Verdict
from kerneldiff.operations import ORDINARY, Domain


class Measurer:
    """For one configuration. With `baseline`, the first release is also judged by itself."""

    def __init__(self, configuration: Configuration, baseline: bool, scrubbed: bool) -> None:
        self._configuration, self._baseline, self._scrubbed = configuration, baseline, scrubbed
        self._oracles: list[Authority] = [
            ByProbe(configuration),
            ByDefinition(configuration),
            ByInvariant(configuration),
            ByReevaluation(configuration, scrubbed),
        ]

    def measure(self, trial: Trial, thrifty: bool = False) -> Iterator[Measurement]:
        """With `thrifty`, no oracle is asked where the releases agree."""
        if self._configuration.is_invalid(trial):
            return
        for old, new in neighbours(trial.runs, self._baseline):
            for key in {**(old.results if old else {}), **new.results}:
                if measurement := self._measure(Question(trial, key, old, new), thrifty):
                    yield measurement

    def _measure(self, question: Question, thrifty: bool) -> Measurement | None:
        configuration, trial, key = self._configuration, question.trial, question.key
        old, new = question.old, question.new
        results = [run.result(key) for run in (old, new) if run]
        states = [one for one in results if isinstance(one, str)]
        if "unknown" in states or (trial.case.domain is Domain.OUTSIDE and key[0] is Pass.BACKWARD):
            return None
        if (
            states
            and key[0] is Pass.BACKWARD
            and not any(np.any(one) for one in results if not isinstance(one, str))
        ):
            return None  # No gradient is as good as zeros.
        gap = configuration.gap(trial, key, old, new)
        skipped = thrifty and gap is not None and gap.excess < 1
        judgement = self._judge(question, gap, [] if skipped else self._oracles)
        if judgement is None:
            return None
        probed = configuration.sample.origin is Origin.PROBE
        dtype = configuration.format_of(trial, key) if probed else configuration.dtype
        title = configuration.title(trial.case)
        return Measurement(title, dtype, key, old, new, judgement, configuration, trial.case, gap)

    def _judge(
        self, question: Question, gap: Score | None, oracles: list[Authority]
    ) -> Judgement | None:
        old = question.old.result(question.key) if question.old else None
        new = question.new.result(question.key)
        given = self._circumstances(question)
        if not oracles:
            return judge(old, new, Expectation(Oracle.NONE), given)
        answers = filter(None, (oracle.expectation(question) for oracle in oracles))
        if (expectation := next(answers, None)) is None:
            return None
        found = judge(old, new, expectation, given)
        # Two results that are wrong alike may still be of two formulas.
        apart = gap is not None and gap.wrong and found.verdict in (None, Verdict.PRESENT)
        both_wrong = found.old and found.old.plainly_wrong and found.new.plainly_wrong
        if apart and both_wrong and (second := next(answers, None)):
            other = judge(old, new, second, given)
            return other if other.verdict is Verdict.CHANGED and second.leeway is None else found
        return found

    def _circumstances(self, question: Question) -> Circumstances:
        configuration, old, new = self._configuration, question.old, question.new
        ours, theirs = old and old.bound.sample, new.bound.sample
        stopped = [
            run and (run.kernel, question.key) in configuration.stopped for run in (old, new)
        ]
        reformed = old and question.trial.case is ORDINARY and _reformed(old, new, question.key)
        return Circumstances(
            case=question.trial.case,
            around=partial(configuration.tolerance, question.trial, question.key),
            backward=question.key[0] is Pass.BACKWARD,
            usual=configuration.variation is USUAL,
            fair=not (ours and theirs) or same_question(ours, theirs),
            scrubbed=self._scrubbed,
            stopped=(bool(stopped[0]), bool(stopped[1])),
            diverged=partial(_has_diverged, question),
            only_apart=partial(overflows_only_apart, new, question.key, configuration.dtype),
            reformed=reformed or "",
            old_rounding=limits(was)[0] if old and (was := old.dtype(question.key)) else 0.0,
            underflow=limits(configuration.dtype)[1] if configuration.dtype in HALVES else 0.0,
        )


def _has_diverged(question: Question) -> bool:
    ran = [run for run in (question.old, question.new) if run and run.ran]
    is_first = question.key == next(iter(question.new.results), None)
    return not is_first and not any(gives_numbers(run.outcome) for run in ran)


def _reformed(old: Run, new: Run, key: Key) -> str:
    was, now = old.dtype(key), new.dtype(key)
    if key[0] is Pass.BACKWARD or not (was and now):
        return ""
    if was != now:
        return f"its {output_name(key[1])} is now {now}, was {was}"
    if key == next(iter(new.results)) and old.overwritten != new.overwritten:
        place = min(old.overwritten ^ new.overwritten)
        run, verb = (new, "now") if place in new.overwritten else (old, "no longer")
        return f"it {verb} overwrites its input {list(run.inputs or ())[place]}"
    return ""
