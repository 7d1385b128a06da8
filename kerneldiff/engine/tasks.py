"""Gives an entry point its environments and its task, and its findings their suspects."""

import threading
from collections.abc import Sequence, Set
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from kerneldiff.engine.digests import Escaped, Keyed, keyed_by, whole_digest
from kerneldiff.engine.entry import EntryTask, check_entry
from kerneldiff.engine.explaining.suspects import with_suspects
from kerneldiff.engine.groups import Witnessed
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.samples.observed import Observed
from kerneldiff.engine.samples.probes import Probe
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.aims import Aim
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
        baseline: bool,
        deadline: float,
    ) -> None:
        self._survey, self._selection = survey, survey.selection
        self._codes, self._transitions = survey.selection.codes, survey.selection.transitions
        self._options, self._runner, self._baseline = options, runner, baseline
        self._observed, self.deadline = observed, deadline
        self._prepared: dict[str, list[Site | Skipped]] = {}
        self._rehearsed: dict[object, Future[EntryResult | None]] = {}
        self._lock = threading.Lock()

    def _hints(self, entry: Entry, effort: Effort, settled: Set[Aim]) -> Hints:
        reach = self._selection.reach(entry)
        found = hints(self._transitions, self._selection.aims, reach, self._options.focus)
        if entry.named or not self._selection.is_crowded:
            return found
        # A shared helper lies beneath dozens, and each would search for the same line of it.
        own = {aim for one in self._selection.changed if entry in one.routes for aim in one.aims}
        # But the option that leads there may be the one to stress, so a closer look seeks them all.
        own = own - settled if effort <= Effort.LIGHT else set(found.aims)
        own = {aim for aim in own if not is_peripheral(aim.statement.path)}
        return replace(found, crowded=True, others=frozenset(found.aims) - own)

    def check(self, entry: Entry, effort: Effort, settled: Set[Aim]) -> EntryResult:
        """`settled` are the changed statements that other entry points have checked."""
        hints = self._hints(entry, effort, settled)
        rehearsed = self._rehearsed.pop(self._question(entry, effort, hints), None)
        return (rehearsed and rehearsed.result()) or self._widening(entry, effort, hints)

    def rehearse(self, entry: Entry, effort: Effort, settled: Set[Aim]) -> None:
        """Keeps the result for `check`, should that come to ask just the same."""
        hints, result = self._hints(entry, effort, settled), None
        rehearsed = self._rehearsed[self._question(entry, effort, hints)] = Future()
        try:
            result = self._widening(entry, effort, hints)
        finally:
            rehearsed.set_result(result)

    def _question(self, entry: Entry, effort: Effort, hints: Hints) -> object:
        """All that a result depends on. Calls are only ever added, so their count names them."""
        return entry, effort, hints, self._observed.count(entry.definitions)

    def _widening(self, entry: Entry, effort: Effort, hints: Hints) -> EntryResult:
        check = partial(self._check, entry, effort, hints)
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
        kernels = self._kernels(self._sites(entry.framework), entry, keys)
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
        result = self._with_suspects(check_entry(task))
        result.heard = self._observed.count(entry.definitions)
        return result

    def probe(self, probe: Probe) -> EntryResult:
        packages = frozenset().union(*map(probe.packages, self._codes))
        sites = self._runner.prepare([code.release for code in self._codes], packages)
        # A probe can reach code in ways that no call graph sees, so every file counts.
        keys = [(whole_digest(code), None) for code in self._codes]
        if not (kernels := self._kernels(sites, None, keys)):
            return EntryResult(probe.name, kernels)
        aims, target = Hints(aims=tuple(self._selection.aims)), probe.target(packages)
        task = EntryTask(probe.name, kernels, aims, baseline=self._baseline, probe=target)
        return self._with_suspects(check_entry(task))

    def _sites(self, framework: str) -> list[Site | Skipped]:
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
                packages -= _RIVALS.get(framework, set())
                releases = [code.release for code in self._codes]
                self._prepared[framework] = self._runner.prepare(releases, frozenset(packages))
            return self._prepared[framework]

    def _kernels(
        self, sites: list[Site | Skipped], entry: Entry | None, keys: Sequence[Keyed]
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

    def _with_suspects(self, result: EntryResult) -> EntryResult:
        result.findings = [self._suspected(finding, result) for finding in result.findings]
        return result

    def _suspected(self, finding: Witnessed, result: EntryResult) -> Witnessed:
        old, new = finding.witness.old, finding.witness.new
        if old is None:
            return finding
        steps = self._transitions[
            self._codes.index(old.kernel.code) : self._codes.index(new.kernel.code)
        ]
        aims = [aim for aim in self._selection.aims if any(aim.step is step for step in steps)]
        changes = [one for step in steps for one in step.static.changes]
        return with_suspects(finding, aims, changes, result.usual.values())


def _same_code(one: Kernel, other: Kernel) -> bool:
    same_toolchain = one.site.environment.key == other.site.environment.key
    return one.digest == other.digest and (same_toolchain or not one.digest)
