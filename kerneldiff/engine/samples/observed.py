"""The calls that others make: a user's job, a package's tests, and its own wrappers."""

import math
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

from kerneldiff.discovery import NotCallable, Sample, counterpart, read_signature, transfer
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.samples.drawing import MOST_ON_DEVICE
from kerneldiff.engine.samples.recorded import FOR_AN_INTERPRETER, sample_of
from kerneldiff.engine.samples.recordings import RecordedCall, read_recording
from kerneldiff.engine.samples.sandboxed import own_modules, run_job
from kerneldiff.engine.samples.suites import Suite, with_tests
from kerneldiff.engine.samples.testing import record_tests
from kerneldiff.engine.samples.user_kernels import users_kernels
from kerneldiff.engine.samples.workload import record_workload
from kerneldiff.engine.selection.transition import Transition
from kerneldiff.errors import CouldNotCheck
from kerneldiff.model import Origin
from kerneldiff.options import Options
from kerneldiff.running import Runner
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.support import short
from kerneldiff.worker.protocol import Call

_MOST_SAMPLES = {Origin.WORKLOAD: 6, Origin.TESTS: 3, Origin.INNER: 2}
_TESTS_FOR_ONE, _MOST_TESTS = 3, 30
_MOST_INNER_VALUES = 1 << 18


@dataclass(frozen=True, eq=False)
class _Heard:
    """A call, and the release that it was made in."""

    call: RecordedCall
    code: CodeIndex
    definition: Definition
    origin: Origin
    reference: tuple[CodeIndex, Definition] | None = None


class Observed:
    """A `SampleSource`. Thread-safe."""

    def __init__(
        self,
        codes: Sequence[CodeIndex],
        transitions: Sequence[Transition],
        options: Options,
        runner: Runner,
    ) -> None:
        self._codes, self._transitions = codes, transitions
        self._options, self._runner = options, runner
        self._lock = threading.RLock()
        self._heard: dict[CodeIndex, dict[Definition, list[_Heard]]] = {
            code: defaultdict(list) for code in codes
        }
        self._tested: set[Definition] = set()
        self.notes: list[str] = []
        # The user's kernels, each with its release's index. None where no job was given.
        self.entries: list[tuple[int, Definition]] | None = None
        # The job called these too, and they cannot be called again: in scope, but unchecked.
        self.unreplayed: list[tuple[int, Definition]] = []
        # Why the job's later calls are not known, if they are not. The check is then incomplete.
        self.gaps: list[str] = []

    def read_tests(self, wanted: Sequence[tuple[int, Definition]], only_changed: bool) -> None:
        """Records the tests that call these. Whatever goes wrong there costs only a note."""
        found = (self._in_release(one, start, len(self._codes) - 1) for start, one in wanted)
        if self.entries is not None or not wanted or not (suite := self._suite):
            return
        code, chosen = self._codes[-1], {}
        for definition in (one for one in found if one and one not in self._tested):
            tests = [t for t in suite.tests_of(code, definition) if t.changed or not only_changed]
            if tests:
                chosen[definition] = tests[:_TESTS_FOR_ONE]
        # Every entry point's best test comes before any one's second.
        ranked = (test for row in zip_longest(*chosen.values()) for test in row if test)
        if not (tests := list(dict.fromkeys(ranked))[:_MOST_TESTS]):
            return
        self._tested |= chosen.keys()
        self._options.progress(f"Recording the calls of {len(tests)} tests")
        whole = code if suite.release is code.release else CodeIndex(suite.release, self._options)
        there = [one for one in map(whole.lookup, (d.dotted for d in chosen)) if one]
        tested = record_tests(whole, tests, there, self._options, self._runner)
        self.notes += [
            f"The tests of {short(code.release.version)}: {n}." for n in tested.notes[:3]
        ]
        for call, reference in tested.calls:
            self._hear(call, code, Origin.TESTS, (whole, reference) if reference else None)

    @cached_property
    def _suite(self) -> Suite | None:
        if self._options.tests == "none":
            return None
        older = with_tests(self._codes[0].release, self._options) if self._transitions else None
        return Suite(with_tests(self._codes[-1].release, self._options), older)

    def add_inner(self, kernel: Kernel, call: Call) -> Collection[Definition]:
        """Makes a call that is known to run once more, for the calls beneath it. Gives those."""
        given = {
            "framework": call.target.framework,
            "modules": own_modules(kernel.code.release),
            "most_values": _MOST_INNER_VALUES,
            "call": replace(call, trace=False),
        }
        result = run_job(self._runner, kernel.site, kernel.digest, "beneath", given)
        heard = (self._hear(one, kernel.code, Origin.INNER) for one in result.calls)
        return {one.definition for one in heard if one} - {kernel.definition}

    def recorded(self, code: CodeIndex) -> Collection[Definition]:
        with self._lock:
            return frozenset(self._heard[code])

    def samples(self, code: CodeIndex, definition: Definition) -> Sequence[Sample]:
        with self._lock:
            heard = list(self._heard[code].get(definition, ()))
        # What the package passes to itself counts only where nobody else has called.
        origin = next((o for o in _MOST_SAMPLES if any(one.origin is o for one in heard)), None)
        found: dict[str, Sample] = {}
        for one in (one for one in heard if one.origin is origin):
            for sample in self._sizes_of(one):
                if carried := _carried(sample, one.code, code, definition):
                    found.setdefault(_question(carried), carried)
        most = _MOST_SAMPLES[origin] if origin else 0
        if origin is Origin.WORKLOAD and len(found) > most:
            note = (
                f"{definition.dotted} was checked with {most} of its {len(found)} distinct calls."
            )
            self.notes += [note] * (note not in self.notes)
        return _most_varied(list(found.values()), most)

    def _sizes_of(self, heard: _Heard) -> Iterator[Sample]:
        """Small, and on a device also as large as the user has it."""
        budgets = [math.inf if heard.origin is Origin.INNER else FOR_AN_INTERPRETER]
        if heard.origin is Origin.WORKLOAD and self._options.device != "cpu":
            budgets.append(MOST_ON_DEVICE)
        for budget in budgets:
            try:
                sample = sample_of(heard.call, heard.code, heard.definition, heard.origin, budget)
            except NotCallable:
                continue
            yield replace(sample, reference=heard.reference)

    def _hear(
        self,
        call: RecordedCall,
        code: CodeIndex,
        origin: Origin,
        reference: tuple[CodeIndex, Definition] | None = None,
    ) -> _Heard | None:
        """None if it cannot be made again."""
        if call.opaque or not (definition := code.lookup(call.dotted)):
            return None
        heard = _Heard(call, code, definition, origin, reference)
        if next(self._sizes_of(heard), None) is None:
            return None
        start = self._codes.index(code)
        for index, other in enumerate(self._codes):
            if found := self._in_release(definition, start, index):
                with self._lock:
                    self._heard[other][found].append(heard)
        return heard

    def _in_release(self, definition: Definition, start: int, end: int) -> Definition | None:
        found: Definition | None = definition
        step = 1 if end > start else -1
        for index in range(start + step, end + step, step):
            moved = self._transitions[index - (step > 0)].static.moved
            if step > 0:
                moved = {old: new for new, old in moved.items()}
            found = counterpart(definition, self._codes[index], moved)
            definition = found or definition
        return found

    def take_job(self, name: str, calls: Sequence[RecordedCall], index: int) -> None:
        code = self._codes[index]
        replayable = {call.key for call in calls if self._can_replay(call, code)}
        kernels, passed = users_kernels(calls, code, self._codes, lambda c: c.key in replayable)
        chosen = {call.key for call in kernels}
        for call in calls:
            self._hear(call, code, Origin.WORKLOAD if call.key in chosen else Origin.INNER)
        named, unreplayed = (
            dict.fromkeys((index, found) for one in group if (found := code.lookup(one.dotted)))
            for group in (kernels, passed)
        )
        self.entries = list(dict.fromkeys([*(self.entries or ()), *named]))
        self.unreplayed += [one for one in unreplayed if one not in named]
        if names := sorted({one.dotted for one in passed}):
            self.notes.append(
                f"{name} also calls {', '.join(names)}, with arguments that cannot be made "
                "again. Only the kernels beneath were checked."
            )
        if not kernels:
            release = code.release
            raise CouldNotCheck(f"{name} calls no kernel of {release.name} {release.version}")

    def _can_replay(self, call: RecordedCall, code: CodeIndex) -> bool:
        if call.opaque or not (definition := code.lookup(call.dotted)):
            return False
        return any(self._sizes_of(_Heard(call, code, definition, Origin.WORKLOAD)))


def observe(
    codes: Sequence[CodeIndex], transitions: Sequence[Transition], options: Options, runner: Runner
) -> Observed:
    """Raises `CouldNotCheck` where a user's job gives no kernel at all."""
    observed = Observed(codes, transitions, options, runner)
    if options.calls:
        calls = read_recording(options.calls).calls
        observed.take_job(options.calls.name, calls, _home(calls, codes))
    if script := options.workload:
        result = record_workload(script, codes[0], options, runner)
        what = f"{script.name}, run against {codes[0].release.version}"
        if result.failure and not any(not call.opaque for call in result.calls):
            raise CouldNotCheck(f"{what}: {result.failure}")
        observed.take_job(script.name, result.calls, 0)
        observed.notes += [f"{what}: {note}." for note in result.notes]
        if result.failure:
            observed.gaps.append(f"{what}, may have more calls to make: {result.failure}")
    return observed


def _home(calls: Sequence[RecordedCall], codes: Sequence[CodeIndex]) -> int:
    """The release that was recorded, or else the first that defines the most of what was called."""
    versions, names = {call.version for call in calls}, {call.dotted for call in calls}

    def fitness(index: int) -> tuple[int, bool]:
        code = codes[index]
        return sum(bool(code.lookup(n)) for n in names), code.release.packaged_version in versions

    return max(range(len(codes)), key=fitness)


def _carried(
    sample: Sample, home: CodeIndex, code: CodeIndex, definition: Definition
) -> Sample | None:
    if code is home:
        return sample
    try:
        return transfer(sample, read_signature(code, definition))
    except NotCallable:  # Its source says too little, but the call has been seen to work.
        place = {"module": definition.module, "qualname": definition.qualname}
        target = replace(sample.signature.target, path=definition.path, **place)
        return replace(sample, signature=replace(sample.signature, target=target))


def _traits(sample: Sample) -> set[str]:
    found = {f"{name}={value!r:.200}" for name, value in sample.values.items()}
    found |= {sample.dtype, f"training={sample.training}", f"cotangent={sample.cotangent_layout}"}
    for slot in sample.slots:
        strided = bool(slot.observed and slot.observed.strides)
        found.add(f"{slot.parameter} {sample.shape(slot)}")
        found.add(
            f"{slot.parameter} {slot.gradient} {strided} {slot.observed and slot.observed.dtype}"
        )
    return found


def _question(sample: Sample) -> str:
    """Calls that differed only in their sizes may be the same once they are shrunk."""
    return repr(sorted(_traits(sample)))


def _most_varied(samples: list[Sample], most: int) -> list[Sample]:
    """The first, and then each time the one that differs most from those before it."""
    chosen, left = samples[:1], samples[1:]
    while left and len(chosen) < most:
        seen = set().union(*map(_traits, chosen))
        chosen.append(left.pop(max(range(len(left)), key=lambda i: len(_traits(left[i]) - seen))))
    return chosen
