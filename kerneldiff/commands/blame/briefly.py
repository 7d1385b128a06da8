"""For `diff`: proves a cause where a few experiments can."""

from dataclasses import replace

from kerneldiff.commands.blame.investigator import Investigator, turn
from kerneldiff.engine import EntryResult, Survey, Transition, Witnessed
from kerneldiff.judging import IMPROVEMENTS
from kerneldiff.model import Divergence
from kerneldiff.options import Options
from kerneldiff.support import in_parallel

_MOST_SUSPECTS, _MOST_EXPERIMENTS, _MOST_INQUIRIES = 4, 6, 2


def prove_briefly(step: Transition, survey: Survey, options: Options) -> None:
    """One divergence stands for all with the same suspects: theirs are only put in its order."""
    alike: dict[object, list[tuple[EntryResult, Witnessed]]] = {}
    work = [(result, one) for result in survey.results for one in result.findings]
    for result, finding in sorted(work, key=lambda item: turn(item[1])):
        found = finding.divergence
        if 1 < finding.suspects <= _MOST_SUSPECTS and found.valid_input:
            question = frozenset(found.causes), found.verdict in IMPROVEMENTS
            alike.setdefault(question, []).append((result, finding))
    groups = list(alike.values())[:_MOST_INQUIRIES]

    def settle(group: list[tuple[EntryResult, Witnessed]]) -> Divergence:
        investigator = Investigator(step, survey.results, options)
        return investigator.settle(*group[0], options.deadline, _MOST_EXPERIMENTS)

    for group, settled in zip(groups, in_parallel(settle, groups, options.jobs), strict=True):
        proven = {(cause.path, cause.line) for cause in settled.causes if cause.proven}
        for result, finding in group if proven else ():
            found = settled if finding is group[0][1] else _reordered(finding.divergence, proven)
            result.findings[result.findings.index(finding)] = replace(finding, divergence=found)


def _reordered(found: Divergence, proven: set[tuple[str, int]]) -> Divergence:
    causes = sorted(found.causes, key=lambda cause: (cause.path, cause.line) not in proven)
    return replace(found, causes=tuple(causes))
