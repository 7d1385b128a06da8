"""Gives a look at an entry point its environments, its task and a process."""

import contextlib
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from kerneldiff.engine.checkers.checkers import CheckerLost, Checkers
from kerneldiff.engine.checking import EntryCheck, Venue
from kerneldiff.engine.digests import Escaped, Keyed, keyed_by, whole_digest
from kerneldiff.engine.entry import EntryTask
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.samples.observed import Observed
from kerneldiff.engine.samples.probes import Probe
from kerneldiff.engine.scheduling.seen import Look
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.entries import Entry
from kerneldiff.engine.selection.hints import Hints, hints
from kerneldiff.engine.selection.relevance import is_peripheral
from kerneldiff.engine.survey import Survey
from kerneldiff.environments import Site
from kerneldiff.model import Skipped
from kerneldiff.options import Options
from kerneldiff.running import Runner

_MOST_WIDENINGS, _MOST_EXTRA_FILES = 3, 6
# A package that serves both frameworks needs only one for an entry point.
_RIVALS = {"jax": {"torch"}, "torch": {"jax", "jax_triton", "flax"}}
_FOR_IMPORTS = 60  # So many entry points choose an environment's packages. It is mended for others.


class Tasks:
    def __init__(
        self,
        survey: Survey,
        observed: Observed,
        options: Options,
        runner: Runner,
        checkers: Checkers,
        baseline: bool,
        deadline: float,
    ) -> None:
        self._survey, self._selection = survey, survey.selection
        self._codes, self._transitions = survey.selection.codes, survey.selection.transitions
        self._options, self._runner, self._baseline = options, runner, baseline
        self._observed, self.deadline = observed, deadline
        self._checkers = checkers
        self._prepared: dict[str, Venue] = {}
        self._lock = threading.Lock()

    def _hints(self, look: Look) -> Hints:
        reach = self._selection.reach(look.entry)
        found = hints(self._transitions, self._selection.aims, reach, self._options.focus)
        if look.sought is None:
            return found
        own = {aim for aim in look.sought if not is_peripheral(aim.statement.path)}
        return replace(found, crowded=True, others=frozenset(found.aims) - own)

    def check(self, look: Look) -> EntryResult:
        check = partial(self._check, look.entry, look.effort, self._hints(look))
        extra: frozenset[str] = frozenset()
        for _ in range(_MOST_WIDENINGS):
            try:
                return check(extra)
            except Escaped as escaped:
                extra |= escaped.paths
                if len(extra) > _MOST_EXTRA_FILES:
                    break
        return check(None)

    def _check(
        self, entry: Entry, effort: Effort, hints: Hints, extra: frozenset[str] | None
    ) -> EntryResult:
        """`extra` are files that it is known to run besides its reach; None: any may be."""
        pairs = zip(self._codes, entry.definitions, strict=True)
        keys = [keyed_by(code, found, extra) if found else ("", None) for code, found in pairs]
        venue = self._venue(entry.framework)
        kernels = self._kernels(venue.sites, entry, keys)
        task = EntryTask(
            entry.name,
            kernels,
            hints,
            effort,
            public=not entry.is_part,
            baseline=self._baseline or len(kernels) == 1,
            deadline=self.deadline,
            seed=self._options.seed,
            calls=self._observed.calls(entry.definitions),
        )
        return self._run(task, venue)

    def probe(self, probe: Probe) -> EntryResult:
        packages = frozenset().union(*map(probe.packages, self._codes))
        sites = self._runner.prepare([code.release for code in self._codes], packages)
        # A probe can reach code in ways that no call graph sees, so every file counts.
        keys = [(whole_digest(code), None) for code in self._codes]
        if not (kernels := self._kernels(sites, None, keys)):
            return EntryResult(probe.name, kernels)
        aims, target = Hints(aims=tuple(self._selection.aims)), probe.target(packages)
        task = EntryTask(probe.name, kernels, aims, baseline=self._baseline, probe=target)
        return self._run(task, Venue(sites, packages))

    def _venue(self, framework: str) -> Venue:
        with self._lock:
            if framework not in self._prepared:
                selection, packages = self._selection, {framework}
                routes = [entry for target in selection.targets for entry in target.routes]
                entries = [e for e in selection.first or routes if not is_peripheral(e.place[0])]
                for entry in entries[:_FOR_IMPORTS]:
                    index, definition = entry.latest
                    if entry.framework == framework:
                        code = self._codes[index]
                        packages |= code.imported_packages({d.path for d in code.reach(definition)})
                imports = frozenset(packages - _RIVALS.get(framework, set()))
                sites = self._runner.prepare([code.release for code in self._codes], imports)
                self._prepared[framework] = Venue(sites, imports)
            return self._prepared[framework]

    def _kernels(
        self, sites: Sequence[Site | Skipped], entry: Entry | None, keys: Sequence[Keyed]
    ) -> list[Kernel]:
        kernels: list[Kernel] = []
        for index, (code, site) in enumerate(zip(self._codes, sites, strict=True)):
            if isinstance(site, Skipped):
                self._survey.skipped[site] = None
                continue
            self._survey.sites[code] = site
            definition = entry.definitions[index] if entry else None
            kernel = Kernel(self._runner, code, site, definition, *keys[index])
            if not (self._baseline and kernels and _same_code(kernels[-1], kernel)):
                kernels.append(kernel)
        return kernels

    def _run(self, task: EntryTask, venue: Venue) -> EntryResult:
        check = EntryCheck(task, self._runner, venue, self._transitions, self._selection.aims)
        for _ in range(2):  # Another check in that process may have been the cause.
            with contextlib.suppress(CheckerLost):
                return self._checkers.run(check, task.name)
        self._runner.note_trouble()
        why = "the process that judged it died twice, perhaps for want of memory"
        return EntryResult(task.name, task.kernels, gaps={why: None})


def _same_code(one: Kernel, other: Kernel) -> bool:
    same_toolchain = one.site.environment.key == other.site.environment.key
    return one.digest == other.digest and (same_toolchain or not one.digest)
