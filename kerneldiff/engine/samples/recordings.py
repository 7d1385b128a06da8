"""The format of a recording. Whether a file or a worker gives it, it is not trusted."""

import base64
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from kerneldiff.discovery import Statistics
from kerneldiff.errors import InputError
from kerneldiff.support import MIB, read_text
from kerneldiff.worker.protocol import Array

FORMAT, VERSION = "kerneldiff-calls", 1
OUTERMOST = ""  # The caller of a call that the job itself made.
_LARGEST_FILE = 512 * MIB

Count = Annotated[int, Field(ge=0, lt=1 << 48)]
Shape = Annotated[tuple[Count, ...], Field(max_length=16)]
Name = Annotated[str, Field(max_length=300, pattern=r"^[\w.]+$")]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class StoredValues(_Part):
    """The array's leading corner, little-endian. Formats that NumPy lacks are in float32."""

    shape: Shape
    dtype: Annotated[str, Field(pattern=r"^(bool|u?int(8|16|32|64)|float(16|32|64))$")]
    base64: str

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.array.size:
            raise ValueError("it holds no values")
        return self

    @property
    def array(self) -> Array:
        data = base64.b64decode(self.base64, validate=True)
        return np.frombuffer(data, np.dtype(self.dtype).newbyteorder("<")).reshape(self.shape)


class StoredArray(_Part):
    type: Literal["array"]
    shape: Shape
    dtype: Name
    gradient: bool = False
    strides: Shape | None = None  # None: contiguous.
    statistics: Statistics | None = None
    values: StoredValues | None = None

    @model_validator(mode="after")
    def _has_one_rank(self) -> Self:
        others = (self.strides, self.values.shape if self.values else None)
        if any(other is not None and len(other) != len(self.shape) for other in others):
            raise ValueError("its strides or values have other axes than its shape")
        if (found := self.statistics) and not (found.low <= found.high and found.spread >= 0):
            raise ValueError("its statistics contradict each other")
        return self

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class StoredItems(_Part):
    type: Literal["tuple", "list"]
    items: list["Stored"]


class StoredFields(_Part):
    type: Literal["dict", "namespace"]
    fields: dict[str, "Stored"]


class StoredObject(_Part):
    """Something that the package or its framework defines; as an object, the result of its call."""

    type: Literal["name", "object"]
    module: Name
    qualname: Name
    fields: dict[str, "Stored"] = {}


class StoredWord(_Part):
    type: Literal["dtype", "float", "key"]
    name: Annotated[str, Field(max_length=40, pattern=r"^-?\w*$")] = ""


Stored = (
    Annotated[
        StoredArray | StoredItems | StoredFields | StoredObject | StoredWord,
        Field(discriminator="type"),
    ]
    | bool
    | int
    | float
    | str
    | None
)


class RecordedCall(_Part):
    key: str
    module: Name
    qualname: Name
    callers: tuple[str, ...]  # Keys of other calls, `OUTERMOST`, or "backward".
    opaque: bool = False  # An argument could not be described, so only the name is known.
    framework: Literal["torch", "jax", "numpy"] = "numpy"
    arguments: dict[Name, Stored] = {}
    construct_with: dict[Name, Stored] | None = None  # Of the layer or factory.
    training: bool = False
    weights: dict[str, StoredArray] = {}
    gradients: dict[str, StoredArray] = {}  # Those that came in, by output.
    custom_gradient: bool = False
    returns: str = ""  # The inner call whose results it handed back.
    test: str = ""
    package: str = ""
    version: str = ""

    @property
    def dotted(self) -> str:
        return f"{self.module}.{self.qualname}"

    @property
    def arrays(self) -> dict[str, StoredArray]:
        return {name: one for name, one in self.arguments.items() if isinstance(one, StoredArray)}

    @property
    def main(self) -> StoredArray | None:
        return next((one for one in self.arrays.values() if one.is_float and one.shape), None)


class Recording(_Part):
    format: Literal["kerneldiff-calls"]
    version: Literal[1]
    calls: list[RecordedCall]


def within(values: Mapping[str, Stored]) -> Iterator[tuple[str, Stored]]:
    """Every value at any depth, with the name nearest to it."""
    for name, value in values.items():
        yield name, value
        if isinstance(value, StoredItems):
            for item in value.items:
                yield from within({name: item})
        elif isinstance(value, StoredFields | StoredObject):
            yield from within(value.fields)


def recording_of(calls: Any) -> Recording:
    """Raises `ValidationError`."""
    return Recording.model_validate({"format": FORMAT, "version": VERSION, "calls": calls})


def read_recording(path: Path) -> Recording:
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path} is over {_LARGEST_FILE // MIB} MiB: record it without --values")
    try:
        data = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is no recording: {error}") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(f"{path} is no recording: `kerneldiff record` writes one")
    if isinstance(version := data.get("version"), int) and version > VERSION:
        raise InputError(f"{path}: recording format {version} needs a newer kerneldiff")
    try:
        return Recording.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{path} is damaged at {fault_in(error)}") from None


def fault_in(error: ValidationError) -> str:
    first = error.errors()[0]
    place = ".".join(str(part) for part in first["loc"] if "[" not in str(part))
    return f"{place[:200]}: {first['msg']}"


def dump_recording(recording: Recording) -> str:
    """One call a line, so that a committed file has a readable diff."""
    lines = ",\n".join(call.model_dump_json(exclude_defaults=True) for call in recording.calls)
    return f'{{"format": "{FORMAT}", "version": {VERSION}, "calls": [\n{lines}\n]}}\n'
