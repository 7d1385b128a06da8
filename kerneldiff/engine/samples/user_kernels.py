"""Which of a job's calls are the user's kernels."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from kerneldiff.discovery import EntryFinder, counterpart
from kerneldiff.engine.samples.recordings import OUTERMOST, RecordedCall
from kerneldiff.static import CodeIndex, Definition, closure


def users_kernels(
    calls: Sequence[RecordedCall],
    home: CodeIndex,
    codes: Sequence[CodeIndex],
    can_replay: Callable[[RecordedCall], bool],
) -> tuple[list[RecordedCall], list[RecordedCall]]:
    """The outermost calls that compute, and the others that the job makes."""
    by_key, beneath = {call.key: call for call in calls}, defaultdict(list)
    for call in calls:
        for caller in call.callers:
            beneath[caller].append(call)
    finder = EntryFinder(home)
    kernels, passed, pending = [], [], list(beneath[OUTERMOST])
    for call in pending:
        definition = home.lookup(call.dotted)
        if not definition:
            continue
        if not (can_replay(call) and any(map(finder.computes, home.reach(definition)))):
            passed.append(call)
            pending += [one for one in beneath[call.key] if not any(one is p for p in pending)]
            continue
        # A function with a gradient of its own is a kernel in its own right, under any wrapper.
        inner = [] if call.custom_gradient else _with_own_gradients(call, beneath, can_replay)
        handed = next((one for one in _handed_on(call, by_key) if one in inner), None)
        kernel = handed and home.lookup(handed.dotted)
        if not (kernel and _is_steady(definition, kernel, home, codes)):
            kernels.append(call)
        kernels += inner
    return list({call.key: call for call in kernels}.values()), passed


def _with_own_gradients(
    call: RecordedCall,
    beneath: Mapping[str, list[RecordedCall]],
    can_replay: Callable[[RecordedCall], bool],
) -> list[RecordedCall]:
    """The outermost beneath it."""
    found, seen, pending = [], {call.key}, list(beneath.get(call.key, ()))
    for one in pending:
        if one.key not in seen:
            seen.add(one.key)
            if one.custom_gradient and can_replay(one):
                found.append(one)
            else:
                pending += beneath.get(one.key, ())
    return found


def _handed_on(call: RecordedCall, by_key: dict[str, RecordedCall]) -> Iterator[RecordedCall]:
    """It, and the calls whose results it only hands back. A damaged file may hold a circle."""
    for _ in by_key:
        yield call
        if call.returns not in by_key:
            return
        call = by_key[call.returns]


def _is_steady(
    wrapper: Definition, kernel: Definition, home: CodeIndex, codes: Sequence[CodeIndex]
) -> bool:
    """Whether all the code between the wrapper and its kernel is the same in every release."""

    def between(code: CodeIndex) -> frozenset[str] | None:
        outer, inner = (counterpart(one, code, {}) for one in (wrapper, kernel))
        if not (outer and inner):
            return None
        with code.lock:
            end = code.symbol(inner)
            reached = closure(
                [code.symbol(outer)], lambda s: [] if s == end else code.graph.uses(s)
            )
            return frozenset(code.graph.content(one) for one in reached if one != end)

    return len(set(map(between, codes))) == 1
