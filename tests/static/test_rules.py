"""The built-in rules, a user's own, and the rule file's format."""

from pathlib import Path

import pytest

import kerneldiff
from kerneldiff.errors import InputError
from kerneldiff.model import Family
from kerneldiff.options import Options
from kerneldiff.static.changes.examples import check_own_rules, example_changes, example_faults
from kerneldiff.static.rules.loading import load_rules
from kerneldiff.static.rules.model import FORMAT
from tests.static import rule_reference
from tests.static.reading import diff, function, told
from tests.support.cli import run_cli
from tests.support.fixtures import write_files

RULES = {rule.name: rule for rule in load_rules()}
OWN = rule_reference.documented_rule()
ROUNDED = (
    function("return jnp.dot(quantise(x, 8), y)"),
    function("return jnp.dot(quantise(x, 4), y)"),
)


@pytest.mark.parametrize("name", RULES)
def test_a_rule_does_what_its_examples_say(name):
    assert {example.action is None for example in RULES[name].examples} == {True, False}
    assert example_faults(RULES[name], Options()) == []


@pytest.mark.parametrize("name", RULES)
def test_no_other_rule_reports_an_example_too(name):
    for example in (example for example in RULES[name].examples if example.action):
        assert [change.rule for change in example_changes(example, Options())] == [name]


def test_every_family_has_a_rule():
    assert {rule.family for rule in RULES.values()} == set(Family)


def test_the_reference_is_current():
    """`python -m tests.static.rule_reference` rewrites it."""
    assert rule_reference.PAGE.read_text(encoding="utf-8") == rule_reference.page()


def test_the_documented_rule_works_on_the_command_line(tmp_path):
    write_files(tmp_path, {"mine/bits.toml": OWN, "old.py": ROUNDED[0], "new.py": ROUNDED[1]})
    arguments = "diff old.py new.py --static --rules mine --format json --fail-on cast"
    run = run_cli(*arguments.split(), cwd=tmp_path)
    (change,) = run.report["changes"]
    assert (run.code, change["rule"], change["action"]) == (1, "bits", "narrowed")
    assert change["effect"] == "x is quantised to 4 bits, was 8"


def test_the_built_in_files_pass_the_check_that_a_users_get():
    checked = load_rules([Path(__file__).parents[2] / "rules"])
    assert [rule.effects for rule in checked] == [rule.effects for rule in load_rules()]


def test_a_users_examples_are_checked(tmp_path):
    options = Options(rules=(write_files(tmp_path, {"bits.toml": OWN}),))
    check_own_rules(options)
    write_files(tmp_path, {"bits.toml": OWN.replace('action = "narrowed"', 'action = "widened"')})
    with pytest.raises(InputError, match=r"bits, example 1: wanted widened.*got narrowed"):
        check_own_rules(options)


def test_a_file_replaces_the_rule_of_its_name(tmp_path):
    folders = (write_files(tmp_path, {"clip.toml": OWN}),)
    assert told(diff(*ROUNDED, rules=folders)) == ["clip narrowed"]
    clipped = function("return jnp.exp(x)"), function("return jnp.exp(x.clip(-5, 5))")
    assert told(diff(*clipped, rules=folders)) == ["arithmetic changed"]


MATCH = 'match = "quantise(x, bits)"'
DAMAGE = [
    (f"format = {FORMAT}", "", "key 'format': is missing"),
    (f"format = {FORMAT}", "format = 99", f"key 'format': this kerneldiff reads format {FORMAT}"),
    (f"format = {FORMAT}", "format = 99\nnovelty = 1", "key 'format'"),
    (f"format = {FORMAT}", f"format = {FORMAT}\nrnak = 1", "key 'rnak': is not a known key"),
    ('family = "cast"', 'family = "casts"', "key 'family': 'casts' is not one of clip"),
    ('family = "cast"', "family = 3", "key 'family': must be of type str"),
    ('family = "cast"', "family = ", "line 2"),
    ("rank = 0.8", "rank = 8", "key 'rank': must be from 0 to 1"),
    ("rank = 0.8", "files = '('", "key 'files': '(' is not a regular expression"),
    ("narrowed =", "shrunk =", "key 'effect.shrunk'"),
    ("{x}", "{y}", "effect.narrowed': cannot fill in {y}"),
    ("{x}", "{x.__class__}", "effect.narrowed': cannot fill in"),
    ("{x}", "{x", "effect.narrowed'"),
    ("[[form]]", "[form]", "key 'form': must be of type list"),
    (MATCH, "", "key 'form[1].match': is missing"),
    (MATCH, 'match = "quantise(x,"', "key 'form[1].match': 'quantise(x,' is not a Python"),
    (MATCH, 'match = "bits"', "key 'form[1].match': needs a call or an operator"),
    (MATCH, "match = [1]", "key 'form[1].match': must be a string or a list of strings"),
    ('"constant"', '"big"', "key 'form[1].where.bits': unknown test 'big'"),
    ("where.bits", "where.width", "key 'form[1].where.width': no pattern of this form captures"),
    ('action = "narrowed"', 'action = "less"', "key 'example[1].action'"),
]


@pytest.mark.parametrize(("good", "bad", "complaint"), DAMAGE, ids=[d[2] for d in DAMAGE])
def test_a_bad_file_is_named_with_its_key(tmp_path, good, bad, complaint):
    assert good in OWN
    write_files(tmp_path, {"bits.toml": OWN.replace(good, bad, 1)})
    with pytest.raises(InputError) as raised:
        kerneldiff.rules(rules=tmp_path)
    assert str(raised.value).startswith(str(tmp_path / "bits.toml"))
    assert complaint in str(raised.value)


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({}, "is not a folder with rules"),
        ({"bits.toml": b"\xff\xfe"}, "bits.toml"),
        ({"bits.toml/inner": ""}, "bits.toml"),
        ({"order.toml": OWN}, "order.toml: key 'detector': must be 'order'"),
    ],
)
def test_a_bad_folder_is_named(tmp_path, files, complaint):
    with pytest.raises(InputError, match=complaint):
        kerneldiff.rules(rules=write_files(tmp_path / "mine", files))


@pytest.mark.parametrize(
    ("test", "is_scrub"),
    [
        ("x == x", True),
        ("x[i] == x[i]", True),
        ("x == 0.0", False),
        ("x == y", False),
        ("x[i] == x[n]", False),
        ("n % 4 == 0", False),
    ],
)
def test_a_name_that_a_pattern_repeats_stands_for_one_value(test, is_scrub):
    result = diff(function("return x"), function(f"return tl.where({test}, x, 0.0)"))
    assert ("nan-scrub added" in told(result)) == is_scrub


def test_a_skip_that_its_file_already_had_elsewhere_is_found():
    skip, test = "@pytest.mark.skip\n", "def test_{}():\n    assert f(1)\n"
    old, new = (skip + test.format("a") + mark + test.format("b") for mark in ("", skip))
    assert told(diff({"tests/test_f.py": old}, {"tests/test_f.py": new})) == ["skipped-test added"]


def test_a_tolerance_that_is_assigned_over_is_found():
    text = "def test_f(a, b):\n    most = 1e-5\n{}    assert_allclose(a, b, rtol=most)\n"
    old, new = ({"tests/test_f.py": text.format(line)} for line in ("", "    most = 1e-2\n"))
    assert told(diff(old, new)) == ["tolerance widened"]
