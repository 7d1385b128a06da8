"""The report as strict JSON."""

import json
import math
from dataclasses import fields, is_dataclass

from kerneldiff.model import CurvePoint, Report
from kerneldiff.report.untrusted import LOG_COMMAND


def draw(report: Report) -> str:
    return dump(_plain(report))


def dump(data: object) -> str:
    """ASCII only, so that no terminal or CI log acts on a release's text."""
    text = json.dumps(data, indent=2, allow_nan=False)
    return LOG_COMMAND.sub(r"\\u0023", text) + "\n"


def json_name(field: str) -> str:
    return field.removesuffix("_")


def _plain(value: object) -> object:
    if is_dataclass(value):
        return {json_name(f.name): _plain(getattr(value, f.name)) for f in fields(value)}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value if _has_a_place(item)]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _has_a_place(item: object) -> bool:
    """A magnitude that is not finite lies on no axis, so its list leaves it out."""
    if isinstance(item, CurvePoint):
        return math.isfinite(item.magnitude) and math.isfinite(item.allowance)
    return not isinstance(item, float) or math.isfinite(item)
