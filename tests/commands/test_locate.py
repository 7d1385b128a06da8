import difflib
import os

import pytest

import kerneldiff
from tests.support.cli import run_cli
from tests.support.index import LoopbackIndex
from tests.support.repository import commit, git

BUG = """\
import jax.numpy as jnp


def decay(gate, state):
    total = jnp.cumsum(gate, axis=-1)
    weight = jnp.exp(total)
    scaled = state * weight[..., None]
    return scaled.sum(axis=0)
"""
LIMIT = '    limited = jnp.clip(total, -20.0, 1e-6).astype("float32")\n'
WEIGHT = "    weight = jnp.exp(limited)\n"
FIX = BUG.replace("    weight = jnp.exp(total)\n", LIMIT + WEIGHT)
WRAPPED = FIX.replace(
    LIMIT,
    "    # Keeps exp finite.\n    limited = (\n        jnp.clip(\n            total,\n"
    "            -20.,\n            1E-06,\n        ).astype('float32')\n    )\n",
)
RETUNED = FIX.replace("-20.0", "-30.0")
WITHOUT = BUG.replace("    scaled = state * weight[..., None]\n", "")


@pytest.fixture
def index(monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    with LoopbackIndex() as served:
        yield served


@pytest.fixture
def locate(index, tmp_path):
    def locate(releases, old=BUG, new=FIX, **settings):
        for number, files in enumerate(releases, 1):
            files = {"demo/k.py": files} if isinstance(files, str) else files
            index.publish("demo", str(number), {"demo/__init__.py": "", **files})
        sides = (text.splitlines(keepends=True) for text in (old, new))
        lines = difflib.unified_diff(*sides, "a/demo/k.py", "b/demo/k.py")
        (tmp_path / "fix.patch").write_text("".join(lines))
        return kerneldiff.locate("demo", tmp_path / "fix.patch", index_url=index.url, **settings)

    return locate


def twin(text):
    return text[text.index("\n\ndef") :].replace("def decay", "def twin")


@pytest.mark.parametrize(
    ("releases", "expected"),
    [
        pytest.param([BUG, FIX, FIX], ("2", None, None), id="shipped"),
        pytest.param([BUG, BUG], (None, None, None), id="not yet"),
        pytest.param([BUG, WRAPPED, FIX], ("2", None, None), id="reformatted"),
        pytest.param([BUG, FIX, RETUNED], ("2", "3", None), id="altered"),
        pytest.param([BUG, FIX, BUG], ("2", None, "3"), id="dropped"),
        pytest.param([BUG, FIX, RETUNED, BUG], ("2", "3", "4"), id="altered, then dropped"),
        pytest.param([BUG, FIX, {}], ("2", None, "3"), id="file removed"),
        pytest.param([BUG, RETUNED], (None, None, None), id="another fix"),
        pytest.param([BUG, FIX.replace("(limited)", "(limited) + 1")], (None,) * 3, id="longer"),
        pytest.param([BUG, BUG + "".join(f"#{x}" for x in (LIMIT, WEIGHT))], (None,) * 3, id="#"),
        pytest.param([BUG, FIX, {"demo/ops/d.py": WRAPPED}], ("2", None, None), id="moved after"),
        pytest.param([BUG, {"demo/ops/d.py": FIX}], ("2", None, None), id="moved with it"),
        pytest.param(
            [{"demo/old.py": BUG}, {"demo/old.py": FIX}, FIX], ("2", None, None), id="moved before"
        ),
        pytest.param([BUG, FIX, FIX.replace("decay", "fade")], ("2", None, None), id="renamed"),
        pytest.param(
            [{"demo/k.py": BUG, "demo/twin.py": FIX}] * 2, (None, None, None), id="twin file"
        ),
        pytest.param([BUG + twin(FIX), FIX + twin(FIX)], ("2", None, None), id="twin function"),
        pytest.param([BUG, FIX + twin(FIX), BUG + twin(FIX)], ("2", None, "3"), id="twin stays"),
        pytest.param([FIX, BUG, FIX], ("3", None, None), id="a revert"),
        pytest.param([BUG, FIX, FIX + "def (", FIX], ("2", None, None), id="unparsable"),
    ],
)
def test_a_hunk_through_the_releases(locate, releases, expected):
    (hunk,) = locate(releases).hunks
    assert (hunk.release, hunk.altered, hunk.dropped) == expected


@pytest.mark.parametrize(
    ("new", "releases", "expected"),
    [
        (WITHOUT, [BUG, WITHOUT, WITHOUT, BUG], ("2", "4")),
        (WITHOUT, [WITHOUT, BUG], (None, None)),
        (commented := BUG.replace("(total)", "(total)  # Safe."), [BUG, commented], ("2", None)),
        (grouped := BUG.replace("state * weight", "(state * weight)"), [BUG, grouped], ("2", None)),
    ],
    ids=["a removal", "a removal to come", "a comment", "brackets"],
)
def test_hunks_that_add_no_name(locate, new, releases, expected):
    (hunk,) = locate(releases, new=new).hunks
    assert (hunk.release, hunk.dropped) == expected


@pytest.mark.parametrize(
    ("change", "live"),
    [
        (str, True),
        (lambda text: text.replace("def decay", "def _decay"), False),
        (lambda text: text + "\n\ndef decay(gate, state):\n    return state\n", False),
    ],
    ids=["public", "unused", "shadowed"],
)
def test_whether_it_is_live(locate, change, live):
    (hunk,) = locate([change(BUG), change(FIX)], change(BUG), change(FIX)).hunks
    assert (hunk.path, hunk.line, hunk.live) == ("demo/k.py", 6, live)


def test_what_happens_later_is_told(locate):
    dead = {"demo/d.py": FIX.replace("def decay", "def _decay")}
    (hunk,) = locate([BUG, FIX, BUG, FIX, dead]).hunks
    assert hunk.note == "in 5 it is in demo/d.py; in 5 it is dead code; back in full from 4"


def respelt(text):
    return text.replace("total", "summed").replace("limited", "safe").replace("weight", "w")


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        pytest.param([respelt(FIX)], (None, None, ""), id="in place"),
        pytest.param(
            [{"demo/d.py": respelt(FIX).replace("decay", "fade")}],
            (None, None, "in 3 it is in demo/d.py"),
            id="with its function and file",
        ),
        pytest.param([respelt(RETUNED)], ("3", None, ""), id="and altered"),
        pytest.param([respelt(BUG)], (None, "3", ""), id="and dropped"),
        pytest.param(
            [BUG, respelt(BUG), respelt(FIX)],
            (None, "3", "back in full from 5"),
            id="while it is gone",
        ),
        pytest.param(
            [FIX.replace("clip(total", "clip(gate")], ("3", None, ""), id="another local is read"
        ),
    ],
)
def test_renamed_locals_are_the_same_code(locate, later, expected):
    (hunk,) = locate([BUG, FIX, *later]).hunks
    assert (hunk.altered, hunk.dropped, hunk.note) == expected


def test_a_twin_with_renamed_locals_is_not_where_the_hunk_went(locate):
    (hunk,) = locate([BUG, FIX + twin(FIX), BUG + respelt(twin(FIX))]).hunks
    assert hunk.dropped == "3"


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("demo/k.py", '"""Kernels."""\n\n__version__ = "0.{}.0"\nLIMIT = {}\nSTEPS = 4\n'),
        ("demo/k.toml", '[project]\nname = "demo"\nversion = "0.{}.0"\nlimit = {}\nsteps = 4\n'),
    ],
    ids=["python", "toml"],
)
@pytest.mark.parametrize(
    ("limits", "dropped"), [((1, 1, 1), None), ((1, 2, 2), None), ((1, 2, 1), "v3")]
)
def test_a_later_version_number_drops_nothing(tmp_path, path, template, limits, dropped):
    folder = tmp_path / "demo"
    for number, limit in enumerate(limits, 1):
        commit(folder, {path: template.format(number, limit)}, tag=f"v{number}")
    (tmp_path / "fix.patch").write_text(git(folder, "diff", "v1", "v2"))
    (hunk,) = kerneldiff.locate(folder, tmp_path / "fix.patch", tags=True).hunks
    assert (hunk.release, hunk.altered, hunk.dropped) == ("v2", None, dropped)


def test_an_unreadable_release_leaves_the_answer_open(locate, index):
    index.intercept = lambda handler: "demo-2" in handler.path and handler.answer(404)
    report = locate([BUG, FIX, FIX])
    assert (report.hunks[0].release, report.complete) == ("3", False)
    assert report.hunks[0].note == "it may be in 2, which could not be read"


def test_a_commit_is_found_among_the_tags(tmp_path):
    folder = tmp_path / "demo"
    commit(folder, {"demo/k.py": BUG, "demo/old.py": "a = 1\n"}, tag="v1")
    commit(folder, {"demo/k.py": FIX, "demo/old.py": None, "demo/new.py": "b = 2\n"})
    (tmp_path / "fix.patch").write_text(git(folder, "format-patch", "--stdout", "-1"))
    commit(folder, {"demo/k.py": WRAPPED}, tag="v2")
    run = run_cli("locate", folder, tmp_path / "fix.patch", "--tags", "--format", "json")
    found = {hunk["path"]: hunk["release"] for hunk in run.report["hunks"]}
    assert (run.code, found) == (0, {"demo/k.py": "v2", "demo/new.py": "v2", "demo/old.py": "v2"})
