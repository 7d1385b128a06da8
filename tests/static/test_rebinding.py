"""A name that users call now stands for another function, although no function was edited."""

import pytest

from tests.static.reading import diff, module, told

SAFE = "def softplus(x):\n    return jnp.logaddexp(x, 0)\n"
FAST = "def softplus(x):\n    return jnp.log(1 + jnp.exp(x))\n"
BOTH = {"pkg/_safe.py": module(SAFE), "pkg/_fast.py": module(FAST)}
INIT = "pkg/__init__.py"


def pairs(result):
    return {tuple(side and side.dotted for side in (p.old, p.new)) for p in result.changed}


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (INIT, "from ._safe import softplus\n"),
        (INIT, "from ._safe import *\n"),
        (INIT, "from . import _safe\nsoftplus = _safe.softplus\n"),
        (INIT, "try:\n    from ._safe import softplus\nexcept ImportError:\n    pass\n"),
        ("pkg/api.py", "from pkg._safe import softplus\n"),
    ],
)
def test_a_switched_export_is_a_reroute_and_pairs_the_two_functions(path, text):
    result = diff(BOTH | {path: text}, BOTH | {path: text.replace("_safe", "_fast")})
    (change,) = result.changes
    assert (change.family, change.path, change.live) == ("reroute", path, True)
    assert change.effect == "softplus is now _fast.softplus, was _safe.softplus"
    assert "_safe" in change.before
    assert "_fast" in change.after
    assert pairs(result) == {("pkg._safe.softplus", "pkg._fast.softplus")}
    assert result.moved == {"pkg._fast.softplus": "pkg._safe.softplus"}


def test_a_definition_that_gives_way_to_an_import_is_a_reroute():
    result = diff(BOTH | {INIT: module(SAFE)}, BOTH | {INIT: "from ._fast import softplus\n"})
    assert told(result) == ["rebinding changed"]
    assert ("pkg.softplus", "pkg._fast.softplus") in pairs(result)


def test_a_library_function_that_gives_way_to_the_releases_own_is_a_reroute():
    old, new = (BOTH | {INIT: f"from {m} import softplus\n"} for m in ("jax.nn", "._fast"))
    assert told(diff(old, new)) == ["rebinding changed"]
    assert [pair.new.dotted for pair in diff(old, new).changed] == ["pkg._fast.softplus"]


@pytest.mark.parametrize("kept", [{}, {"pkg/_safe.py": module(SAFE)}], ids=["moved", "copied"])
def test_an_export_that_follows_its_function_is_silent(kept):
    old = {INIT: "from ._safe import softplus\n", "pkg/_safe.py": module(SAFE)}
    new = {INIT: "from ._ops import softplus\n", "pkg/_ops.py": module(SAFE)} | kept
    result = diff(old, new)
    assert result.changes == ()
    assert not any(pair.old for pair in result.changed)


def test_an_export_that_is_not_about_arrays_is_silent():
    files = {f"pkg/{name}.py": f"def load(path):\n    return path + '{name}'\n" for name in "ab"}
    old, new = (files | {INIT: f"from .{name} import load\n"} for name in "ab")
    assert told(diff(old, new)) == []


TWO = SAFE.replace("softplus", "_safe") + FAST.replace("softplus", "_fast")


@pytest.mark.parametrize("value", ["jax.jit({})", "jax.jit(jax.vmap({}))", "{}"])
def test_a_name_for_another_function_is_a_reroute(value):
    old, new = (module(f"{TWO}softplus = {value.format(name)}\n") for name in ("_safe", "_fast"))
    result = diff(old, new)
    assert [(c.effect, c.line) for c in result.changes] == [("softplus is now _fast, was _safe", 6)]
    assert ("pkg.kernel._safe", "pkg.kernel._fast") in pairs(result)


def test_a_wrapper_of_a_renamed_function_is_silent():
    old = module(f"{TWO}softplus = jax.jit(_safe)\n")
    assert told(diff(old, old.replace("_safe", "_exact"))) == []


def test_only_selects_a_reroute_by_either_name():
    old, new = (BOTH | {INIT: f"from .{m} import softplus as act\n"} for m in ("_safe", "_fast"))
    assert [len(diff(old, new, only=(o,)).changes) for o in ("act", "softplus", "tanh")] == [
        1,
        1,
        0,
    ]


def test_a_new_star_import_offers_only_what_its_module_lists():
    hidden = {"pkg/_fast.py": BOTH["pkg/_fast.py"] + "\n__all__ = ['other']\nother = 1\n"}
    old = BOTH | hidden | {INIT: "from ._safe import *\n"}
    assert told(diff(old, old | {INIT: old[INIT] + "from ._fast import *\n"})) == []


@pytest.mark.parametrize("step", [1, -1])
def test_an_export_that_is_only_spelled_anew_changes_no_function(step):
    texts = "from pkg._safe import softplus\n", "from pkg import _safe\nsoftplus = _safe.softplus\n"
    result = diff(*(BOTH | {INIT: text} for text in texts[::step]))
    assert (result.changes, result.changed) == ((), ())
