import json
import math
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest

from kerneldiff import InputError, load, render
from kerneldiff.model import CurvePoint
from kerneldiff.report.saved import json_schema
from tests.report import samples

HERE = Path(__file__).parent
PUBLISHED = json.loads((HERE.parents[1] / "docs/report.schema.json").read_text())


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def saved(tmp_path, content):
    path = tmp_path / "report.json"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def test_the_published_schema_is_current():
    assert json_schema() == PUBLISHED, "run: kerneldiff schema > docs/report.schema.json"
    jsonschema.Draft202012Validator.check_schema(PUBLISHED)


@pytest.mark.parametrize("name", samples.ALL)
def test_a_report_holds_to_the_schema_and_opens_whole(name, tmp_path):
    text = render(samples.ALL[name], "json")
    jsonschema.Draft202012Validator(PUBLISHED).validate(strict(text))
    assert load(saved(tmp_path, text)) == samples.ALL[name]


def test_the_schema_refuses_a_wrong_report():
    data = strict(render(samples.BUMP, "json"))
    data["divergences"][0]["pass"] = "sideways"
    assert not jsonschema.Draft202012Validator(PUBLISHED).is_valid(data)


def test_what_is_not_finite_is_null_or_left_out(tmp_path):
    point = CurvePoint(magnitude=1.0, error_old=math.nan, error_new=0.5, allowance=0.1)
    edge = replace(samples.EDGE, curve=(point, replace(point, allowance=math.inf)))
    report = samples.pair(
        divergences=(samples.divergence(error_new=math.inf, edge=edge),),
        changes=(samples.change(stress=(-math.inf, 20.0)),),
    )
    text = render(report, "json")
    assert strict(text)["divergences"][0]["error_new"] is None
    opened = load(saved(tmp_path, text))
    assert opened.changes[0].stress == (20.0,)
    assert opened.divergences[0].edge.curve == (replace(point, error_old=None),)


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_a_report_of_schema_1_opens_whole():
    """The sample is never written again: it stands for the reports that users have kept."""
    path = HERE / "schema-1.json"
    assert holds(strict(render(load(path), "json")), json.loads(path.read_text()))


def test_fields_from_a_later_release_are_passed_over(tmp_path):
    data = strict(render(samples.BUMP, "json"))
    data["novelty"] = data["divergences"][0]["novelty"] = [1]
    assert load(saved(tmp_path, json.dumps(data))) == samples.BUMP


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_redirected_on_windows_opens(encoding, tmp_path):
    text = render(samples.BUMP, "json").replace("\n", "\r\n")
    assert load(saved(tmp_path, text.encode(encoding))) == samples.BUMP


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        (b"\xff\x00\x80", "is not JSON"),
        ("[1]", "not a kerneldiff report"),
        ('{"schema": 2}', "has schema 2"),
        ('{"schema": 1, "command": "diff", "package": "a", "skipped": [{}]}', "skipped.0.what"),
    ],
    ids=["empty", "deep", "binary", "other JSON", "later schema", "missing field"],
)
def test_a_bad_file_is_refused_with_its_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(saved(tmp_path, content))
