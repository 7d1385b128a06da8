"""TOML tables as pydantic models, with errors that name the file and the key."""

import difflib
import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from kerneldiff.errors import InputError

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)

# By pydantic's name for the error.
_EXPECTED = {
    "bool_type": "true or false, without quotes",
    "float_type": "a number",
    "int_type": "a whole number",
    "model_type": "a table",
    "string_pattern_mismatch": "text in quotes",
    "string_type": "text in quotes",
}


def parse_toml(text: str, file: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        at = re.search(r"at line (\d+)", str(error))
        # In ASCII, so that a pasted no-break space or curly quote shows.
        line = ": " + ascii(text.split("\n")[int(at[1]) - 1][:80]) if at else ""
        raise InputError(f"{file} is not valid TOML: {error}{line}") from None


def _nearest(word: str, choices: Collection[str]) -> str:
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(choices)}"


def existing_path(text: str, info: ValidationInfo) -> Path:
    """Relative to the file that names it."""
    assert isinstance(info.context, Path)
    path = info.context / text.replace("\\", "/")
    try:
        path.stat()
    except OSError as error:
        raise ValueError(f"names {path}: {error.strerror}") from None
    return path


def one_of(choices: Collection[str]) -> AfterValidator:
    def choose(text: str) -> str:
        for choice in choices:
            if choice == text.lower():
                return choice
        raise ValueError(f"cannot be {text!r}; {_nearest(text, choices)}")

    return AfterValidator(choose)


def _seconds(value: Any) -> Any:
    if type(value) not in (int, float) or not 0 < value < 1e12:
        raise ValueError(f"must be a number of seconds above 0, not {value!r}")
    return value


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list) else (value,)


Text = Annotated[str, Field(pattern=r"^[^\x00]+$")]
ExistingPath = Annotated[Text, AfterValidator(existing_path)]
Duration = Annotated[float, BeforeValidator(_seconds)]
Several = Annotated[tuple[T, ...], BeforeValidator(_as_tuple)]  # One may stand for a list of one.


class _BadKey(ValueError):
    def __init__(self, key: str, template: str) -> None:
        self.key, self.template = key, template


class ConfigTable(BaseModel):
    """Keys are read in any letter case, and with `_` for `-`."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        defer_build=True,
        frozen=True,
        str_strip_whitespace=True,
        strict=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _respelled(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        keys = [name.replace("_", "-") for name in cls.model_fields]
        values = {}
        for written, value in table.items():
            key = written.lower().replace("_", "-")
            if key not in keys:
                hint = _nearest(key, keys)
                if value == {} and hint.startswith("use"):  # As [packages.a.b] gives.
                    hint = "a name with a dot needs quotes"
                raise _BadKey(written, f"unknown key {{}}; {hint}")
            if key in values:
                raise _BadKey(key, "{} is given twice")
            values[key] = value
        return values


def validated(model: type[Model], table: Any, file: Path, name: str) -> Model:
    """`name` is the table's own, if it is not the whole file."""
    try:
        return model.model_validate(table, context=file.parent)
    except ValidationError as failure:
        error = failure.errors()[0]
    place = [key for key in (name, *error["loc"]) if key and isinstance(key, str)]
    key, cause = ".".join(place), error.get("ctx", {}).get("error")
    if isinstance(cause, _BadKey):
        problem = cause.template.format(".".join([*place, cause.key]))
    elif cause:
        problem = f"{key} {cause}"
    elif error["type"] == "missing":
        problem = f"{key} is missing"
    else:
        expected = _EXPECTED.get(error["type"]) or error["msg"].removeprefix("Input should be ")
        problem = f"{key} must be {expected}, not {error['input']!r}"
    raise InputError(f"{file}: {problem}")
