"""Stresses one entry point across releases."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

from kerneldiff.discovery import NotCallable
from kerneldiff.engine.configuration import BoundKernel, Configuration, Trial
from kerneldiff.engine.digests import Escaped
from kerneldiff.engine.groups import (
    Measurement,
    Witnessed,
    output_name,
)
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.measuring import Measurer
from kerneldiff.engine.oracles.by_probe import ByProbe
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.samples.inferred import bind
from kerneldiff.engine.samples.probes import probe_samples
from kerneldiff.engine.search.calibration import in_another_dtype, open_configuration
from kerneldiff.engine.search.edges import find_edge
from kerneldiff.engine.search.hazards import hidden_overflows
from kerneldiff.engine.search.plan import Effort, Hints, Step, plan
from kerneldiff.engine.search.variations import USUAL, Sort
from kerneldiff.errors import KerneldiffError
from kerneldiff.model import Oracle, Pass, Verdict
from kerneldiff.operations import DECAYS, ORDINARY, STEADY_DECAY, Case
from kerneldiff.support import short
from kerneldiff.worker.protocol import Target

_BATCH = 12  # Cases in memory at once.
_MOST_EDGES = {Effort.GLANCE: 0, Effort.LIGHT: 0, Effort.FRUGAL: 1, Effort.FULL: 3}
_MOST_TIMEOUTS = 2


@dataclass(frozen=True)
class EntryTask:
    """All that the check of one entry point needs."""

    name: str
    kernels: Sequence[Kernel]
    hints: Hints = field(default_factory=Hints)
    effort: Effort = Effort.FULL
    public: bool = True
    baseline: bool = False  # The first release is also judged by itself.
    deadline: float = math.inf
    probe: Target | None = None


def check_entry(task: EntryTask) -> EntryResult:
    check = _EntryCheck(task)
    try:
        check.run()
    except (KerneldiffError, Escaped):
        raise
    except Exception as error:  # Unseen code can surprise us; the rest is still checked.
        if os.environ.get("KERNELDIFF_DEBUG"):
            raise
        check.result.gaps[f"a fault in kerneldiff ended its check: {error!r}"] = None
        check.result.findings = check.result.groups.findings(task.name)
    return check.result


class _EntryCheck:
    def __init__(self, task: EntryTask) -> None:
        self.task, self.result = task, EntryResult(task.name, task.kernels)
        self.hints, self.effort, self.deadline = task.hints, task.effort, task.deadline
        self._measurers: dict[Configuration, Measurer] = {}
        self._paths: set[tuple[Kernel, tuple[str, str]]] = set()
        self._timeouts = 0

    def run(self) -> None:
        if self.task.probe:
            self._probe(self.task.probe)
        elif any(kernel.definition for kernel in self.task.kernels):
            self._examine()

    def _probe(self, target: Target) -> None:
        result, kernels = self.result, self.task.kernels
        try:
            samples = probe_samples(target, kernels)
        except NotCallable as error:
            result.obstacles = dict.fromkeys(kernels, str(error))
            return
        for sample in samples:
            bound = tuple(BoundKernel(kernel, sample) for kernel in kernels)
            configuration = Configuration(USUAL, sample.dtype, bound)
            (trial,) = configuration.run([ORDINARY])
            if (answer := ByProbe(configuration).answer(trial)).status != "ok":
                result.gaps[f"expected() failed for {sample.label}: {answer.message}"] = None
            for run in trial.runs:
                configuration.executed |= set(run.outcome.executed)
                if run.ran:
                    result.usual.setdefault(run.kernel, run)
                else:
                    result.obstacles.setdefault(run.kernel, run.outcome.message)
            if result.usual and not any(run.ran for run in trial.runs):
                why = trial.runs[-1].outcome.message
                result.gaps[f"{sample.label} ran in no release: {why}"] = None
            result.executed |= configuration.executed
            self._record(configuration, [trial])
        result.obstacles = {k: why for k, why in result.obstacles.items() if k not in result.usual}
        result.findings = result.groups.findings(result.entry)

    def _examine(self) -> None:
        result = self.result
        attempts = dict(zip(result.kernels, bind(result.kernels), strict=True))
        for kernel, one in attempts.items():
            kernel.require_covered(one.outcome)
            if kernel.definition and not one.ran:
                result.obstacles[kernel] = one.outcome.message or "it returns no array"
        ran = [one for one in attempts.values() if one.ran]
        if not any(one.finite for one in ran):
            why = "it gives NaN or Inf on the ordinary input that its signature suggests"
            result.obstacles |= {kernel: why for kernel, one in attempts.items() if one.ran}
            return
        bounds = [
            BoundKernel(kernel, one.sample, one.match, refusal=None if one.ran else one.outcome)
            for kernel, one in attempts.items()
        ]
        # Slow: Triton's interpreter takes a second for what the other back ends do in moments.
        if any((one.outcome.backend, one.outcome.device) == ("triton", "cpu") for one in ran):
            self.effort = min(self.effort, Effort.FRUGAL)
        if self.effort is Effort.GLANCE:
            result.glanced = True
            result.remarks["a wrapper of a checked kernel, so run in one shape and dtype"] = None
        assert ran[-1].sample
        settled = {USUAL.name: bounds}
        for step in plan(ran[-1].sample, any(one.match for one in ran), self.hints, self.effort):
            if step.variation is not USUAL and self._must_stop():
                break
            if (start := settled.get(step.variation.after)) and (found := self._take(step, start)):
                settled[step.variation.name] = found
        self._search_edges()

    def _must_stop(self) -> bool:
        if time.monotonic() > self.deadline:
            self.result.gaps["the budget ended before all its cases had run"] = None
        return time.monotonic() > self.deadline or self._timeouts >= _MOST_TIMEOUTS

    def _take(self, step: Step, usual: list[BoundKernel]) -> list[BoundKernel] | None:
        bounds = usual if step.gradients else [replace(bound, gradients=False) for bound in usual]
        opened = open_configuration(bounds, step.variation, next(iter(step.cases)))
        if opened is None:
            if step.variation is USUAL:
                why = "it ran the ordinary input once, and then failed on it"
                self.result.obstacles |= {
                    s.kernel: why for s in bounds if s.sample and not s.refusal
                }
            return None
        widest = opened[0]
        if step.variation is USUAL:
            self._note_usual(opened[1])
        ran = {(run.kernel, place) for run in opened[1].runs for place in run.outcome.executed}
        new_path = any(place in self.hints.changed for _, place in ran - self._paths)
        self._paths |= ran
        for dtype, cases in (step.on_new_path if new_path else step.cases).items():
            if dtype != widest.dtype:
                opened = None if self._must_stop() else in_another_dtype(widest, dtype)
            if opened is None:
                continue
            configuration, ordinary = opened
            for run in ordinary.runs:
                run.kernel.require_covered(run.outcome)
            self.result.executed |= configuration.executed
            self._record(configuration, [ordinary])
            if step.variation is USUAL:
                self.result.remarks |= dict.fromkeys(_new_dtypes(ordinary, dtype))
            cases = configuration.applicable(cases)
            for start in range(0, len(cases), _BATCH):
                if not (start and self._must_stop()):
                    self._measure(
                        configuration, cases[start : start + _BATCH], configuration is widest
                    )
        return list(widest.kernels)

    def _note_usual(self, ordinary: Trial) -> None:
        self.result.usual = {run.kernel: run for run in ordinary.runs if run.ran}
        last = list(self.result.usual.values())[-1].outcome
        if last.gradient_status != "ok":
            lines = self.result.gaps if last.gradient_status == "crashed" else self.result.remarks
            lines[f"its gradients did not run: {last.gradient_message}"] = None

    def _measure(
        self, configuration: Configuration, cases: list[Case], hazards: bool = False
    ) -> list[Measurement]:
        trials = configuration.run(cases)
        gated = {slot.parameter for slot in configuration.sample.slots if slot.kind in DECAYS}
        variation = configuration.variation
        new_path = variation.sort is Sort.MODE or gated & set(variation.arrays)
        for trial in trials if hazards and new_path else ():
            if trial.case.overflows:
                for hazard in hidden_overflows(
                    self.result.entry, configuration.title(trial.case), trial
                ):
                    self.result.hazards.setdefault((hazard.path, hazard.line), hazard)
        return self._record(configuration, trials)

    def _record(self, configuration: Configuration, trials: list[Trial]) -> list[Measurement]:
        if configuration not in self._measurers:
            self._measurers[configuration] = Measurer(
                configuration, self.task.baseline, self.hints.scrubbed, self.task.public
            )
        for trial in trials:
            for run in (run for run in trial.runs if run.outcome.status == "timeout"):
                self._timeouts += 1
                where = f"{configuration.title(trial.case)} in {run.kernel.version}"
                self.result.gaps[f"{where}: {run.outcome.message}"] = None
        measurements = [
            one for trial in trials for one in self._measurers[configuration].measure(trial)
        ]
        for measurement in measurements:
            # Among the many points of a sweep, some differ by a few times through chance alone.
            swept = measurement.case and measurement.case.shows_magnitude
            if not (
                swept and measurement.judgement.verdict in (Verdict.IMPROVED, Verdict.WORSENED)
            ):
                self.result.groups.add(measurement)
        return measurements

    def _search_edges(self) -> None:
        """A sweep can also turn up verdicts, between the two releases' edges."""
        result, edges = self.result, {}
        findings = sorted(result.groups.findings(result.entry), key=_edge_priority)
        swept = [one for one in findings if _sweepable(one)][: _MOST_EDGES[self.effort]]
        for witness in (finding.witness for finding in swept if not self._must_stop()):
            configuration, case = witness.configuration, witness.case
            assert configuration and case
            # A steady gate gives a figure that a user can compare with their own model's.
            overflows = case.parameter == "gate scale" and bool(witness.worse.broken)
            for along in [STEADY_DECAY] * overflows + [case]:
                edge = find_edge(witness, along, partial(self._measure, configuration))
                if edge:
                    edges[_place(witness)] = edge
                    break
        result.findings = [
            replace(one, divergence=replace(one.divergence, edge=edges.get(_place(one.witness))))
            for one in result.groups.findings(result.entry)
        ]


def _new_dtypes(ordinary: Trial, dtype: str) -> Iterator[str]:
    for old, new in pairwise(run for run in ordinary.runs if run.ran):
        for key, (which, name) in new.results.items():
            if which is Pass.FORWARD and key in old.results:
                was = old.outcome.outputs[old.results[key][1]].dtype
                if (now := new.outcome.outputs[name].dtype) != was:
                    what = f"{short(new.kernel.version)}'s {output_name(key[1])}"
                    yield f"for {dtype} input, {what} is {now}, was {was}"


def _place(witness: Measurement) -> object:
    case, symptom = witness.case and witness.case.title, bool(witness.worse.broken)
    return witness.new.kernel, witness.configuration, witness.key[0], case, symptom


def _sweepable(finding: Witnessed) -> bool:
    witness = finding.witness
    if not (witness.case and witness.case.parameter and witness.judgement.valid):
        return False
    if witness.judgement.verdict is Verdict.PRESENT and witness.old:
        # Wrong on both sides: worth a look only if the code differs, and the edge may have moved.
        differs = witness.old.kernel.digest != witness.new.kernel.digest
        return differs and bool(witness.worse.broken)
    return witness.judgement.oracle is not Oracle.NONE


def _edge_priority(finding: Witnessed) -> tuple[bool, bool, bool]:
    found = finding.divergence
    return found.pass_ is Pass.BACKWARD, found.verdict is Verdict.PRESENT, found.dtype != "float32"
