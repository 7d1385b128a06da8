"""Studies every entry point that matters, across one, two or many releases."""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kerneldiff.discovery import Candidate, bundled_reference
from kerneldiff.engine.digests import Escaped, Keyed, keyed_by, whole_digest
from kerneldiff.engine.entry import EntryTask, check_entry
from kerneldiff.engine.explaining.attribution import attribute
from kerneldiff.engine.explaining.suspects import hints, suspected_causes
from kerneldiff.engine.explaining.undecided import defer_to_oracles
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.samples import probes
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.entries import Entry, Place, Selection
from kerneldiff.engine.selection.transition import Transition
from kerneldiff.environments import Site
from kerneldiff.model import Skipped
from kerneldiff.options import Options
from kerneldiff.running import Runner
from kerneldiff.static import CodeIndex
from kerneldiff.support import in_parallel

# Without --budget: how many entry points that run get all their cases, and how many get any.
_IN_FULL, _IN_ALL, _MOST_TRIED = 8, 24, 60
_ROUNDS = 4
_MOST_WIDENINGS, _MOST_EXTRA_FILES = 3, 6


@dataclass
class Survey:
    selection: Selection
    results: list[EntryResult] = field(default_factory=list)
    sites: dict[CodeIndex, Site] = field(default_factory=dict)
    # Each release's stand-in, by entry point: the first of a run of releases with the same code.
    stand_ins: dict[str, dict[CodeIndex, Kernel]] = field(default_factory=dict)
    skipped: dict[Skipped, None] = field(default_factory=dict)
    entries: dict[Entry, EntryResult] = field(default_factory=dict)
    left_out: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def executed(self) -> set[tuple[str, str]]:
        return {place for result in self.results for place in result.executed}


def check_releases(
    codes: Sequence[CodeIndex],
    transitions: Sequence[Transition],
    options: Options,
    runner: Runner,
    baseline: bool = False,
) -> Survey:
    """`transitions` lead from each release to the next."""
    return _ReleasesCheck(codes, transitions, options, runner, baseline).run()


class _ReleasesCheck:
    def __init__(
        self,
        codes: Sequence[CodeIndex],
        transitions: Sequence[Transition],
        options: Options,
        runner: Runner,
        baseline: bool,
    ) -> None:
        self._codes, self._transitions = codes, transitions
        self._options, self._runner, self._baseline = options, runner, baseline
        self._deadline = time.monotonic() + (options.budget or math.inf)
        self._probes = [probes.Probe(path) for path in options.probes]
        options.progress("Finding entry points")
        self.survey = Survey(Selection(codes, transitions, options))
        self._prepared: dict[str, list[Site | Skipped]] = {}
        self._lock = threading.Lock()

    def run(self) -> Survey:
        survey = self.survey
        for probe in self._probes:
            survey.results.append(self._probe(probe))
        first = survey.selection.first
        self._examine_all([entry for entry in first if not entry.wrapped])
        wrappers = [entry for entry in first if entry.wrapped]
        for entry in wrappers:
            if any(survey.entries[one].operation for one in entry.wrapped if one in survey.entries):
                edited = any(t.definition.path == entry.place[0] for t in survey.selection.targets)
                entry.effort = Effort.LIGHT if edited else Effort.GLANCE
        self._examine_all(wrappers)
        for _ in range(_ROUNDS):
            self._examine_all(self._fallbacks())
        self._examine_all(self._references())
        defer_to_oracles(survey.selection, survey.entries)
        survey.notes += survey.selection.removals()
        for result in survey.results:
            result.findings = in_parallel(attribute, result.findings, self._options.jobs)
        return survey

    def _fallbacks(self) -> list[Entry]:
        """For each changed function that nothing has executed yet, the next way to reach it."""
        survey, executed, selection = self.survey, self.survey.executed, self.survey.selection
        chosen: dict[Entry, None] = {}
        for target in selection.targets:
            tried = [survey.entries[entry] for entry in target.routes if entry in survey.entries]
            untried = [entry for entry in target.routes if entry not in survey.entries]
            if any(entry in chosen or entry in survey.left_out for entry in untried):
                continue
            runs = [result for result in survey.results if target.ran(result.executed)]
            # Where nothing could say who is right, a caller that is a known operation can.
            undecided = any(s.undecided for s in runs) and not any(s.operation for s in runs)
            if target.ran(executed) and not undecided:
                continue
            confirmed = any(result.operation for result in tried)
            if undecided or confirmed:
                untried = list(filter(selection.names_operation, untried))
            for entry in untried[:1]:
                private = entry.place[1].startswith("_")
                if private or not selection.names_operation(entry):
                    entry.effort = Effort.LIGHT if confirmed else min(entry.effort, Effort.FRUGAL)
                chosen[entry] = None
        return list(chosen)

    def _references(self) -> list[Entry]:
        """They change too, and can be wrong."""
        found: dict[Entry, None] = {}
        for entry, result in self.survey.entries.items():
            index, kernel = entry.latest
            reference = (
                entry.public and result.usual and bundled_reference(self._codes[index], kernel)
            )
            if reference and not self.survey.selection.obstacle(index, reference):
                found[self.survey.selection.entry(index, Candidate(reference, 0, True))] = None
        fresh = [entry for entry in found if entry not in self.survey.entries]
        for entry in fresh:
            entry.effort = Effort.LIGHT
        return [entry for entry in fresh if entry not in self.survey.left_out]

    def _examine_all(self, entries: list[Entry]) -> None:
        survey, waiting = self.survey, list(entries)
        while waiting:
            room = len(waiting)
            if self._options.budget is None:
                ran = sum(bool(result.usual) for result in survey.entries.values())
                room = min((_IN_FULL if ran < _IN_FULL else _IN_ALL) - ran, room)
                room = min(_MOST_TRIED - len(survey.entries), room)
                for entry in waiting if ran >= _IN_FULL else ():
                    entry.effort = min(entry.effort, Effort.LIGHT)
            if room <= 0:
                break
            batch, waiting = waiting[:room], waiting[room:]
            results = in_parallel(self._examine, batch, self._options.jobs)
            for entry, result in zip(batch, results, strict=True):
                if result:
                    survey.entries[entry] = result
                    survey.results.append(result)
                else:
                    survey.left_out.append(entry)
        survey.left_out += waiting

    def _examine(self, entry: Entry) -> EntryResult | None:
        if time.monotonic() > self._deadline:
            return None
        self._options.progress(f"Running {entry.name}")
        extra: frozenset[str] = frozenset()
        for _ in range(_MOST_WIDENINGS):
            try:
                return self._result(entry, extra)
            except Escaped as escaped:
                extra |= escaped.paths
                if len(extra) > _MOST_EXTRA_FILES:
                    break
        return self._result(entry, None)

    def _result(self, entry: Entry, extra: frozenset[str] | None) -> EntryResult:
        """`extra` are files that it is known to run besides its reach; None: any may be."""
        pairs = zip(self._codes, entry.definitions, strict=True)
        keys = [keyed_by(code, found, extra) if found else ("", None) for code, found in pairs]
        kernels = self._kernels(entry.name, self._sites(entry.framework), entry, keys)
        reach = self.survey.selection.reach(entry)
        task = EntryTask(
            entry.name,
            kernels,
            hints(self._transitions, reach),
            entry.effort,
            entry.public,
            self._baseline or len(kernels) == 1,
            self._deadline,
        )
        return self._with_causes(check_entry(task), reach)

    def _probe(self, probe: probes.Probe) -> EntryResult:
        self._options.progress(f"Running the probe {probe.name}")
        packages = frozenset().union(*map(probe.packages, self._codes))
        sites = self._runner.prepare([code.release for code in self._codes], packages)
        # A probe can reach code in ways that no call graph sees, so every file counts.
        kernels = self._kernels(
            probe.name, sites, None, [(whole_digest(c), None) for c in self._codes]
        )
        if not kernels:
            return EntryResult(probe.name, kernels)
        result = check_entry(
            EntryTask(probe.name, kernels, baseline=self._baseline, probe=probe.target(packages))
        )
        reach = probe.reach(self._codes[-1]) or ()
        return self._with_causes(result, frozenset((one.path, one.qualname) for one in reach))

    def _sites(self, framework: str) -> list[Site | Skipped]:
        with self._lock:
            if framework not in self._prepared:
                selection, packages = self.survey.selection, {framework}
                entries = selection.first or [
                    e for target in selection.targets for e in target.routes
                ]
                for entry in entries[:_MOST_TRIED]:
                    index, definition = entry.latest
                    if entry.framework == framework:
                        code = self._codes[index]
                        packages |= code.imported_packages({d.path for d in code.reach(definition)})
                # A package that serves both frameworks needs only one for these entry points.
                packages -= {"torch"} if framework == "jax" else {"jax", "jax_triton", "flax"}
                releases = [code.release for code in self._codes]
                self._prepared[framework] = self._runner.prepare(releases, frozenset(packages))
            return self._prepared[framework]

    def _kernels(
        self, name: str, sites: list[Site | Skipped], entry: Entry | None, keys: Sequence[Keyed]
    ) -> list[Kernel]:
        kernels: list[Kernel] = []
        stand_ins = self.survey.stand_ins[name] = {}
        for index, (code, site) in enumerate(zip(self._codes, sites, strict=True)):
            if isinstance(site, Skipped):
                self.survey.skipped[site] = None
                continue
            self.survey.sites[code] = site
            definition = entry.definitions[index] if entry else None
            kernel = Kernel(self._runner, code, site, definition, *keys[index])
            if not (self._baseline and kernels and _same_code(kernels[-1], kernel)):
                kernels.append(kernel)
            stand_ins[code] = kernels[-1]
        return kernels

    def _with_causes(self, result: EntryResult, reach: frozenset[Place]) -> EntryResult:
        for index, finding in enumerate(result.findings):
            witness = finding.witness
            if witness.old:
                start, end = (
                    self._codes.index(run.kernel.code) for run in (witness.old, witness.new)
                )
                changes = [c for step in self._transitions[start:end] for c in step.static.changes]
                causes = suspected_causes(finding, changes, reach)
                result.findings[index] = replace(
                    finding, divergence=replace(finding.divergence, causes=causes)
                )
        return result


def _same_code(one: Kernel, other: Kernel) -> bool:
    same_toolchain = one.site.environment.key == other.site.environment.key
    return one.digest == other.digest and (same_toolchain or not one.digest)
