"""Reads a saved JSON report, and describes the format as a JSON Schema."""

import json
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from kerneldiff.errors import InputError
from kerneldiff.model import SCHEMA, Report
from kerneldiff.report.json import json_name

# Pydantic applies a configuration to plain dataclasses only from a type around them.
_REPORTS = TypeAdapter(list[Report], config=ConfigDict(alias_generator=json_name))


def load_report(path: Path) -> Report:
    """Fields that the file lacks take their defaults; those that we lack are passed over."""
    try:
        data = json.loads(path.read_bytes())  # Bytes, so that a BOM and UTF-16 are honoured.
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}); save with --format json") from error
    if not isinstance(data, dict) or type(data.get("schema")) is not int:
        raise InputError(f"{path} is not a kerneldiff report: it has no schema number")
    if data["schema"] > SCHEMA:
        raise InputError(
            f"{path} has schema {data['schema']}, and this kerneldiff reads up to {SCHEMA}: upgrade"
        )
    try:
        return _REPORTS.validate_python([data])[0]
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][1:]))
        raise InputError(f"{path}: {where}: {first['msg']}") from error


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    generated = _REPORTS.json_schema(schema_generator=_Untitled)
    generated["$defs"]["Report"]["properties"]["schema"] = {"const": SCHEMA}
    generated["$defs"]["Report"]["required"].append("schema")
    return {
        "$schema": _Untitled.schema_dialect,
        "title": "kerneldiff report",
        **generated["items"],
        "$defs": generated["$defs"],
    }
