"""Meets the conditions that guard the changed lines which no call has reached yet."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, islice, product

from kerneldiff.discovery import Nature, Parameter, Sample
from kerneldiff.engine.configuration import BoundKernel
from kerneldiff.engine.samples.drawing import draw
from kerneldiff.engine.search.sizes import free_axes, resized
from kerneldiff.engine.search.variations import (
    TRAINING,
    Sort,
    Variation,
    is_suspect,
    variations,
)
from kerneldiff.engine.selection.aims import Aim, Place, Trace
from kerneldiff.engine.selection.guards import Guard, guard_of
from kerneldiff.operations import ORDINARY
from kerneldiff.worker.protocol import Value

_LARGEST_SIZE = 1 << 18
_MOST_AT_ONCE = 3
_MOST_ENVIRONMENTS = 3  # Each takes a worker of its own, which imports the release again.
_OF_SIZES = frozenset({"shape", "size", "numel", "len", "cdiv", "next_power_of_2"})


def ways_to(
    missing: Callable[[], list[Aim]],
    usual: Sequence[BoundKernel],
    reach: Collection[Place],
    most: int,
    hurried: bool,
) -> Iterator[Variation]:
    """Each reaches or nears a line that is still missing. `most` bounds the calls tried.

    If `hurried`, a try leaves out the kernels of other files. It only proposes: what it finds is
    then run whole.
    """
    able = [bound for bound in usual if bound.sample and not bound.refusal]
    aims = [aim for aim in missing() if aim.statement.kind == "statement"] if most else []
    if not (aims and able and able[-1].sample):
        return
    steps = list({v.name: v for v in _candidates(able[-1].sample, guard_of(aims, reach))}.values())
    paths = {aim.statement.path for aim in aims}
    traced = partial(_traced, able, tuple(sorted(paths)) if hurried else ())
    seen = traced(Variation(""), aims).lines if steps else set()
    queue = deque((one, one) for one in steps)  # Each with the last step that it took.
    for _ in range(most):
        aims = [aim for aim in missing() if aim in aims]
        if not (aims and queue):
            return
        variation, last = queue.popleft()
        trace = traced(variation, aims)
        further = any(path in paths for _, path, _ in trace.lines - seen)
        # In the line's own function, a value such as an ignored label may take the last step.
        nearer = variation.arrays and any(a.is_entered(Trace(trace.lines - seen)) for a in aims)
        seen |= trace.lines
        reached = [aim for aim in aims if aim.is_in(trace)]
        if further and reached and last is not variation:  # The earlier steps may be needless.
            alone = traced(last, aims)
            variation = last if all(aim.is_in(alone) for aim in reached) else variation
        if further and (nearer or reached):
            yield variation
        if further and variation.count < _MOST_AT_ONCE:  # One condition is met; others may wait.
            others = [one for one in steps if one.goes_with(variation)][: most // 4]
            queue.extendleft((variation & one, one) for one in reversed(others))


def _traced(
    bounds: list[BoundKernel], sought: tuple[str, ...], variation: Variation, aims: list[Aim]
) -> Trace:
    trace, homes = Trace(), {aim.home for aim in aims}
    for bound in (bound for bound in bounds if bound.kernel.code in homes):
        sample = bound.varied(variation)
        inputs = draw(sample, ORDINARY, sample.dtype) if sample else None
        if sample and inputs is not None:
            call = replace(bound, sample=sample, seeded=None).call(inputs, sample.dtype)
            outcome = bound.kernel.call(replace(call, trace=True, lines_only=True, sought=sought))
            if outcome.status == "ok":
                trace.add_with_guarded(bound.kernel.code, outcome)
    return trace


def _candidates(sample: Sample, guard: Guard) -> Iterator[Variation]:
    if sample.signature.constructed and "training" in guard.words and not sample.training:
        yield TRAINING
    stated = [text for text in guard.compared if text not in guard.variables]
    texts = dict.fromkeys(("1", *stated[:3], "0"))
    for text, name in islice(product(texts, guard.variables), _MOST_ENVIRONMENTS):
        yield Variation(f"{name}={text}", traits={"environment": {name: text}})
    named = [
        p for p in sample.signature.parameters if p.name not in {s.parameter for s in sample.slots}
    ]
    options = [one for parameter in named for one in _settings(sample, parameter, guard)]
    options += [one for one in variations(sample, guard.words) if one.arrays and one.count == 1]
    suspects = [one for one in options if is_suspect(one, guard.words)]
    # One value of each option comes before a second of any.
    by_parameter = {tuple(one.parameters): one for one in reversed(suspects)}
    firsts = [one for one in suspects if one in by_parameter.values()]
    yield from firsts
    yield from _omissions(sample, guard)
    # The halves of `a and b` show no progress apart.
    yield from (one & other for one, other in combinations(firsts[:3], 2) if one.goes_with(other))
    if not _OF_SIZES.isdisjoint(guard.words) or not suspects:
        yield from _sizes(sample, guard)
    yield from suspects
    # An option may reach the condition under another name.
    yield from (one for one in options if one.sort < Sort.NUMBER)


def _omissions(sample: Sample, guard: Guard) -> Iterator[Variation]:
    given = {slot.parameter for slot in sample.slots}
    for one in sample.signature.parameters:
        if one.name in given and one.takes_none and one.key in guard.optional:
            yield Variation(f"{one.key}=None", Sort.INPUT, {one.name: None})


def _settings(sample: Sample, parameter: Parameter, guard: Guard) -> Iterator[Variation]:
    current = sample.values.get(parameter.name, parameter.default)
    values: list[Value] = []
    if parameter.nature is Nature.BOOL:
        values = [not current]
    elif parameter.nature is Nature.TEXT:
        stated = [text for text in guard.texts if text in parameter.choices]
        values = [*stated, *(parameter.choices or guard.texts)][:5]
    elif parameter.nature is Nature.FLOAT:
        near = [n * factor for n in guard.numbers[:2] for factor in (1.0, 2.0, 0.5)]
        values = [0.25, *near, 2.0]
    elif parameter.nature is Nature.INT:
        near = [int(n) + step for n in guard.numbers[:2] for step in (0, 1, -1)]
        values = [n for n in (*near, 16, 2) if n < _LARGEST_SIZE]
    elif parameter.nature is Nature.UNKNOWN and current is None:
        values = [0.25, 2]
    if parameter.takes_none and not isinstance(current, bool):
        values.append(None)
    for value in values:
        if value != current:
            sort = Sort.NUMBER if parameter.nature in (Nature.FLOAT, Nature.INT) else Sort.MODE
            yield Variation(f"{parameter.key}={value}", sort, {parameter.name: value})


def _sizes(sample: Sample, guard: Guard) -> Iterator[Variation]:
    bounds = [int(n) for n in guard.numbers if n == int(n) and 1 <= n <= _LARGEST_SIZE]
    bounds.sort(key=lambda n: n < 16)  # Small numbers are more often counts of axes.
    for bound in bounds[:3]:
        for length in (bound + 2, bound) if bound >= 16 else (bound,):
            for axis in free_axes(sample):
                if length != sample.length(axis):
                    yield resized(sample, axis, length)
