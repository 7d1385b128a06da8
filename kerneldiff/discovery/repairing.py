"""What to try next when a callable rejects a sample, going by its message."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from kerneldiff.discovery import naming, shapes
from kerneldiff.discovery.parameters import Nature
from kerneldiff.discovery.proposals import IMAGE_SIZES, widened
from kerneldiff.discovery.roles import stated_axes
from kerneldiff.discovery.sample import Sample, Size, Slot, with_arrays
from kerneldiff.operations import INTEGERS, Kind
from kerneldiff.worker.protocol import Value

_ABOUT_SIZE = re.compile(r"(?i)128 ?(=|\.|,|$)|multiple|divisi|% ?\w|align|at least|too small|>=")
_ABOUT_DTYPE = re.compile(r"(?i)float16|[bf]f?p?16|half")
_ABOUT_NONE = re.compile(r"(?i)None|must (be )?(provide|specif|pass|given|set)|required|either")
_ABOUT_RANK = re.compile(
    r"\b([1-5])[- ]?(?:[Dd]\b|dim)|(?:dim(?:\(\))?|shape\)|rank) ?(?:==|must be|of)? ?([1-5])\b"
    r"|to unpack \(expected ([1-5])"
)
_ABOUT_MISMATCH = re.compile(r"(?i)expect|must|should|match|compatib|multipl(y|ied)|broadcast")
_ABOUT_BOUND = re.compile(r"(?i)multiple of|divi[ds]|align|at least|greater|less than")
_WANTS_NUMBER = re.compile(
    r"(?i)(be|to) (a )?(Python )?scalar|with more than one (value|element)|as an integer"
    r"|must be (int|float|Number|tuple of ints)|concrete value|non-hashable|unhashable"
)
_WANTS_INTEGERS = re.compile(
    r"(?i)(ind(ex|ices)|expected|must).{0,60}\b(long|u?int(eger|\d+)?)\b|pointer<.* and .*float"
)
_WANTS_PAIR = re.compile(r"non-iterable (int|float)|'(int|float)' (object is not [is]|has no len)")
_WHAT_IT_GOT = re.compile(r"(?i)\b(got|found|received)\b")
_LONGEST = 1024
_MOST_OF_A_KIND = 3


def repairs(sample: Sample, message: str, proposals: Sequence[Sample] = ()) -> Iterator[Sample]:
    """The most promising last. Those of the other `proposals` that the message favours are too."""
    if "TypeCheckError" in message:
        return  # It quotes whole annotations, and so every word that we look for.
    for repair in (_as_integers, _as_numbers, _as_pairs):
        yield from _best_last(repair(sample, message))
    if _ABOUT_SIZE.search(message) and "wide" not in sample.label.split(", "):
        yield widened(sample)
    if _ABOUT_DTYPE.search(message) and sample.dtype == "float32":
        yield in_dtype(sample, "bfloat16")
    elif _ABOUT_DTYPE.search(message) and sample.dtype == "bfloat16":
        yield in_dtype(sample, "float16")
    axes = (p.name for p in sample.signature.parameters if naming.MESH_AXIS.fullmatch(p.key))
    if "axis" in message and not sample.mesh_axis and (axis := next(axes, None)):
        yield _noted(sample, "sharded", mesh_axis=axis)
    if _ABOUT_NONE.search(message) and sample.spare:
        parameters = {parameter.name: parameter for parameter in sample.signature.parameters}
        names = [slot.parameter for slot in sample.spare]
        wanted = [name for name in names if re.search(rf"\b{name}\b", message)][:1]
        wanted = wanted or [name for name in names if parameters[name].required]
        twins = [name for name in names if naming.TWIN.fullmatch(name) and "bias" not in name]
        if wanted := twins if twins and set(wanted) <= set(twins) else wanted:
            yield _noted(with_arrays(sample, wanted), wanted[0])
    yield from _best_last(_of_rank(sample, message, proposals))
    for repair in (_as_stated_value, _as_expected, _as_stated_shape):
        yield from _best_last(repair(sample, message))
    flags = [p.name for p in sample.signature.parameters if naming.RETURNS_STATE.fullmatch(p.key)]
    if "state" in message and (asked := [name for name in flags if sample.values.get(name)]):
        yield _noted(sample, "no state", values={**sample.values, **dict.fromkeys(asked, False)})


def in_dtype(sample: Sample, dtype: str) -> Sample:
    return _noted(sample, dtype, dtype=dtype)


def _best_last(samples: Iterator[Sample]) -> Iterator[Sample]:
    return reversed(list(islice(samples, _MOST_OF_A_KIND)))


def _noted(sample: Sample, note: str, **changes: Any) -> Sample:
    return replace(sample, label=f"{sample.label}, {note}", **changes)


def _named(sample: Sample, message: str) -> list[Slot]:
    return [s for s in sample.slots if re.search(rf"\b{s.parameter.rpartition('.')[2]}\b", message)]


def _changed(sample: Sample, slots: Sequence[Slot], note: str, **changes: Any) -> Sample:
    every = tuple(replace(slot, **changes) if slot in slots else slot for slot in sample.slots)
    return _noted(sample, f"{' '.join(slot.parameter for slot in slots)} {note}", slots=every)


def _as_expected(sample: Sample, message: str) -> Iterator[Sample]:
    """For "x: expected 256, got 32": each axis that may be the one meant, resized."""
    if not _ABOUT_MISMATCH.search(message) or _ABOUT_BOUND.search(message):
        return
    text = re.sub(r"dimension -?\d|\d-?[Dd]\b|\b\w*[a-wyz]\d+|#\d", "", message)
    numbers = list(dict.fromkeys(int(number) for number in re.findall(r"\d+", text)))
    named = _named(sample, message)
    axes = [axis for slot in named or sample.slots for axis in reversed(slot.axes)]
    ours = {length for slot in sample.slots for length in sample.shape(slot)}
    for axis in (
        a for a in dict.fromkeys(axes) if a.isidentifier() and sample.length(a) in numbers
    ):
        for length in [n for n in numbers if n not in ours and 0 < n <= _LONGEST][:2]:
            yield _noted(sample, f"{axis}={length}", sizes={**sample.sizes, axis: length})


def _as_stated_shape(sample: Sample, message: str) -> Iterator[Sample]:
    """For "x must be (*, 3, 3). Got [16, 128]"."""
    wanted, *rest = _WHAT_IT_GOT.split(message.replace("'", ""), maxsplit=1)
    quoted = [s for s in sample.slots if ", ".join(map(str, sample.shape(s))) in "".join(rest)]
    suspects = _named(sample, wanted) or quoted
    stated = [one for one in shapes.from_prose(wanted) if not all(map(str.isdigit, one))]
    groups = [suspects, *([slot] for slot in suspects if suspects[1:])] if suspects else []
    for shape in sorted(stated, key=len, reverse=True)[:1]:
        for slots in groups:
            axes = stated_axes(shape, slots[0].axes, sample.slots[0].axes)
            if axes != slots[0].axes:
                found = _changed(sample, slots, "x".join(axes), axes=axes)
                sizes = IMAGE_SIZES if shapes.is_image(shape) else {}
                yield replace(
                    found, operation=None, tentative=False, sizes={**found.sizes, **sizes}
                )


def _of_rank(sample: Sample, message: str, proposals: Sequence[Sample]) -> Iterator[Sample]:
    wanted = _WHAT_IT_GOT.split(message)[0]
    ranks = {int("".join(found)) for found in _ABOUT_RANK.findall(wanted)}
    ranks -= {len(sample.slots[0].axes)}
    fitting = [one for one in proposals if len(one.slots[0].axes) in ranks and not one.tentative]
    yield from sorted(fitting, key=lambda one: ("conv" in message) != ("height" in one.axes))


def _as_stated_value(sample: Sample, message: str) -> Iterator[Sample]:
    """For "only block_size=128 is supported" and "mode must be 'a' or 'b'"."""
    for parameter in sample.signature.parameters:
        if parameter.nature not in (Nature.INT, Nature.FLOAT, Nature.TEXT, Nature.BOOL):
            continue
        pattern = rf"(?i)\b{parameter.key.replace('_', '[_ ]')}\b(.*)"
        if not (found := re.search(pattern, _WHAT_IT_GOT.split(message)[0])):
            continue
        current = sample.values.get(parameter.name, parameter.default)
        values: list[Value]
        if parameter.nature is Nature.TEXT:
            values = [*re.findall(r"""['"]([\w-]+)['"]""", found[1]), *parameter.choices]
        elif parameter.nature is Nature.BOOL:
            values = [not current]
        else:
            values = [3] if "odd" in message else []
            values += [int(number) for number in re.findall(r"\b\d{1,4}\b", found[1])]
        for value in (one for one in values[:2] if one != current):
            given = (value,) * parameter.items or value
            note = f"{parameter.key}={value}"
            yield _noted(sample, note, values={**sample.values, parameter.name: given})


def _as_numbers(sample: Sample, message: str) -> Iterator[Sample]:
    """What we took for an array, with nothing to say so, may be none."""
    for slot in reversed(sample.slots[1:]) if _WANTS_NUMBER.search(message) else ():
        parameter = sample.signature.parameter(slot.parameter)
        if parameter and parameter.nature is Nature.UNKNOWN and not sample.operation:
            slots = tuple(other for other in sample.slots if other is not slot)
            values = {**sample.values, slot.parameter: 2}
            yield _noted(sample, f"{slot.parameter}=2", slots=slots, values=values)


def _as_integers(sample: Sample, message: str) -> Iterator[Sample]:
    if _WANTS_INTEGERS.search(message) and not sample.operation:
        for slot in _named(sample, message) or sample.slots[::-1]:
            if slot.kind not in INTEGERS:
                yield _changed(sample, [slot], "of integers", kind=Kind.INDICES)


def _as_pairs(sample: Sample, message: str) -> Iterator[Sample]:
    for name, value in sample.values.items() if _WANTS_PAIR.search(message) else ():
        if type(value) in (int, float, Size):
            yield _noted(sample, f"two of {name}", values={**sample.values, name: (value, value)})


def with_unit_keys(sample: Sample) -> Sample | None:
    """For a recurrence that diverges on ordinary input, and can normalise its keys itself."""
    flags = {
        one.name: True
        for one in sample.signature.parameters
        if naming.NORMALISES.fullmatch(one.key) and not sample.values.get(one.name, one.default)
    }
    if not flags:
        return None
    operation, values = None if sample.tentative else sample.operation, {**sample.values, **flags}
    return _noted(sample, "unit keys", values=values, operation=operation, tentative=False)


def within_unit_interval(sample: Sample) -> Sample | None:
    """For a function that gives NaN on ordinary input: it may take a logarithm or a root."""
    slots = tuple(
        replace(slot, kind=Kind.FRACTION) if slot.kind is Kind.ACTIVATION else slot
        for slot in sample.slots
    )
    if sample.operation or slots == sample.slots:
        return None
    return replace(sample, label=f"{sample.label}, between 0 and 1", slots=slots)


def last_resorts(sample: Sample) -> Iterator[Sample]:
    """For when no message helped."""
    yield widened(sample)
    # Optional only in name: few callers leave them out, so nobody noticed that they must not.
    extras = [slot.parameter for slot in sample.spare if slot.kind in (Kind.GAIN, Kind.BIAS)]
    if extras:
        yield replace(with_arrays(sample, extras), label=f"{sample.label}, {', '.join(extras)}")
    yield in_dtype(sample, "bfloat16")
    blocks = {p.name for p in sample.signature.parameters if p.is_block and not p.required}
    if blocks & sample.values.keys():
        wide = widened(sample)
        values = {name: value for name, value in wide.values.items() if name not in blocks}
        yield replace(wide, label=f"{wide.label}, own blocks", values=values)
