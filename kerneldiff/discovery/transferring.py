"""Carries a sample over to another signature: another release's, or a reference's."""

from dataclasses import replace

from kerneldiff.discovery.roles import Guess, guess_slots
from kerneldiff.discovery.sample import Sample, Slot
from kerneldiff.discovery.scalars import scalar_values, with_usual_options
from kerneldiff.discovery.signatures import NotCallable, Signature
from kerneldiff.model import Origin
from kerneldiff.worker.protocol import Reference, Value

_RECORDED = (Origin.TESTS, Origin.WORKLOAD, Origin.INNER)


def transfer(sample: Sample, signature: Signature, defaults: bool = False) -> Sample | None:
    """The same inputs and settings, or None if that callable cannot take them.

    Each keeps its own defaults, as a user's call would, unless `defaults` asks for ours.
    """
    signature = with_usual_options(signature, sample.operation)
    renamed = _renames(sample.signature, signature)
    if sample.origin in _RECORDED and not defaults:
        return _as_recorded(sample, signature, renamed)

    def carried(slots: tuple[Slot, ...]) -> list[Slot]:
        return [replace(s, parameter=renamed[s.parameter]) for s in slots if s.parameter in renamed]

    slots, spare = carried(sample.slots), carried(sample.spare)
    ours = {parameter.name: parameter for parameter in sample.signature.parameters}
    if any(ours[s.parameter].required and s.parameter not in renamed for s in sample.slots):
        return None
    if not slots or (defaults and len(slots) < len(sample.slots)):
        return None
    needed = {p.name for p in signature.parameters if p.required and not p.takes_none}
    for slot in guess_slots(signature, Guess(""), [*slots, *spare]):
        (slots if slot.parameter in needed else spare).append(slot)
    try:
        values = scalar_values(signature, {slot.parameter for slot in slots}, sample.block)
    except NotCallable:
        return None
    for name, new_name in renamed.items():
        if name in sample.values:
            values[new_name] = _member(sample.values[name], signature, new_name)
        elif name not in signature.configs and not ours[name].required:
            stated = ours[name].default is not None or ours[name].default_text == "None"
            if "." in name and not defaults and signature.parameter(new_name) == ours[name]:
                values.pop(new_name, None)  # A config of nothing but defaults is better left out.
            elif stated and (new_name in values or (defaults and ours[name].default is not None)):
                values[new_name] = _member(ours[name].default, signature, new_name)
    return replace(
        sample,
        signature=signature,
        slots=tuple(slots),
        spare=tuple(spare),
        values=values,
        mesh_axis=renamed.get(sample.mesh_axis or ""),
    )


def _member(value: Value, signature: Signature, name: str) -> Value:
    """An enum's member, wherever that release keeps the enum."""
    parameter = signature.parameter(name)
    if not (isinstance(value, Reference) and parameter):
        return value
    return next((one for one in parameter.choices if str(one) == str(value)), value)


def _as_recorded(sample: Sample, signature: Signature, renamed: dict[str, str]) -> Sample | None:
    """A real call gains nothing but what the other release newly requires."""
    ours = {parameter.name: parameter for parameter in sample.signature.parameters}
    values = {
        name: value
        for name, value in sample.values.items()
        if name in renamed or ours[name].required or value != ours[name].default
    }
    passed = {*values, *(slot.parameter for slot in sample.slots)}
    unknown = [ours[name] for name in ours if name in passed and name not in renamed]
    # A user's call is made as it stands. A test may use an option that is new in its release.
    if sample.origin is not Origin.WORKLOAD and not all(one.variadic for one in unknown):
        return None
    given = {renamed.get(name, name) for name in passed}
    own = tuple(p for p in signature.parameters if p.name.rpartition(".")[0] in ("", "self"))
    lacking = tuple(p for p in own if p.required and not p.variadic and p.name not in given)
    try:
        added = scalar_values(replace(signature, parameters=lacking, configs={}), (), sample.block)
    except NotCallable:
        return None

    def carried(slots: tuple[Slot, ...]) -> tuple[Slot, ...]:
        return tuple(replace(s, parameter=renamed.get(s.parameter, s.parameter)) for s in slots)

    return replace(
        sample,
        signature=replace(signature, parameters=(*own, *unknown), configs={}),
        slots=carried(sample.slots),
        spare=carried(tuple(slot for slot in sample.spare if slot.parameter in renamed)),
        values=added | {renamed.get(name, name): value for name, value in values.items()},
    )


def same_question(old: Sample, new: Sample) -> bool:
    """Whether both are asked for the same thing, so that a difference is theirs and not ours."""

    def given(sample: Sample) -> tuple[int, int]:
        blocks = {p.name for p in sample.signature.parameters if p.is_block}
        numbers = [v for k, v in sample.values.items() if k not in blocks and v]
        return len(sample.slots), len(numbers)

    return given(old) == given(new)


def _renames(ours: Signature, theirs: Signature) -> dict[str, str]:
    """Our parameters' names over there: the same, or a new name in the same place."""
    by_key = {(p.name.rpartition(".")[0], p.key): p.name for p in theirs.parameters}
    names = {p.name for p in theirs.parameters}
    renamed = {}
    for parameter in ours.parameters:
        same_key = by_key.get((parameter.name.rpartition(".")[0], parameter.key))
        if found := parameter.name if parameter.name in names else same_key:
            renamed[parameter.name] = found
    for mine, other in zip(ours.parameters, theirs.parameters, strict=False):
        unmatched = mine.name not in renamed and other.name not in renamed.values()
        alike = mine.nature is other.nature or (mine.may_be_array and other.may_be_array)
        if unmatched and alike and (mine.required or other.required):
            renamed[mine.name] = other.name
    return renamed
