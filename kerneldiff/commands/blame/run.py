"""Compares two releases, then takes their divergences one by one."""

import time
from dataclasses import replace

from kerneldiff.commands.blame.investigator import Investigator, turn
from kerneldiff.commands.diff import read_pair, run_pair
from kerneldiff.engine import static_report, with_survey
from kerneldiff.model import Report, Verdict
from kerneldiff.options import Options
from kerneldiff.running import Runner
from kerneldiff.sources import Release

_SHARE_TO_FIND = 0.5  # Of `--budget`. Experiments get the rest, and whatever is left over.


def prove_causes(old: Release, new: Release, options: Options) -> Report:
    deadline = options.deadline
    step = read_pair(old, new, options)
    report = static_report("blame", [old, new], [step.static], options)
    with Runner(options) as runner:
        survey = run_pair(step, options, runner, _SHARE_TO_FIND)
        investigator = Investigator(step, survey.results, options)
        work = [
            (result, finding)
            for result in survey.results
            for finding in result.findings
            if finding.witness.old and finding.divergence.verdict is not Verdict.PRESENT
        ]
        work.sort(key=lambda item: turn(item[1]))
        for done, (result, finding) in enumerate([] if survey.halted else work, 1):
            # One tangled divergence must leave time for the others.
            until = deadline if done == len(work) else (time.monotonic() + deadline) / 2
            settled = replace(finding, divergence=investigator.settle(result, finding, until))
            result.findings[result.findings.index(finding)] = settled
        return with_survey(report, survey, options, runner.sandbox)
