"""Moved and renamed code is silent, and an edit that travels with it is still found."""

import pytest

from tests.static.reading import diff, module, told

SOFTMAX = """
def _softmax(x, scale):
    x = x.astype(jnp.float32) * scale
    top = jnp.max(x, axis=-1, keepdims=True)
    weights = jnp.exp(x - top)
    total = jnp.sum(weights, axis=-1, keepdims=True)
    return weights / total
"""
CALLER = """
def attend(x, v):
    return jnp.dot(_softmax(x, 0.125), v)
"""
TOGETHER = {"pkg/a.py": module(SOFTMAX + CALLER)}
ARRANGEMENTS = {
    "reordered": {"pkg/a.py": module(CALLER + SOFTMAX)},
    "renamed": {"pkg/a.py": module(SOFTMAX + CALLER).replace("_softmax", "_weigh")},
    "moved": {"pkg/a.py": module("from .b import _softmax" + CALLER), "pkg/b.py": module(SOFTMAX)},
    "moved and renamed": {
        "pkg/a.py": module("from pkg import b" + CALLER).replace("_softmax", "b.weigh"),
        "pkg/b.py": module(SOFTMAX).replace("_softmax", "weigh"),
    },
    "moved, leaving its name": {
        "pkg/a.py": module("from pkg import b\n_softmax = b._softmax" + CALLER),
        "pkg/b.py": module(SOFTMAX),
    },
    "file renamed": {"pkg/b.py": module(SOFTMAX + CALLER)},
}


@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_rearranged_code_is_silent_and_earns_no_run(name):
    result = diff(TOGETHER, ARRANGEMENTS[name])
    assert (result.changes, result.changed) == ((), ())


@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_an_edit_is_found_wherever_its_function_went(name):
    new = {path: text.replace("float32", "bfloat16") for path, text in ARRANGEMENTS[name].items()}
    (change,) = diff(TOGETHER, new).changes
    assert change.action == "narrowed"
    assert "bfloat16" in new[change.path].splitlines()[change.line - 1]


def test_a_move_is_recorded():
    assert diff(TOGETHER, ARRANGEMENTS["moved and renamed"]).moved == {
        "pkg.b.weigh": "pkg.a._softmax"
    }


def test_a_new_file_is_one_item_and_not_a_finding_for_each_cast():
    result = diff(TOGETHER, TOGETHER | {"pkg/new.py": module(SOFTMAX).replace("_soft", "other")})
    assert told(result) == []
    assert [(file.path, file.status) for file in result.files] == [("pkg/new.py", "added")]


HELPER = "def _bound(x):\n    return jnp.clip(x, -20.0, 20.0)\n"
INLINE = module("def f(x):\n    return jnp.exp(jnp.clip(x, -20.0, 20.0))\n")
BY_HELPER = module(HELPER + "def f(x):\n    return jnp.exp(_bound(x))\n")


def test_a_clip_that_moves_to_a_helper_is_not_removed():
    assert told(diff(INLINE, BY_HELPER)) == told(diff(BY_HELPER, INLINE)) == []


def test_a_clip_that_changes_on_its_way_to_a_helper_is_reported():
    assert "clip added" in told(diff(INLINE, BY_HELPER.replace("20.0", "5.0")))


def test_a_clip_that_comes_with_a_new_helper_is_added():
    changes = diff(module("def f(x):\n    return jnp.exp(x)\n"), BY_HELPER).changes
    assert [(c.rule, c.action, c.function) for c in changes] == [("clip", "added", "_bound")]


@pytest.mark.parametrize(("order", "found"), [("b, a", []), ("a, b", ["arithmetic changed"])])
def test_algebra_that_moves_to_a_helper_is_compared_there(order, found):
    old = module("def f(a, b):\n    return jnp.sum(jnp.dot(b, a) - 1)\n")
    helper = "def _less(u, v):\n    w = jnp.dot(u, v)\n    return w - 1\n"
    new = module(f"{helper}def f(a, b):\n    return jnp.sum(_less({order}))\n")
    assert told(diff(old, new)) == told(diff(new, old)) == found


def test_methods_pair_within_their_class():
    old = module("""
        class A(torch.autograd.Function):
            def forward(ctx, x):
                return x.float().exp()
        class B(torch.autograd.Function):
            def forward(ctx, x):
                return x.half().exp()
    """)
    (change,) = diff(old, old.replace("half", "float")).changes
    assert (change.function, change.action) == ("B.forward", "widened")


def test_a_redefinition_is_a_reroute_and_makes_the_first_definition_dead():
    old = module("""
        def _plain(x):
            return jnp.cumsum(x)
        def _fast(x):
            return jnp.exp(jnp.minimum(x, 9.0))
        def f(x):
            return _fast(x)
    """)
    new = old.replace("9.0", "4.0") + "def _fast(x):\n    return _plain(x)\n"
    reroute, clip = diff(old, new).changes
    assert reroute.effect == "_fast is redefined and now calls _plain: line 4 no longer runs"
    assert (reroute.line, reroute.live, clip.family, clip.live) == (8, True, "clip", False)


def test_a_changed_import_reroutes_the_functions_that_use_it():
    files = {
        "pkg/exact.py": module("def decay(x):\n    return jnp.exp(x)\n"),
        "pkg/quick.py": module("def decay(x):\n    return 1 + x\n"),
    }
    user = module("from pkg.exact import decay\ndef f(x):\n    return jnp.sum(decay(x))\n")
    old, new = (files | {"pkg/a.py": text} for text in (user, user.replace("exact", "quick")))
    assert [c.effect for c in diff(old, new).changes] == ["now calls quick.decay, was exact.decay"]


def test_a_version_bump_is_nothing():
    old, new = ({"pkg/__init__.py": f"__version__ = '1.{n}'\n"} | TOGETHER for n in (0, 1))
    result = diff(old, new)
    assert (result.changes, result.changed, result.files) == ((), (), ())


@pytest.mark.parametrize("form", ["f = lambda x: {}", "f = jax.jit(lambda x: (\n    {}\n))"])
def test_a_named_lambda_is_a_function(form):
    old, new = (module(form.format(f"jnp.exp({x})") + "\n") for x in ("x", "x.clip(-5, 5)"))
    result = diff(old, new)
    assert [(c.rule, c.function) for c in result.changes] == [("clip", "f")]
    assert [pair.new.kind for pair in result.changed] == ["function"]


def test_a_lambda_that_becomes_a_def_is_silent():
    result = diff(
        module("f = lambda x: jnp.exp(x)\n"), module("def f(x):\n    return jnp.exp(x)\n")
    )
    assert (result.changes, result.changed) == ((), ())


SCAN = """
def ema_scan(x, decay=0.99):
    def step(carry, xt):
        carry = decay * carry + (1 - decay) * xt.astype(jnp.float32)
        return carry, carry
    _, ys = jax.lax.scan(step, jnp.zeros(x.shape[1:], jnp.float32), x)
    return ys.astype(x.dtype)
"""


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("ema", ["accumulator narrowed", "cast removed"]),
        ("leaky_sum", []),
        ("fused_block_ema_scan", []),
    ],
)
def test_a_function_renamed_with_its_locals_and_edited_is_known_by_a_related_name(name, found):
    new = SCAN.replace("ema_scan", name).replace("carry", "state")
    new = new.replace(".astype(jnp.float32)", "").replace("jnp.float32", "x.dtype")
    assert told(diff({"pkg/a.py": module(SCAN)}, {"pkg/b.py": module(new)})) == found
