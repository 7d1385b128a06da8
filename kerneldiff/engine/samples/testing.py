"""Records the calls that a package's tests make of some entry points."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from kerneldiff.discovery import PLAIN, framework_among
from kerneldiff.engine.digests import whole_digest
from kerneldiff.engine.samples.recordings import RecordedCall
from kerneldiff.engine.samples.sandboxed import job_site, own_modules, run_job
from kerneldiff.engine.samples.suites import ChosenTest
from kerneldiff.model import Skipped
from kerneldiff.options import Options
from kerneldiff.running import Runner
from kerneldiff.static import CodeIndex, Definition, is_test_path

_PARAMETER_SETS, _OF_A_CHANGED_TEST = 3, 6
_MOST_VALUES = 1 << 14  # Of one array: enough for its indices, offsets and masks.
_SHARE_OF_TIMEOUT = 0.5


@dataclass(frozen=True)
class Tested:
    # Each with the function that its test compares it with.
    calls: list[tuple[RecordedCall, Definition | None]] = field(default_factory=list)
    notes: Sequence[str] = ()


def record_tests(
    code: CodeIndex,
    tests: Sequence[ChosenTest],
    wanted: Sequence[Definition],
    options: Options,
    runner: Runner,
) -> Tested:
    """`code` holds both the tests and the entry points."""
    files = {test.path for test in tests}
    imported = code.imported_packages({d.path for one in wanted for d in code.reach(one)})
    stated = code.imported_packages({*files, *_conftests(code, files)})
    framework = (framework_among(imported) or framework_among(stated) or ["numpy"])[0]
    site = job_site(runner, code.release, framework, imported | stated, {"pytest"})
    if isinstance(site, Skipped):
        return Tested(notes=[site.why])
    names = {one.dotted for one in wanted}
    given = {
        "framework": framework,
        "modules": own_modules(code.release),
        "wanted": sorted(names),
        "references": PLAIN.pattern,
        "tests": {
            f"{test.path}::{test.name}": _OF_A_CHANGED_TEST if test.changed else _PARAMETER_SETS
            for test in tests
        },
        "most_values": _MOST_VALUES,
        "seconds": options.timeout * _SHARE_OF_TIMEOUT,
    }
    result = run_job(runner, site, whole_digest(code), "tests", given)
    others = [call for call in result.calls if call.dotted not in names]
    calls = [(c, _reference(c, others, code)) for c in result.calls if c.dotted in names]
    return Tested(calls, [*result.notes, *filter(None, [result.failure])])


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

    for other in others:
        if other.test == call.test and shapes(other) == shapes(call):
            # A test's module is named by how pytest imported it.
            path, _, _ = other.test.partition("::")
            found = code.lookup(other.dotted) or code.resolve(path, other.qualname)
            if isinstance(found, Definition) and _may_be_reference(found):
                return found
    return None


def _may_be_reference(found: Definition) -> bool:
    """A test's other helpers compare arrays, or call the kernel itself."""
    name = found.qualname.lower()
    return not is_test_path(found.path) or not name.lstrip("_").startswith(
        ("assert", "check", "test")
    )
