"""Samples worth trying for a signature, the likeliest first."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from kerneldiff.discovery import naming
from kerneldiff.discovery.optimisers import STEPS
from kerneldiff.discovery.parameters import Parameter
from kerneldiff.discovery.roles import Guess, guess_slots, stated_axes, takes_array
from kerneldiff.discovery.sample import Sample, Slot
from kerneldiff.discovery.scalars import scalar_values, with_usual_options
from kerneldiff.discovery.signatures import NotCallable, Signature
from kerneldiff.operations import OPERATIONS, Form, Input, Kind, Operation
from kerneldiff.worker.protocol import MODEL_WIDTH, OPTIMISE

_MOST_FOR_AN_OPERATION = 10
_MOST_GUESSES = 24
_TILE = 128  # A TPU's lane count, and the multiple that most kernels ask for.
_HEADED = ("BTHK", "BHTK", "BTK", "BHK")
_PLAIN = ("TD", "BTD", "D", "BTHK", "BDT", "B D height breadth", "B D depth height breadth")
IMAGE_SIZES = {"D": 3, "W": 3}  # Colours, and a filter with a centre.
# A parameter's place is no evidence that it holds one of these.
_KNOWN_BY_NAME = (Kind.OFFSETS, Kind.COSINE, Kind.SINE, Kind.EXPERTS, Kind.LOG_LIKELIHOOD)
_ALIKE = ("BQ", "TS", "HGD", "KVDCN", "GE")


def propose(signature: Signature) -> Iterator[Sample]:
    """Those for the operation that it names come first. Raises `NotCallable` if there is none."""
    if signature.method == OPTIMISE:
        yield from _for_optimiser(signature)
        return
    if signature.target.patches:
        yield _for_patch(signature)
        return
    operations = list(_operations(signature))
    named = None
    for operation in (operation for operation, by_name in operations if by_name and not named):
        for sample in _distinct(_bind(signature, operation, True), _MOST_FOR_AN_OPERATION):
            named = operation
            yield sample
    others = (
        replace(sample, tentative=True)
        for operation, by_name in operations
        if operation is not named
        for sample in _distinct(_bind(signature, operation, by_name), 3)
    )
    found = named is not None
    try:
        guesses = _distinct(_guess(signature), _MOST_GUESSES)
        for sample in itertools.chain(itertools.islice(others, 6), guesses):
            found = True
            yield sample
    except NotCallable:
        if not found:
            raise
    if not found:
        raise NotCallable("it takes no array")


def _for_optimiser(signature: Signature) -> Iterator[Sample]:
    for axes in (("rows", "columns"), ("columns",)):
        slots = [
            Slot("gradients", "gradients", Kind.ACTIVATION, (str(STEPS), *axes), gradient=False),
            Slot("params", "params", Kind.BIAS, axes, gradient=False),
        ]
        yield _sample(f"{STEPS} steps on {axes}", signature, None, slots, set(), {"rows": 8})


def _for_patch(signature: Signature) -> Sample:
    slots = [
        Slot("hidden_states", "hidden_states", Kind.ACTIVATION, ("2", "12", str(MODEL_WIDTH))),
        Slot("labels", "labels", Kind.LABELS, ("2", "12")),
    ]
    return _sample(f"a small {signature.target.patches}", signature, None, slots, set(), {})


def widened(sample: Sample) -> Sample:
    """With every width and block a multiple of 128."""
    sizes = sample.all_sizes
    wide = {axis: max(sizes[axis], _TILE) for axis in "KDN"} | {
        "_": _TILE,
        "C": max(sizes["C"], 256),
    }
    wide["T"] = 2 * _TILE if sizes["T"] >= _TILE else _TILE
    blocks = tuple(p for p in sample.signature.parameters if p.is_block)
    tiled = scalar_values(replace(sample.signature, parameters=blocks), _arrays(sample), _TILE)
    small = {p.name for p in blocks if not p.required}
    values = {name: value for name, value in sample.values.items() if name not in small}
    return replace(
        sample,
        label=f"{sample.label}, wide",
        sizes={**sample.sizes, **wide},
        values=values | tiled,
        block=_TILE,
    )


def _arrays(sample: Sample) -> set[str]:
    return {slot.parameter for slot in sample.slots}


def _distinct(samples: Iterator[Sample], most: int) -> Iterator[Sample]:
    seen: set[tuple[Slot, ...]] = set()
    for sample in samples:
        if sample.slots not in seen:
            seen.add(sample.slots)
            yield sample
        if len(seen) == most:
            return


def suggests_operation(qualname: str) -> bool:
    """By the name alone, which costs no parsing."""
    return bool(_named_by(naming.snake_case(qualname)))


def _named_by(name: str) -> list[Operation]:
    return [operation for operation in OPERATIONS if re.search(operation.keywords, name)]


def _operations(signature: Signature) -> Iterator[tuple[Operation, bool]]:
    """Those that its name suggests, then those that its module or its parameters do."""
    name = naming.snake_case(signature.reader or signature.method or signature.target.qualname)
    if re.search(r"(^|_)(bwd|backward|vjp|jvp|grad)(_|$)", name):
        return
    named = _named_by(name)
    yield from ((operation, True) for operation in named)
    module = signature.target.module.partition(".")[2].replace(".", "_")
    for operation in (operation for operation in OPERATIONS if operation not in named):
        distinctive = sum(spec.required for spec in operation.inputs) > 2
        if distinctive or re.search(operation.keywords, module):
            yield operation, False


def _claim(signature: Signature, operation: Operation, by_name: bool) -> dict[Input, Parameter]:
    free = [parameter for parameter in signature.parameters if parameter.may_be_array]
    claimed = {}
    for spec in operation.inputs:
        # An optional `weight` weighs classes or rows; it is not the layer's matrix.
        needed = spec.kind is Kind.MATRIX and not spec.usual
        named = (p for p in free if re.fullmatch(spec.names, p.key) and p.required >= needed)
        if found := next(named, None):
            claimed[spec] = free.pop(free.index(found))
    missing = [spec for spec in operation.inputs if spec.required and spec not in claimed]
    unnamed = [p for p in free if p.required and not p.takes_none]
    if any(spec.kind in _KNOWN_BY_NAME for spec in missing):
        return {}
    if by_name and len(missing) == len(unnamed) and len(missing) < 3:
        return claimed | dict(zip(missing, unnamed, strict=True))
    return {} if missing or (unnamed and not by_name) else claimed


def _bind(signature: Signature, operation: Operation, by_name: bool) -> Iterator[Sample]:
    signature = with_usual_options(signature, operation)
    claimed = _claim(signature, operation, by_name)
    if not claimed:
        return
    layouts = sorted(operation.layouts, key=lambda form: -_agreement(form, claimed))
    stated = replace(layouts[0], name="as stated", axes=_stated(layouts[0], claimed))
    pairs = itertools.product(enumerate([stated, *layouts]), enumerate(operation.encodings))
    # The encodings of the likeliest layouts come before the unlikely layouts.
    for (_, layout), (_, encoding) in sorted(pairs, key=lambda p: max(p[0][0] - 1, 0) + p[1][0]):
        slots, passed = [], set()
        for spec, parameter in sorted(claimed.items(), key=lambda c: operation.inputs.index(c[0])):
            kind = encoding.kinds.get(spec.role, spec.kind)
            axes = ("Q+1",) if kind is Kind.OFFSETS else tuple(layout.axes_of(spec))
            slots.append(Slot(parameter.name, spec.role, kind, axes, spec.gradient))
            if spec.required or spec.usual:
                passed.add(parameter.name)
        slots += guess_slots(signature, Guess(""), slots)
        label = f"{operation.name}: {layout.name}, {encoding.name}"
        try:
            yield _sample(label, signature, operation, slots, passed, dict(operation.sizes))
        except NotCallable:
            return


def _translate(spec: Input, parameter: Parameter) -> Iterator[str]:
    """The stated shapes that can be read as some of the input's own axes."""
    usual = tuple(spec.usual_axes or spec.axes)
    for shape in parameter.shapes:
        axes = ""
        words = stated_axes(shape, usual, usual)
        for word in words:
            alike = [word] + [axis for group in _ALIKE if word in group for axis in group]
            free = [a for a in alike if len(a) == 1 and a in spec.axes and a not in axes]
            free += ["1"] * (word == "1")
            axes += next((axis for axis in free if axis == word or axis not in words), "?")
        if "?" not in axes and axes:
            yield axes


def _stated(form: Form, claimed: dict[Input, Parameter]) -> dict[str, str]:
    chosen = {}
    for spec, parameter in claimed.items():
        usual, options = form.axes_of(spec), list(_translate(spec, parameter))
        same_rank = [axes for axes in options if len(axes) == len(usual)]
        chosen[spec.role] = next(iter(same_rank or options), usual)
        # The statement may not tell apart what the operation does: keep the operation's letters.
        if usual in options:
            chosen[spec.role] = usual
    return chosen


def _agreement(form: Form, claimed: dict[Input, Parameter]) -> int:
    score = 0
    for spec, parameter in claimed.items():
        axes = form.axes_of(spec)
        same_rank = any(len(shape) == len(axes) for shape in parameter.shapes)
        score += (same_rank + (axes in _translate(spec, parameter))) * (1 + 2 * spec.required)
    return score


def _guess(signature: Signature) -> Iterator[Sample]:
    arrays = [parameter for parameter in signature.parameters if takes_array(parameter)]
    kinds = {naming.array_kind(parameter.key) for parameter in arrays}
    headed = Kind.KEY in kinds
    mains = _HEADED if headed else _PLAIN
    prose = " ".join([signature.target.qualname, *(p.prose + p.annotation for p in arrays)])
    integers = re.search(r"(?i)integer|indices|index|Long|Int\b|Int\d", prose) is not None
    choices = itertools.product(
        enumerate(mains),
        enumerate((0, None, 1)),
        enumerate(("", "CD", "DC")),
        enumerate((False, True)),
        enumerate((integers, not integers)),
    )
    seen = set()
    # Every rank comes early: a wrong one is the commonest mistake.
    for choice in sorted(choices, key=lambda c: min(c[0][0], 2) + sum(rank for rank, _ in c[1:])):
        guess = Guess(*(value for _, value in choice))  # type: ignore[arg-type]
        slots = guess_slots(signature, guess)
        if not slots:
            return
        if tuple(slots) in seen:  # Most choices concern no parameter that it has.
            continue
        seen.add(tuple(slots))
        gates = {slot.parameter for slot in slots if slot.kind is Kind.LOG_DECAY}
        passed = {slots[0].parameter, *sorted(gates)[:1]}
        rows = {} if headed or "H" in slots[0].axes else {"T": 16}
        if "height" in slots[0].axes:
            rows = dict(IMAGE_SIZES)
        yield _sample(str(guess), signature, None, slots, passed, rows)


def _sample(
    label: str,
    signature: Signature,
    operation: Operation | None,
    slots: list[Slot],
    passed: set[str],
    sizes: dict[str, int],
) -> Sample:
    passed = passed | {p.name for p in signature.parameters if p.required and not p.takes_none}
    sample = Sample(
        label=label,
        signature=signature,
        operation=operation,
        slots=tuple(slot for slot in slots if slot.parameter in passed),
        spare=tuple(slot for slot in slots if slot.parameter not in passed),
        values={},
        sizes=sizes,
    )
    mesh = (p.name for p in signature.parameters if p.required and not p.takes_none)
    return replace(
        sample,
        values=scalar_values(signature, _arrays(sample), sample.block),
        mesh_axis=next((name for name in mesh if naming.MESH_AXIS.fullmatch(name)), None),
    )
