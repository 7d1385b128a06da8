"""What a name says about a parameter, by the tables in `spellings.toml`."""

import functools
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kerneldiff.operations import Kind, base

_TABLES = tomllib.loads(Path(__file__).with_name("spellings.toml").read_text())


def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"<([A-Z_]+)>", lambda found: getattr(base, found[1]), pattern))


def _by_meaning(table: str) -> dict[re.Pattern[str], str]:
    return {_compiled(pattern): meaning for meaning, pattern in _TABLES[table].items()}


def _by_pattern(table: str) -> dict[re.Pattern[str], Any]:
    return {_compiled(pattern): value for pattern, value in _TABLES[table].items()}


ARRAY_KINDS, AXES, IMAGE_AXES = map(_by_meaning, ("array_kinds", "axes", "image_axes"))
VALUES, DTYPES, BASES = map(_by_pattern, ("values", "dtypes", "bases"))
OPTIMISER_PAIR = re.compile(_TABLES["optimisers"]["pair"])
PLAINEST_OPTIMISER: str = _TABLES["optimisers"]["plainest"]

_PARAMETERS = {meaning: pattern for pattern, meaning in _by_meaning("parameters").items()}
AXIS = _PARAMETERS["axis"]
BLOCK = _PARAMETERS["block"]
BUFFER = _PARAMETERS["buffer"]
CONFIG = _PARAMETERS["config"]
COUNT = _PARAMETERS["count"]
DOWNLOAD = _PARAMETERS["download"]
FLAG = _PARAMETERS["flag"]
GATE_FLOOR = _PARAMETERS["gate_floor"]
GATE_IS_BOUNDED = _PARAMETERS["gate_is_bounded"]
LEARNING_RATE = _PARAMETERS["learning_rate"]
MESH_AXIS = _PARAMETERS["mesh_axis"]
NORMALISES = _PARAMETERS["normalises"]
OPAQUE = _PARAMETERS["opaque"]
PLUMBING = _PARAMETERS["plumbing"]
RANDOMNESS = _PARAMETERS["randomness"]
RETURNS_STATE = _PARAMETERS["returns_state"]
SCALAR = _PARAMETERS["scalar"]
TWIN = _PARAMETERS["twin"]
WIDTH = _PARAMETERS["width"]


def look_up(table: Mapping[re.Pattern[str], Any], name: str) -> Any:
    return next((value for pattern, value in table.items() if pattern.fullmatch(name)), None)


@functools.cache
def snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", name)
    return words.lower().strip("_")


@functools.cache
def array_kind(name: str) -> Kind | None:
    found = look_up(ARRAY_KINDS, name.removesuffix("_chunk"))
    return Kind(found) if found else None


@functools.cache
def axis_named(word: str) -> str | None:
    """The operations' letter for a dimension's name."""
    return look_up(AXES, word.lower()) if word else None
