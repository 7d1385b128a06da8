"""Puts every output of a trial to the oracles, and their answer to the judge."""

from collections.abc import Iterator
from functools import partial

from kerneldiff.discovery import same_question
from kerneldiff.engine.configuration import Configuration, Trial, neighbours
from kerneldiff.engine.groups import Measurement
from kerneldiff.engine.oracles.by_definition import ByDefinition
from kerneldiff.engine.oracles.by_probe import ByProbe
from kerneldiff.engine.oracles.by_reevaluation import ByReevaluation
from kerneldiff.engine.oracles.interface import Authority, Question
from kerneldiff.engine.search.variations import USUAL
from kerneldiff.judging import Circumstances, judge
from kerneldiff.model import Origin, Pass
from kerneldiff.operations import Domain


class Measurer:
    """For one configuration. With `baseline`, the first release is also judged by itself."""

    def __init__(
        self, configuration: Configuration, baseline: bool, scrubbed: bool, public: bool
    ) -> None:
        self._configuration, self._baseline = configuration, baseline
        self._scrubbed, self._public = scrubbed, public
        self._oracles: list[Authority] = [
            ByProbe(configuration),
            ByDefinition(configuration),
            ByReevaluation(configuration, scrubbed),
        ]

    def measure(self, trial: Trial) -> Iterator[Measurement]:
        for old, new in neighbours(trial.runs, self._baseline):
            for key in {**(old.results if old else {}), **new.results}:
                if measurement := self._measure(Question(trial, key, old, new)):
                    yield measurement

    def _measure(self, question: Question) -> Measurement | None:
        configuration, trial, key = self._configuration, question.trial, question.key
        old, new = question.old, question.new
        before, after = old.result(key) if old else None, new.result(key)
        if any(isinstance(one, str) and one == "unknown" for one in (before, after)):
            return None
        if trial.case.domain is Domain.OUTSIDE and key[0] is Pass.BACKWARD:
            return None
        expectation = next(filter(None, (one.expectation(question) for one in self._oracles)), None)
        if expectation is None:
            return None
        judgement = judge(before, after, expectation, self._circumstances(question))
        probed = configuration.sample.origin is Origin.PROBE
        dtype = configuration.format_of(trial, key) if probed else configuration.dtype
        title = configuration.title(trial.case)
        return Measurement(title, dtype, key, old, new, judgement, configuration, trial.case)

    def _circumstances(self, question: Question) -> Circumstances:
        configuration, old, new = self._configuration, question.old, question.new
        ours, theirs = old and old.bound.sample, new.bound.sample
        stopped = [
            run and (run.kernel, question.key) in configuration.stopped for run in (old, new)
        ]
        return Circumstances(
            case=question.trial.case,
            around=partial(configuration.tolerance, question.trial, question.key),
            backward=question.key[0] is Pass.BACKWARD,
            half=configuration.dtype != "float32" and configuration.sample.origin != Origin.PROBE,
            usual=configuration.variation is USUAL,
            defined=configuration.has_definition,
            fair=not (ours and theirs) or same_question(ours, theirs),
            public=self._public,
            scrubbed=self._scrubbed,
            stopped=(bool(stopped[0]), bool(stopped[1])),
        )
