"""The calls that others make: a user's job, a package's tests, and its own wrappers."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kerneldiff.discovery import NotCallable, Sample, counterpart, read_signature, transfer
from kerneldiff.engine.samples.drawing import MOST_ON_DEVICE
from kerneldiff.engine.samples.recorded import FOR_AN_INTERPRETER, sample_of
from kerneldiff.engine.samples.recordings import RecordedCall
from kerneldiff.engine.selection.transition import Transition
from kerneldiff.model import Origin
from kerneldiff.options import Options
from kerneldiff.static import CodeIndex, Definition

SharedCall = Mapping[CodeIndex, Sample]  # One call, as each release that can take it gets it.
_References = Mapping[CodeIndex, tuple[CodeIndex, Definition]]
# The best origin first. Only the best that has called an entry point counts.
_MOST_SAMPLES = {Origin.WORKLOAD: 6, Origin.TESTS: 3, Origin.INNER: 2, Origin.INFERRED: 1}


@dataclass(frozen=True, eq=False)
class _Heard:
    code: CodeIndex  # The release that it was made in.
    sample: Sample
    references: _References = field(default_factory=dict)


class Observed:
    """Safe to share between threads."""

    def __init__(
        self, codes: Sequence[CodeIndex], transitions: Sequence[Transition], options: Options
    ) -> None:
        self.codes, self._transitions, self._options = codes, transitions, options
        self.notes: dict[str, None] = {}
        self._lock = threading.Lock()
        self._heard: dict[tuple[CodeIndex, Definition], list[_Heard]] = defaultdict(list)

    def hear(
        self,
        call: RecordedCall,
        code: CodeIndex,
        origin: Origin,
        references: _References | None = None,
    ) -> None:
        if not (definition := code.lookup(call.dotted)):
            return
        heard = [_Heard(code, one, references or {}) for one in self.replays(call, code, origin)]
        self._keep(definition, code, heard)

    def heard_of(self, definition: Definition) -> list[Sample]:
        """In the newest release."""
        with self._lock:
            return [one.sample for one in self._heard[self.codes[-1], definition]]

    def lend(self, samples: Iterable[Sample], definition: Definition) -> None:
        """A twin's calls, for one of the newest release. A guess stays a guess."""
        code = self.codes[-1]
        for sample in samples:
            if lent := transfer(sample, read_signature(code, definition)):
                origin = Origin.INFERRED if lent.origin is Origin.INFERRED else Origin.INNER
                self._keep(definition, code, [_Heard(code, replace(lent, origin=origin))])

    def _keep(self, definition: Definition, code: CodeIndex, heard: list[_Heard]) -> None:
        with self._lock:
            for other in self.codes:
                if found := self.in_release(definition, code, other):
                    self._heard[other, found] += heard

    def replays(self, call: RecordedCall, code: CodeIndex, origin: Origin) -> Iterator[Sample]:
        """Small, and on a device also as large as the user has it. None if it cannot be made."""
        if call.opaque or not (definition := code.lookup(call.dotted)):
            return
        budgets = [math.inf if origin is Origin.INNER else FOR_AN_INTERPRETER]
        if origin is Origin.WORKLOAD and self._options.device != "cpu":
            budgets.append(MOST_ON_DEVICE)
        for budget in budgets:
            try:
                yield sample_of(call, code, definition, origin, budget)
            except NotCallable:
                continue

    def count(self, definitions: Sequence[Definition | None]) -> int:
        return len(self._of(definitions))

    def calls(self, definitions: Sequence[Definition | None]) -> list[SharedCall]:
        """Of one entry point, given its definition in each release. The most useful first."""
        heard = self._of(definitions)
        present = {code: one for code, one in zip(self.codes, definitions, strict=True) if one}
        for origin, most in _MOST_SAMPLES.items():
            found: dict[frozenset[str], SharedCall] = {}
            for one in (one for one in heard if one.sample.origin is origin):
                # Calls that differed only in their sizes may be the same once they are shrunk.
                if (traits := _traits(one.sample)) not in found:
                    shared = _shared(one, present)
                    found |= {traits: shared} if len(shared) >= min(2, len(present)) else {}
            if origin is Origin.WORKLOAD and len(found) > most:
                name = list(present.values())[-1].dotted
                self.notes[f"{name} was checked with {most} of its {len(found)} calls."] = None
            if found:
                return [found[traits] for traits in _most_varied(list(found), most)]
        return []

    def _of(self, definitions: Sequence[Definition | None]) -> list[_Heard]:
        places = [(code, one) for code, one in zip(self.codes, definitions, strict=True) if one]
        with self._lock:
            return list(dict.fromkeys(one for place in places for one in self._heard[place]))

    def in_release(
        self, definition: Definition, home: CodeIndex, other: CodeIndex
    ) -> Definition | None:
        start, end = self.codes.index(home), self.codes.index(other)
        found: Definition | None = definition
        step = 1 if end > start else -1
        for index in range(start + step, end + step, step):
            moved = self._transitions[index - (step > 0)].static.moved
            if step > 0:
                moved = {old: new for new, old in moved.items()}
            found = counterpart(definition, self.codes[index], moved)
            definition = found or definition
        return found


def _shared(heard: _Heard, present: Mapping[CodeIndex, Definition]) -> SharedCall:
    return {
        code: replace(sample, reference=heard.references.get(code))
        for code, definition in present.items()
        if (sample := _carried(heard, code, definition))
    }


def _carried(heard: _Heard, code: CodeIndex, definition: Definition) -> Sample | None:
    sample = heard.sample
    if code is heard.code:
        return sample
    try:
        carried = transfer(sample, read_signature(code, definition))
    except NotCallable:  # Its source says too little, but the call has been seen to work.
        carried = None
    else:
        if carried or sample.origin is not Origin.WORKLOAD:
            return carried
    place = {"module": definition.module, "qualname": definition.qualname}
    target = replace(sample.signature.target, path=definition.path, **place)
    return replace(sample, signature=replace(sample.signature, target=target))


def _traits(sample: Sample) -> frozenset[str]:
    found = {f"{name}={value!r:.200}" for name, value in sample.values.items()}
    found |= {sample.dtype, f"training={sample.training}", f"cotangent={sample.cotangent_layout}"}
    for slot in sample.slots:
        form = slot.observed and (bool(slot.observed.strides), slot.observed.dtype)
        found.add(f"{slot.parameter} {sample.shape(slot)}")
        found.add(f"{slot.parameter} {slot.gradient} {form}")
    return frozenset(found)


def _most_varied(calls: list[frozenset[str]], most: int) -> list[frozenset[str]]:
    """The first, and then each time the one that differs most from those before it."""
    chosen, left = calls[:1], calls[1:]
    while left and len(chosen) < most:
        seen = frozenset().union(*chosen)
        chosen.append(max(left, key=lambda traits: len(traits - seen)))
        left.remove(chosen[-1])
    return chosen
