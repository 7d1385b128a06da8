"""One edit gives one finding; a respelling gives none."""

import pytest

from tests.static.reading import diff, function, module, told

LOAD = "tl.load(p + i * n, mask=i < n)"

# The old body, the new body, the one finding, and part of what it says.
EDITS = [
    # Each library's spelling of a clip.
    ("return jnp.exp(x)", "return jnp.exp(jnp.clip(x, -20, 20))", "clip added", "stops at 2e-9"),
    ("return x.exp()", "return x.clamp(max=80).exp()", "clip added", "growth stops at 6e34"),
    ("return np.sum(x)", "return np.sum(np.clip(x, a_min=0, a_max=6))", "clip added", "[0, 6]"),
    ("return jnp.sum(x)", "return jnp.sum(lax.clamp(-1.0, x, 1.0))", "clip added", "±1"),
    ("return tl.sum(tl.clamp(x, -9.0, 9.0))", "return tl.sum(x)", "clip removed", "±9"),
    ("return x.sum()", "x.clamp_(-5, 5); return x.sum()", "clip added", "x is now limited to ±5"),
    ("return x.clamp_min(0.1).sum()", "return x.clamp_min(0.2).sum()", "clip changed", "0.2, was"),
    # A bound on an index is arithmetic.
    (
        "return jnp.exp(x[i, 1:])",
        "return jnp.exp(x[jnp.maximum(i, 0), 1:])",
        "arithmetic changed",
        "",
    ),
    ("return jnp.exp(x)", "return jnp.nan_to_num(jnp.exp(x))", "nan-scrub added", "jnp.exp(x)"),
    (
        "return x.float().sum()",
        "return x.bfloat16().sum()",
        "cast narrowed",
        "bfloat16, was float32",
    ),
    ("return x.type_as(y).sum()", "return x.double().sum()", "cast widened", "the dtype of y"),
    (f"return {LOAD}", f"return {LOAD}.to(tl.float32)", "cast added", "float32"),
    ("return jnp.sum(x, dtype=jnp.float32)", "return jnp.sum(x)", "accumulator removed", "float32"),
    (
        "return pl.pallas_call(y, scratch_shapes=[pl.VMEM(n, jnp.float32)])(x)",
        "return pl.pallas_call(y, scratch_shapes=[pl.VMEM(n, jnp.bfloat16)])(x)",
        "accumulator narrowed",
        "bfloat16",
    ),
    (
        "return jnp.dot(x, y)",
        "return jnp.dot(x, y, precision='high')",
        "matmul-precision added",
        "high",
    ),
    (
        "return x.new_zeros(n).sum()",
        "return x.new_empty(n).sum()",
        "allocation changed",
        "new_empty",
    ),
    (
        "return jnp.zeros(n)",
        "return jnp.full(n, -jnp.inf)",
        "allocation changed",
        "-inf, was zeros",
    ),
    ("return x * (y + 1e-6).rsqrt()", "return x / (y.sqrt() + 1e-6)", "epsilon changed", "outside"),
    ("return x / jnp.sum(y)", "return x / (jnp.sum(y) + 1e-9)", "epsilon added", "denominator"),
    (f"return {LOAD}", "return tl.load(p + i * n)", "load-mask removed", "no longer masked"),
    (f"return {LOAD}", "return tl.load(p + i * n, mask=i <= n)", "load-mask changed", "i <= n"),
    (
        f"return {LOAD}",
        "return tl.load(p + i.to(tl.int64) * n, mask=i < n)",
        "index-width added",
        "int64",
    ),
    ("return jnp.tril(x, -1)", "return jnp.tril(x, -2)", "triangle changed", "-2, was -1"),
    (
        "return jnp.exp(x).sum()",
        "top = x.max(); x = x - top; return jnp.exp(x).sum()",
        "max-subtraction added",
        "no overflow",
    ),
    # The maximum is still subtracted, inside the library's function.
    (
        "x -= jnp.max(x); return jnp.log(jnp.sum(jnp.exp(x)))",
        "return jax.nn.logsumexp(x)",
        "log-space added",
        "logsumexp",
    ),
    (
        "a = jnp.log(jax.nn.sigmoid(x)); b = jnp.log(jax.nn.sigmoid(-x)); return a - b",
        "a = jax.nn.log_sigmoid(x); b = jax.nn.log_sigmoid(-x); return a - b",
        "log-space added",
        "log_sigmoid",
    ),
    # Not also a scrub, and not also another maximum.
    (
        "m = tl.max(x, 0); return tl.exp(x - m[None])",
        "m = tl.max(x, 0); s = tl.where(m == -float('inf'), 0.0, m); return tl.exp(x - s[None])",
        "infinity-guard added",
        "NaN",
    ),
    ("return x.sum() * n**-0.5", "return x.sum() / n**0.5", "scale changed", "divided by n**0.5"),
    ("return jnp.exp(x)", "assert n > 0; return jnp.exp(x)", "assertion added", "n > 0"),
    (
        "return tl.exp(x)",
        "tl.static_assert(n > 8, 'no'); return tl.exp(x)",
        "assertion added",
        "asserts n > 8",
    ),
    ("return jnp.exp(x)", "pass", "stub added", "does nothing"),
    ("return jnp.sum(x, axis=0)", "return jnp.sum(x, axis=1)", "arithmetic changed", "axis=1"),
    (
        "a, b = x; return tl.dot(a, b)",
        "b, a = x; return tl.dot(a, b)",
        "arithmetic changed",
        "b, a",
    ),
    ("return jnp.dot(x, y)", "return jnp.dot(y, x)", "arithmetic changed", "jnp.dot(y, x)"),
    (
        "return jnp.einsum('ij,jk', x, y)",
        "return jnp.einsum('ij,kj', x, y)",
        "arithmetic changed",
        "kj",
    ),
    ("z = jnp.exp(x); return z", "z = jnp.exp(x); z += y; return z", "arithmetic added", "z += y"),
    (
        "if i < n:\n    x = tl.exp(x)\nreturn x",
        "if i <= n:\n    x = tl.exp(x)\nreturn x",
        "arithmetic changed",
        "`i < n` became `i <= n`",
    ),
    (
        "return tl.load(p + tl.program_id(0) * tl.num_programs(1) + i + n * tl.arange(0, 8))",
        "return tl.load(p + tl.program_id(0) * tl.num_programs(1) + (i + n) * tl.arange(0, 8))",
        "arithmetic changed",
        "(i + n) *",
    ),
]

RESPELLINGS = [
    ("return jnp.exp(x)", "'''Decay.'''; return jnp.exp(x)  # Never clipped."),
    ("return jnp.exp(x) + y", "z = jnp.exp(x); return y + z"),
    ("a = jnp.exp(x); return a * a", "b = jnp.exp(x); return b * b"),
    ("x = x + y; return jnp.exp(x)", "x += y; return jnp.exp(x)"),
    ("return torch.clamp(x, -1, 1)", "return x.clip(min=-1.0, max=1.0)"),
    ("return torch.sum(x, dim=1)", "return x.sum(1)"),
    ("return torch.mul(x, y).exp()", "return (x * y).exp()"),
    ("return x.astype(jnp.float32).sum()", "return jnp.asarray(x, dtype='float32').sum()"),
    ("return jnp.exp(x) * 1e-3", "return jnp.exp(x) * 0.001"),
    ("return jnp.sum(x**2)", "return jnp.sum(jnp.square(x))"),
    ("return jnp.exp(x[(i, 0)])", "return jnp.exp(x[i, 0])"),
    ("return tl.dot(x + 0.0, y)", "return tl.dot(x, y)"),
    ("return torch.exp(x.contiguous())", "return torch.exp(x)"),
    ("return jax.tree_map(jnp.exp, x)", "return jax.tree.map(jnp.exp, x)"),
    ("return jnp.exp(jax.tree.flatten(x)[0])", "return jnp.exp(jax.tree_util.tree_flatten(x)[0])"),
    ("return jnp.exp(x)", "print(x); return jnp.exp(x)"),
    ("return jnp.exp(x)", "from jax.numpy import exp as e; return e(x)"),
    ("assert n == i; return jnp.exp(x)", "if n != i:\n    raise ValueError\nreturn jnp.exp(x)"),
    (
        "assert 0 < n and keep is None; return jnp.exp(x)",
        "if n <= 0 or keep is not None:\n    raise ValueError\nreturn jnp.exp(x)",
    ),
]


@pytest.mark.parametrize(("old", "new", "finding", "says"), EDITS, ids=[e[1] for e in EDITS])
def test_one_edit_gives_one_finding(old, new, finding, says):
    result = diff(function(old), function(new))
    assert told(result) == [finding]
    assert says in result.changes[0].effect


@pytest.mark.parametrize(("old", "new"), RESPELLINGS, ids=[r[1] for r in RESPELLINGS])
def test_a_respelling_gives_none(old, new):
    assert told(diff(function(old), function(new))) == []
    assert told(diff(function(new), function(old))) == []


def test_two_edits_to_one_statement_give_two_findings():
    old, new = "return jnp.exp(x) - y", "return jnp.exp(jnp.clip(x, -9, 9)) + y"
    assert told(diff(function(old), function(new))) == ["arithmetic changed", "clip added"]


def test_a_finding_says_where_what_and_with_which_values_to_stress():
    old = function("z = x * y; return jnp.dot(\n    z,\n    jnp.clip(y, -20.0, 20.0),\n)")
    (change,) = diff(old, old.replace("20.0", "30.0")).changes
    assert (change.path, change.function, change.line) == ("pkg/kernel.py", "f", 6)
    assert (change.before, change.after) == ("jnp.clip(y, -20.0, 20.0)", "jnp.clip(y, -30.0, 30.0)")
    assert (change.family, change.release, change.stress) == ("clip", "2", (20.0, 30.0))
    assert change.entries == ("pkg.kernel.f",)


def test_removed_code_has_the_line_of_the_old_release():
    old = function("y = y + 1; x = jnp.nan_to_num(x); return jnp.dot(x, y)")
    new = "\n\n\n" + function("y = y + 1; return jnp.dot(x, y)")
    assert [(c.line, c.after) for c in diff(old, new).changes] == [(4, None)]


def test_rules_see_through_import_aliases():
    old = "from jax.numpy import clip as bound, exp\ndef f(x):\n    return exp(x)\n"
    assert told(diff(old, old.replace("exp(x)", "exp(bound(x, -5, 5))"))) == ["clip added"]


def test_a_constant_in_another_file_is_one_edit_at_the_constant():
    users = module("""
        from pkg.limits import LIMIT
        def f(x):
            return jnp.clip(x, -LIMIT, LIMIT)
        def g(x):
            return jnp.minimum(x, LIMIT)
    """)
    old, new = ({"pkg/kernel.py": users, "pkg/limits.py": f"LIMIT = {n}\n"} for n in (20.0, 30.0))
    result = diff(old, new)
    (change,) = result.changes
    assert (change.path, change.line, change.stress) == ("pkg/limits.py", 1, (20.0, 30.0))
    assert change.entries == ("pkg.kernel.f", "pkg.kernel.g")
    assert {pair.new.qualname for pair in result.changed} == {"f", "g"}


def test_code_that_is_not_about_arrays_is_left_alone():
    old = module("def retry(tries, clock):\n    clock.sleep(min(tries, 5) * 2)\n")
    result = diff(old, old.replace("5", "8"))
    assert (told(result), len(result.changed)) == ([], 1)


def test_a_rewritten_function_is_a_few_findings_that_count_the_rest():
    def steps(operator):
        lines = (f"x = tl.exp(x) {operator} y[{n}]; tl.store(p + {n}, x)" for n in range(8))
        return function("; ".join(lines))

    effects = [change.effect for change in diff(steps("+"), steps("-")).changes]
    assert len(effects) == 3
    assert effects[-1].endswith("(and 5 more)")


def test_an_effect_stays_short_however_long_the_code():
    long = " * ".join(f"jnp.sin(x[{n}:, :])" for n in range(20))
    for new in (
        f"jnp.nan_to_num({long})",
        long.replace("[9:", "[99:"),
        f"({long}).astype(y.dtype)",
    ):
        (change,) = diff(function(f"return {long}"), function(f"return {new}")).changes
        assert len(change.effect) <= 110


def test_device_code_outranks_host_code_and_dead_code_comes_last():
    def code(value):
        return module(f"""
            def _unused(x):
                return jnp.exp({value})
            def host(x):
                return jnp.exp({value})
            def device(x):
                return tl.exp({value})
        """)

    changes = diff(code("x"), code("x.clip(-5, 5)")).changes
    assert [(c.function, c.live) for c in changes] == [
        ("device", True),
        ("host", True),
        ("_unused", False),
    ]


LAUNCH = "z = torch.empty(n); y[n](x, z, dtype=t)"
WIDE = "tl.float32 if x.dtype == torch.float32 else"


@pytest.mark.parametrize(
    ("old", "new", "effect"),
    [
        (
            f"t = {WIDE} tl.bfloat16; {LAUNCH}",
            f"t = {WIDE} tl.bfloat16 if x.dtype == torch.bfloat16 else tl.float16; {LAUNCH}",
            "t is now float32, bfloat16 or float16, was float32 or bfloat16",
        ),
        (
            "y[n](torch.exp(x), OUT=tl.float32)",
            "y[n](torch.exp(x), OUT=tl.float16)",
            "a dtype is now float16, was float32",
        ),
        (
            f"t = tl.bfloat16; if keep:;     t = tl.float32; {LAUNCH}",
            f"t = tl.bfloat16; if keep:;     t = tl.float32; elif i:;     t = tl.float16; {LAUNCH}",
            "t can now be float16",
        ),
    ],
)
def test_a_dtype_that_is_handed_to_a_kernel_is_a_cast(old, new, effect):
    (change,) = diff(function(old), function(new)).changes
    assert (change.family, change.effect) == ("cast", effect)


@pytest.mark.parametrize(
    ("address", "unmasked"),
    [("p + i * n + cols", True), ("p + i * n + cols + 1", True), ("p + i * n + y", False)],
)
def test_a_load_loses_its_mask_only_if_it_keeps_the_offsets_that_were_tested(address, unmasked):
    body = "cols = tl.arange(0, 64); m = cols < n; tl.store(x + cols, 0, m); return tl.load({})"
    old, new = function(body.format("p + i * n + cols, m")), function(body.format(address))
    found = told(diff(old, new))
    assert found
    assert ("load-mask removed" in found) == unmasked


def test_a_pointer_of_the_same_name_gains_a_mask_however_it_is_now_made():
    old = function("q = tl.make_block_ptr(p, (n,), (1,), (0,), (8,), (0,)); return tl.load(q)")
    new = function("cols = tl.arange(0, 8); q = p + cols; return tl.load(q, mask=cols < n)")
    assert "load-mask added" in told(diff(old, new))


def test_a_new_block_does_not_take_an_equal_statement_from_its_neighbour():
    body = "if keep:\n    return x\n{}x = jnp.exp(x); x = jnp.sin(x); return x * 2"
    old, new = function(body.format("")), function(body.format("if p:\n    return x\n"))
    assert [change.effect for change in diff(old, new).changes] == ["`if p` was added"]


def test_a_value_in_brackets_is_on_the_line_of_its_statement():
    old, new = (function(f"z = (\n    jnp.clip(x, 0, {n})\n)\nreturn z") for n in (1, 2))
    assert [change.line for change in diff(old, new).changes] == [3]


def test_a_bound_that_is_restated_is_not_removed():
    head = "def f(x, scale=1):\n    square = jnp.sum(x * x)\n"
    old = module(f"{head}    norm = jnp.sqrt(square)\n    return x / jnp.maximum(norm, scale)\n")
    new = module(f"{head}    return x / jnp.sqrt(jnp.maximum(square, scale**2))\n")
    assert told(diff(old, new)) == told(diff(new, old)) == ["arithmetic changed"]


@pytest.mark.parametrize(
    "source",
    [
        "def link(node, index_ref):\n    GUARD\n    index_ref[node.index] = node\n",
        "class A:\n    def __rich_repr__(self):\n        GUARD\n        return jnp.sum(self.x)\n",
    ],
)
def test_bookkeeping_and_printing_are_not_kernels(source):
    old, new = (f"import jax.numpy as jnp\n{source}".replace("GUARD", g) for g in ("", "assert ok"))
    assert told(diff(old, new)) == []


def test_expressions_that_differ_at_both_ends_are_shown_whole():
    old = "jnp.mean(jnp.square(x - mean), axis=-1, keepdims=True)"
    new = "jnp.mean(x * x, axis=-1, keepdims=True) - mean * mean"
    (change,) = diff(function(f"return {old}"), function(f"return {new}")).changes
    assert change.effect == f"`{old}` became `{new}`"


@pytest.mark.parametrize(
    ("guard", "found"),
    [
        ("assert type(y) is Node or type(y) is Leaf", []),
        ("if type(y) in (Node, Leaf):;     raise TypeError", []),
        ("assert not isinstance(y, Leaf)", []),
        ("assert isinstance(y, jax.Array)", ["assertion added"]),
        ("assert isinstance(y, Leaf) and n > 0", ["assertion added"]),
    ],
)
def test_a_check_of_the_releases_own_classes_is_no_guard(guard, found):
    classes = "class Node:\n    pass\nclass Leaf:\n    pass\n"
    old, new = (function(f"{first}; return jnp.exp(x)") + classes for first in ("pass", guard))
    assert told(diff(old, new)) == found
