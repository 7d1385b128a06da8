"""One entry point through the releases: its events, and its health in each."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from kerneldiff.commands.history.faults import WRONG, Faults
from kerneldiff.commands.history.reading import Series
from kerneldiff.engine import EntryResult, Kernel, Survey, Witnessed, differs, result_in
from kerneldiff.model import Cell, Health, Oracle, Pass, Verdict
from kerneldiff.support import short

_MOST_NAMED = 4


class Chronicle:
    def __init__(self, result: EntryResult, survey: Survey, series: Series) -> None:
        self._result, self._series = result, series
        stand_ins = survey.stand_ins(result)
        self._kernels = {code.release.version: kernel for code, kernel in stand_ins.items()}
        entry = next((one for one, its in survey.entries.items() if its is result), None)
        pairs = zip(series.codes, entry.definitions if entry else (), strict=False)
        self._absent = {code.release.version for code, found in pairs if not found}
        start = series.versions.index(series.codes[0].release.version)
        self._unstudied = set(series.versions[:start])  # They lack all that `--only` names.
        if series.versions[start] in self._absent:
            self._absent |= self._unstudied - series.unread
        self._faults: dict[tuple[str, Pass], Faults] = defaultdict(Faults)
        self._wrong: dict[Kernel, float | None] = {}
        self._clean_dtypes: dict[Kernel, tuple[str, ...]] = {}
        self._follow()

    @property
    def ran_anywhere(self) -> bool:
        return bool(self._result.usual)

    def exists_in(self, version: str) -> bool:
        return version not in self._absent

    def is_unheard(self, version: str) -> bool:
        """Whether the release may have the entry point, and we know nothing of how it fares."""
        kernel = self._kernels.get(version)
        heard = kernel is not None and (
            kernel in self._wrong or self._result.groups.cases.get(kernel)
        )
        return self.exists_in(version) and not heard

    def events(self) -> list[Witnessed]:
        told = [one for faults in self._faults.values() for one in faults.told()]
        return [self._placed(self._unless_undone(one)) for one in told]

    def cells(self) -> Iterator[Cell]:
        judged = bool(self._result.groups.oracles - {Oracle.NONE}) and not self._result.glanced
        for version in self._series.versions:
            kernel, error = self._kernels.get(version), None
            if not self.exists_in(version):
                health = Health.ABSENT
            elif kernel in self._wrong:
                health, error = Health.WRONG, self._wrong[kernel]
            else:
                health = Health.CLEAN if judged and not self.is_unheard(version) else Health.UNKNOWN
            dtypes = self._clean_dtypes.get(kernel, ()) if judged and kernel else ()
            yield Cell(
                entry=self._result.entry,
                release=version,
                health=health,
                error=error,
                clean_dtypes=dtypes,
            )

    def _follow(self) -> None:
        result, groups, error = self._result, self._result.groups, None
        telling = {_thread(one) for one in result.findings if not _is_standing_limit(one)}
        for kernel in result.kernels:
            found = [one for one in result.findings if one.witness.new.kernel is kernel]
            ran = groups.cases.get(kernel, set())
            if not (ran or found or kernel.version in self._absent):
                continue  # What was wrong before is taken to be so until a release says otherwise.
            for thread in dict.fromkeys([*self._faults, *map(_thread, found)]):
                wrong = {
                    title for v in WRONG for title in groups.titles.get((kernel, *thread, v), ())
                }
                own = [one for one in found if _thread(one) == thread]
                self._faults[thread].advance(kernel, own, wrong)
            faulty = {dtype for (dtype, _), faults in self._faults.items() if faults.wrong}
            self._clean_dtypes[kernel] = tuple(sorted({dtype for _, dtype in ran} - faulty))
            if any(faults.wrong for thread, faults in self._faults.items() if thread in telling):
                error = groups.worst.get(kernel, error)
                self._wrong[kernel] = None if error == math.inf else error
            elif found and not ran:
                self._wrong[kernel] = None  # It refuses all that it used to take.

    def _unless_undone(self, finding: Witnessed) -> Witnessed:
        """No oracle calls a change back a fix, so the last result is held against the first."""
        found, witness = finding.divergence, finding.witness
        if not (found.verdict is Verdict.CHANGED and found.remains and witness.old):
            return finding
        if witness.judgement.of_form:
            return finding
        ran = [kernel for kernel in self._result.kernels if self._result.groups.cases.get(kernel)]
        if len(ran) < 3:
            return finding
        first, last = result_in(witness, ran[0]), result_in(witness, ran[-1])
        remains = differs(witness, first, last) is not False
        return replace(finding, divergence=replace(found, remains=remains))

    def _placed(self, finding: Witnessed) -> Witnessed:
        """Between the last release known to be without it and the first known to have it."""
        found, old, versions = finding.divergence, finding.witness.old, self._series.versions
        before = versions[: versions.index(found.release)]
        alike = [one for one in before if old and self._kernels.get(one) is old.kernel]
        previous = alike[-1] if alike else None
        gap = before[before.index(previous) + 1 :] if previous else before
        notes = []
        if gap and previous:
            notes.append(
                f"it happened after {short(previous)} and no later than {short(found.release)}: "
                f"{_listing(gap)} could not run"
            )
        elif gap:
            why = "could not run" if self._unstudied.isdisjoint(gap) else "did not run"
            notes.append(f"it may be older: {_listing(gap)} {why}")
        if found.remains and found.verdict is not Verdict.FIXED and self.is_unheard(versions[-1]):
            notes.append(f"{short(versions[-1])} could not run, so it may have changed since")
        placed = replace(found, previous=previous, notes=(*notes, *found.notes))
        return replace(finding, divergence=placed)


def _thread(finding: Witnessed) -> tuple[str, Pass]:
    return finding.divergence.dtype, finding.divergence.pass_


def _is_standing_limit(finding: Witnessed) -> bool:
    """An overflow of float16 that it has always had does not tell one release from another."""
    found, case = finding.divergence, finding.witness.case
    always = found.verdict is Verdict.PRESENT or found.state_old == "absent"
    return always and case is not None and case.dtypes == ("float16",)


def _listing(versions: tuple[str, ...]) -> str:
    if len(versions) > _MOST_NAMED:
        return f"{short(versions[0])} to {short(versions[-1])}"
    return ", ".join(map(short, versions))
