"""Puts divergences to the experiments that prove their causes."""

from dataclasses import replace

from kerneldiff.commands.blame.edit_sets import FileEdits, StatementEdits
from kerneldiff.commands.blame.edits.counterparts import Counterparts
from kerneldiff.commands.blame.experiments import Experiments
from kerneldiff.commands.blame.inquiry import Inquiry, Precedents
from kerneldiff.engine import UNPROVEN, EntryResult, Probe, Transition, Witnessed
from kerneldiff.judging import IMPROVEMENTS
from kerneldiff.model import Divergence, Pass
from kerneldiff.options import Options
from kerneldiff.static import CodeIndex, Definition


def turn(finding: Witnessed) -> tuple[bool, bool, bool]:
    """The plainest first, since what explains one divergence is tried first on the others."""
    found = finding.divergence
    return not found.valid_input, found.pass_ is Pass.BACKWARD, found.verdict in IMPROVEMENTS


def _moved(step: Transition, results: list[EntryResult]) -> dict[str, str]:
    """An entry point is the same function under its new name, however much it changed."""
    moved = dict(step.static.moved)
    for result in results:
        match [side.definition for side in result.kernels]:
            case [Definition() as old, Definition() as new] if old.dotted != new.dotted:
                if step.new.lookup(old.dotted) in (None, new) and old.dotted not in moved.values():
                    moved.setdefault(new.dotted, old.dotted)
    return moved


class Investigator:
    def __init__(self, step: Transition, results: list[EntryResult], options: Options) -> None:
        self._step, self._options = step, options
        self._releases = Counterparts(step.old, step.new, _moved(step, results))
        self._files = FileEdits(self._releases)
        self._edit_sets: dict[str, StatementEdits] = {}
        self._precedents = Precedents()

    def settle(
        self, result: EntryResult, finding: Witnessed, deadline: float, most: int | None = None
    ) -> Divergence:
        found, old = finding.divergence, finding.witness.old
        found = replace(found, notes=tuple(n for n in found.notes if not n.endswith(UNPROVEN)))
        finding = replace(finding, divergence=found)
        if found.attribution == "toolchain":
            return found
        if old and old.outcome.status == "absent":
            why = "the old release lacks this entry point or option, so no edit can be tested"
            return replace(found, notes=(*found.notes, why))
        self._options.progress(f"Blaming {found.entry}: {found.verdict} in {found.dtype}")
        if result.entry not in self._edit_sets:
            roots = self._roots(result, self._step.old), self._roots(result, self._step.new)
            self._edit_sets[result.entry] = StatementEdits(
                self._releases, roots, self._step.static.changes
            )
        experiments = Experiments(finding, deadline, most)
        edit_sets = self._edit_sets[result.entry], self._files
        return Inquiry(finding, experiments, self._precedents).conclude(edit_sets)

    def _roots(self, result: EntryResult, code: CodeIndex) -> set[Definition]:
        """The entry point, and all that was seen to run: a call graph misses dynamic dispatch."""
        roots = {
            side.definition for side in result.kernels if side.code is code and side.definition
        }
        for path in {path for path, _ in result.executed}:
            roots |= {
                one
                for one in code.definitions(path)
                if (path, one.qualname.rpartition(".")[2]) in result.executed
            }
        for file in self._options.probes:
            if file.stem == result.entry:
                roots |= Probe(file).reach(code) or set()
        return roots
