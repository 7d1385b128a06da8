"""From one sample: the planned cases, then the way to the changed lines, then joint draws."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from kerneldiff.discovery import Sample, is_kernel_body
from kerneldiff.engine.configuration import BoundKernel, Configuration, Trial
from kerneldiff.engine.search.calibration import compile_ahead, in_another_dtype, open_configuration
from kerneldiff.engine.search.conditions import ways_to
from kerneldiff.engine.search.defaults import with_equal_defaults
from kerneldiff.engine.search.draws import Draws
from kerneldiff.engine.search.hazards import hidden_overflows
from kerneldiff.engine.search.launches import proven_same
from kerneldiff.engine.search.plan import WORK, Effort, SearchPlan, SearchStep, effort_for, is_long
from kerneldiff.engine.search.variations import USUAL, Sort, Variation
from kerneldiff.engine.selection.aims import Aim, Trace
from kerneldiff.engine.selection.hints import Hints
from kerneldiff.engine.trials import Trials, are_one_program
from kerneldiff.judging import policy
from kerneldiff.model import Regime, Verdict
from kerneldiff.operations import DECAYS, Case


class SampleSearch:
    def __init__(
        self,
        bounds: Sequence[BoundKernel],
        trials: Trials,
        hints: Hints,
        effort: Effort,
        public: bool,
        baseline: bool,
    ) -> None:
        self._bounds, self._defaults = with_equal_defaults(bounds)
        self._trials, self._result, self._hints = trials, trials.result, hints
        self._effort, self._public, self._baseline = effort, public, baseline
        self._settled: dict[str, Sequence[BoundKernel]] = {USUAL.name: self._bounds}
        self._telling: list[Configuration] = []  # The changed code matters in these.
        self._touched: set[Aim] = set()
        self._on_target: list[Configuration] = []  # Their ordinary input runs a changed line.
        self._openers: list[Variation] = []  # Options that were the first to reach one.

    def run(self) -> None:
        trials, result = self._trials, self._result
        able = [bound for bound in self._bounds if bound.sample and not bound.refusal]
        sample = able[-1].sample
        assert sample
        opened = open_configuration(self._bounds, USUAL, sample.dtype)
        if opened is None:
            why = "it ran the ordinary input once, and then failed on it or read out of bounds"
            result.obstacles |= {b.kernel: why for b in able if b.kernel not in result.usual}
            return
        self._note_usual(opened[1])
        plan = self._plan(sample, *opened)
        result.effort = plan.effort
        self._take(plan.usual, opened)
        if self._has_answer():  # It may now be worth less.
            plan = self._plan(sample, *opened)
        for step in plan.steps(self._defaults, self._has_answer):
            if self._is_worth(step, plan):
                self._vary(step)
        work = WORK[plan.effort]
        trials.settle_branches(work.branches)
        usual = self._settled[USUAL.name]
        # Each try is made in every release that has a line to reach.
        conditions = 0 if plan.is_users else work.conditions // max(len(usual) // 2, 1)
        hints = self._hints
        for variation in ways_to(self._sought, usual, hints.reach, conditions, hints.crowded):
            if trials.must_stop():
                break
            self._vary(plan.aimed(variation))
            trials.settle_branches(1)
        for step in plan.after(self._openers):
            if self._is_worth(step, plan):
                self._vary(step)
        if len(self._bounds) == 2 and not self._baseline and not self._has_answer():
            Draws(usual, self._on_target or self._telling, plan, trials).run(work)
            if plan.effort >= Effort.FRUGAL and self._may_be_same(opened[1]):
                result.same |= proven_same(self._telling)

    def _may_be_same(self, ordinary: Trial) -> bool:
        """Whether nothing moved, and changed lines remain in Triton kernels that were entered."""
        result, outcome = self._result, ordinary.runs[-1].outcome
        if (outcome.backend, outcome.device) != ("triton", "cpu") or self._trials.must_stop():
            return False
        left = (aim for aim in self._trials.missing() if aim.is_entered(result.trace))
        nodes = (aim.step.new.node(user) for aim in left for user in aim.statement.users)
        in_kernel = (isinstance(one, ast.FunctionDef) and is_kernel_body(one) for one in nodes)
        return not any(result.groups.drift.values()) and any(in_kernel)

    def _sought(self) -> list[Aim]:
        return [aim for aim in self._trials.missing() if aim not in self._hints.others]

    def _plan(self, sample: Sample, usual: Configuration, ordinary: Trial) -> SearchPlan:
        outcome = [run.outcome for run in ordinary.runs if run.ran][-1]
        is_eager = sample.signature.target.framework != "jax"
        found = not self._baseline and (self._has_answer() if is_eager else self._has_enough())
        effort = effort_for(self._effort, self._hints, is_eager, outcome, found)
        seed = self._bounds[0].seed
        return SearchPlan(sample, usual.has_definition, self._hints, effort, self._public, seed)

    def _has_answer(self) -> bool:
        """Whether the releases differ on valid input: for the worse, or on a mild one."""
        return any(
            group[3] is not Verdict.PRESENT
            and witness.judgement.valid
            and (group[3] is Verdict.INTRODUCED or not witness.case.harsh)
            for group, witness in self._result.groups.witnesses.items()
        )

    def _is_worth(self, step: SearchStep, plan: SearchPlan) -> bool:
        spared = plan.can_be_spared(step.variation) and self._has_enough()
        return not (self._trials.must_stop() or spared or self._is_settled())

    def _has_enough(self) -> bool:
        """Whether it is slow to compile, and newly wrong on input that training can reach."""
        is_dear = is_long(*(run.outcome for run in self._result.usual.values()))
        has_regression = any(
            group[3] is Verdict.INTRODUCED and witness.regime is not Regime.EXTREME
            for group, witness in self._result.groups.witnesses.items()
        )
        return is_dear and has_regression and not self._baseline

    def _is_settled(self) -> bool:
        """All changed lines ran, and the plainest call is newly wrong: more would tell nothing."""
        return (
            not self._baseline
            and any(
                group[3] in (Verdict.INTRODUCED, Verdict.CHANGED)
                and witness.configuration.variation is USUAL
                and witness.configuration.is_widest
                and witness.case.typical
                and witness.worse.size > policy.NOTABLE_IN_HALF
                for group, witness in self._result.groups.witnesses.items()
            )
            and len(self._hints.aims) == 1
            and not self._trials.missing()
        )

    def _vary(self, step: SearchStep) -> None:
        variation = step.variation
        start = self._settled.get(variation.after)
        if start is None or variation.name in self._settled:
            return
        bounds = start if step.gradients else [replace(b, gradients=False) for b in start]
        if opened := open_configuration(bounds, variation, next(iter(step.cases))):
            self._take(step, opened)

    def _take(self, step: SearchStep, first: tuple[Configuration, Trial]) -> None:
        widest, trials = first[0], self._trials
        touched = self._aims_in(first[1])
        by_dtype = step.on_new_path if touched - self._touched else step.cases
        if touched - self._touched and step.variation.count and step.variation.sort < Sort.BLOCKS:
            self._openers.append(step.variation)
        self._touched |= touched
        compile_ahead(widest, [dtype for dtype in by_dtype if dtype != widest.dtype])
        for dtype, cases in by_dtype.items():
            opened: tuple[Configuration, Trial] | None = first
            if dtype != widest.dtype:
                opened = None if trials.must_stop() else in_another_dtype(widest, dtype)
            if opened is None:
                continue
            configuration, ordinary = opened
            trials.judge(configuration, [ordinary])
            if not self._is_idle(ordinary):
                self._telling.append(configuration)
                if touched:
                    self._on_target.append(configuration)
            elif step.variation is not USUAL and not self._baseline:
                continue
            for number, batch in enumerate(configuration.batches(configuration.applicable(cases))):
                if not (number and trials.must_stop()):
                    self._measure(configuration, batch)
            trials.confirm()
        trials.confirm()
        self._settled[step.variation.name] = widest.kernels

    def _aims_in(self, trial: Trial) -> set[Aim]:
        trace = Trace()
        for run in trial.runs:
            trace.add_with_guarded(run.kernel.code, run.outcome, run.kernel.definition)
        return {aim for aim in self._hints.aims if aim.is_in(trace) or aim.was_in(trace)}

    def _is_idle(self, ordinary: Trial) -> bool:
        """Whether the edits play no part in this form of call, whatever its values."""
        runs = ordinary.runs
        if len(runs) != 2 or not self._hints.aims or not all(run.ran for run in runs):
            return False
        if runs[0].outcome.program and runs[1].outcome.program:
            return are_one_program(*runs)
        # Eager code may branch on a value, so it is enough that it enters a changed function.
        entered = {place for run in runs for place in run.outcome.executed}
        return entered.isdisjoint(self._hints.changed) and not self._aims_in(ordinary)

    def _note_usual(self, ordinary: Trial) -> None:
        result = self._result
        ran = {run.kernel: run.without_arrays() for run in ordinary.runs if run.ran}
        result.usual = ran | result.usual
        last = [run.outcome for run in ordinary.runs if run.ran][-1]
        if last.gradient_status != "ok":
            lines = result.gaps if last.gradient_status == "crashed" else result.remarks
            lines[f"its gradients did not run: {last.gradient_message}"] = None

    def _measure(self, configuration: Configuration, cases: list[Case]) -> None:
        trials = configuration.run(cases)
        # An overflow in a part that we call by guesswork says nothing about its real inputs.
        is_real = self._public or configuration.has_definition
        variation, wanted = (
            configuration.variation,
            is_real and WORK[self._result.effort].cases is None,
        )
        if wanted and configuration.is_widest and _may_take_new_path(configuration, variation):
            for trial in (trial for trial in trials if trial.case.overflows):
                title, backward = configuration.title(trial.case), variation is USUAL
                for hazard in hidden_overflows(self._result.entry, title, trial, backward):
                    self._result.hazards.setdefault((hazard.path, hazard.line), hazard)
        self._trials.judge(configuration, trials)


def _may_take_new_path(configuration: Configuration, variation: Variation) -> bool:
    gated = {slot.parameter for slot in configuration.sample.slots if slot.kind in DECAYS}
    return variation.sort is Sort.MODE or not gated.isdisjoint(variation.arrays)
