"""Records the calls that the newest release's tests make of some entry points."""

import math
import posixpath
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import zip_longest

from kerneldiff.discovery import PLAIN, framework_among
from kerneldiff.engine.digests import whole_digest
from kerneldiff.engine.samples.observed import Observed
from kerneldiff.engine.samples.recordings import RecordedCall
from kerneldiff.engine.samples.sandboxed import JobResult, job_site, own_modules, run_job
from kerneldiff.engine.samples.suites import ChosenTest, Suite, with_tests
from kerneldiff.model import Origin, Skipped
from kerneldiff.options import Options
from kerneldiff.running import Runner
from kerneldiff.sources import answers, named_repository
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.support import short

_TESTS_FOR_ONE, _ALWAYS_ALLOWED, _AT_ONCE = 3, 30, 16
_PARAMETER_SETS, _OF_A_CHANGED_TEST = 3, 6
_MOST_VALUES = 1 << 14  # Of one array: enough for its indices, offsets and masks.
_SHARE_OF_TIMEOUT = 0.3
_SHARE_OF_BUDGET = 0.15  # For one batch, and for all that are begun before any kernel has run.
_MOST_NOTES = 3
_NEAREST = 60  # Of the definitions that a test reaches.
_LEFT_OUT = JobResult(failure="some were left out, for lack of time")


@dataclass(eq=False)
class TestBatch:
    """Tests that one process runs, each with an entry point that it is read for."""

    pairs: Sequence[tuple[Definition, ChosenTest]]
    result: JobResult = field(default_factory=JobResult)

    def tests(self, definition: Definition | None) -> bool:
        return any(wanted == definition for wanted, _ in self.pairs)


class PackageTests:
    """Safe to share between threads, each with entry points of its own."""

    def __init__(self, observed: Observed, options: Options, runner: Runner) -> None:
        self._observed, self._options, self._runner = observed, options, runner
        self._code = observed.codes[-1]
        self._whole = cache(self._with_tests)
        self._taken: set[tuple[Definition, ChosenTest]] = set()
        self._has_looked = False
        self._most_seconds = (options.budget or math.inf) * _SHARE_OF_BUDGET
        self._first_recorded = math.inf
        self._lock = threading.Lock()

    def batches(self, wanted: Sequence[Definition], only_changed: bool) -> list[TestBatch]:
        """Of the tests that no earlier batch holds for them."""
        if self._options.tests == "none" or not wanted:
            return []
        with self._lock:
            if not only_changed:
                self._look_upstream()
            rows = [self._unread(one, only_changed)[:_TESTS_FOR_ONE] for one in wanted]
        # Every entry point's best test comes before any one's second.
        ranked = [pair for column in zip_longest(*rows) for pair in column if pair]
        most = max(_ALWAYS_ALLOWED, 2 * len(wanted))
        tests = list(dict.fromkeys(test for _, test in ranked))[:most]
        tests.sort(key=lambda test: test.path)
        # An even number, whatever --jobs is, so that two cores are busy and recordings repeat.
        count = 2 * math.ceil(len(tests) / (2 * _AT_ONCE)) if len(tests) > _AT_ONCE else 1
        parts = [tests[start::count] for start in range(count) if tests]  # Slow ones cluster.
        batches = [TestBatch([pair for pair in ranked if pair[1] in part]) for part in parts]
        self._taken.update(pair for batch in batches for pair in batch.pairs)
        return batches

    def record(self, batch: TestBatch, ahead: bool) -> None:
        """`ahead` of the kernels, which must be left time."""
        self._first_recorded = min(self._first_recorded, now := time.monotonic())
        late = ahead and now > self._first_recorded + self._most_seconds
        result = batch.result = _LEFT_OUT if late else self._record(batch.pairs)
        for note in [*filter(None, [result.failure]), *result.notes][:_MOST_NOTES]:
            self._observed.notes[f"The tests of {short(self._code.release.version)}: {note}"] = None

    def hear(self, batch: TestBatch, wanted: Definition) -> None:
        names, calls = {one.dotted for one, _ in batch.pairs}, batch.result.calls
        others = [call for call in calls if call.dotted not in names]
        for call in (call for call in calls if call.dotted == wanted.dotted):
            references = dict(self._references(call, others))
            self._observed.hear(call, self._code, Origin.TESTS, references)

    def _look_upstream(self) -> None:
        """For a release that ships no tests."""
        options, release = self._options, self._code.release
        if options.tests or options.offline or self._has_looked or not self._suite.is_empty:
            return
        self._has_looked = True
        if not (url := named_repository(release)):
            return
        note = f"{url} did not answer. --tests can name a copy of its tests."
        if answers(url):
            self._options = replace(options, tests=url)
            self._whole.cache_clear()
            del self._suite
            note = f"{release.name} ships no tests, so those of {url} were read."
        self._observed.notes[note] = None

    def _unread(self, one: Definition, only_changed: bool) -> list[tuple[Definition, ChosenTest]]:
        pairs = ((one, test) for test in self._suite.tests_of(self._code, one, only_changed))
        return [pair for pair in pairs if pair not in self._taken]

    @cached_property
    def _suite(self) -> Suite:
        first = self._observed.codes[0]
        older = None if first is self._code else self._whole(first).release
        return Suite(self._whole(self._code).release, older)

    def _with_tests(self, code: CodeIndex) -> CodeIndex:
        release = with_tests(code.release, self._options)
        return code if release is code.release else CodeIndex(release, self._options)

    def _record(self, pairs: Sequence[tuple[Definition, ChosenTest]]) -> JobResult:
        wanted, tests = {one for one, _ in pairs}, list(dict.fromkeys(test for _, test in pairs))
        self._options.progress(f"Recording the calls of {len(tests)} tests")
        code, whole = self._code, self._whole(self._code)
        imported = code.imported_packages({d.path for one in wanted for d in code.reach(one)})
        stated = needed_by(tests, whole)
        framework = (framework_among(imported) or framework_among(stated) or ["numpy"])[0]
        site = job_site(self._runner, whole.release, framework, imported | stated, {"pytest"})
        if isinstance(site, Skipped):
            return JobResult(failure=site.why)
        given = {
            "framework": framework,
            "modules": own_modules(code.release),
            "wanted": sorted(one.dotted for one in wanted),
            "references": PLAIN.pattern,
            "tests": {
                f"{test.path}::{test.name}": _OF_A_CHANGED_TEST if test.changed else _PARAMETER_SETS
                for test in tests
            },
            "most_values": _MOST_VALUES,
            "seconds": min(self._options.timeout * _SHARE_OF_TIMEOUT, self._most_seconds),
        }
        return run_job(self._runner, site, whole_digest(whole), "tests", given)

    def _references(
        self, call: RecordedCall, others: Sequence[RecordedCall]
    ) -> Iterator[tuple[CodeIndex, tuple[CodeIndex, Definition]]]:
        """A release's own, where it has one: a formula that changed in both is not a fix."""
        newest = self._whole(self._code)
        if found := _reference(call, others, newest):
            for code in self._observed.codes:
                whole = self._whole(code)
                own = found.path in whole.release.files and whole.resolve(
                    found.path, found.qualname
                )
                yield code, (whole, own) if isinstance(own, Definition) else (newest, found)


def needed_by(tests: Sequence[ChosenTest], code: CodeIndex) -> frozenset[str]:
    """What they import, and Triton if they call a kernel: a reference's test calls one first."""
    files = {test.path for test in tests}
    found = (code.resolve(test.path, test.name.replace("::", ".")) for test in tests)
    near = (code.nearest(one, _NEAREST) for one in found if isinstance(one, Definition))
    called = code.imported_packages({one.path for reached in near for one in reached})
    return code.imported_packages({*files, *_conftests(code, files)}) | (called & {"triton"})


def _conftests(code: CodeIndex, files: set[str]) -> Iterator[str]:
    for path in files:
        while path:
            path = posixpath.dirname(path)
            if (found := posixpath.join(path, "conftest.py")) in code.release.files:
                yield found


def _reference(
    call: RecordedCall, others: Sequence[RecordedCall], code: CodeIndex
) -> Definition | None:
    """What the same test gave arrays of the same shapes. It counts only if it then agrees."""

    def shapes(one: RecordedCall) -> list[tuple[int, ...]]:
        return sorted(array.shape for array in one.arrays.values())

    for other in (one for one in others if one.test == call.test and shapes(one) == shapes(call)):
        # A test's module is named by how pytest imported it.
        path = other.test.partition("::")[0]
        found = code.lookup(other.dotted) or code.resolve(path, other.qualname)
        # A test's other helpers compare arrays, or call the kernel itself.
        if not isinstance(found, Definition) or found.qualname.startswith(("assert", "check")):
            continue
        if code.lookup(call.dotted) not in code.reach(found):
            return found
    return None
