"""An edit that can move a result is at least `arithmetic`, by whichever way it reaches arrays."""

import pytest

from kerneldiff.options import Options
from kerneldiff.static import diff_code
from tests.static.reading import KERNEL, diff, function, index, module, told

QUANTISE = "def quantise(w, bits, sym=True):\n    return torch.round(w * 2**bits)\n"
LAYER = (
    "class Layer(torch.nn.Module):\n    def forward(self, x):\n        return x.exp() * self.a\n"
)

# A module with a gap, what fills it in each release, and part of the sentence.
EDITS = [
    (QUANTISE + "def f(w):\n    return quantise(w, {})", "8", "4", "`quantise(w, 4)`"),
    (QUANTISE + "def f(w):\n    return quantise(w, 8{})", "", ", sym=False", "sym=False"),
    (QUANTISE + "f = functools.partial(quantise, bits={})", "8", "4", "bits=4"),
    (QUANTISE + "lib.register('op', quantise, {})", "8", "4", "4)"),
    (LAYER + "    a = {}", "8", "4", "`a = 8` became `a = 4`"),
    (LAYER + "    def __init__(self, n):\n        self.a = {}", "n", "1 / n", "1 / n"),
    ("class C:\n    bits: int = {}\ndef f(x, c: C):\n    return x.exp() * c.bits", "8", "4", "= 4"),
    ("def f(x, p):\n    return x * torch.rand_like(x){}", " / (1 - p)", "", "(1 - p)"),
    ("def f(gate, up):\n    return gate {} up", "*", "+", "gate + up"),
    ("def f(x, k):\n    {}\n    k[1](x, torch.empty(8))", "x = x.contiguous()", "pass", "removed"),
    ("def f(x, k):\n    k[1](x{}, torch.empty(8))", ".contiguous()", "", "x.contiguous()"),
    ("def f(x):\n    return torch.exp(x.{}(2))", "mul", "mul_", "mul_"),
    ("def f(x):\n    {}\n    return torch.exp(x)", "x = x + 1", "x += 1", "x += 1"),
    ("def f(x, mode={}):\n    return F.pad(x, (1, 1), mode)", "'constant'", "'reflect'", "reflect"),
    ("def f({}):\n    return torch.exp(x) - y", "x, y", "y, x", "order `y, x`"),
    ("{}\ndef f(x):\n    return torch.exp(x)", "", "@torch.no_grad()", "no_grad()` was added"),
    (
        "def f(x, p):\n    if p:\n        x = x.exp()\n    {}x = x.log1p()\n    return x",
        *("", "    ", "another condition"),
    ),
    ("def f(x):\n    return torch.exp(x)\n{}", "", "torch.set_flush_denormal(True)", "added"),
    ("def f(x, b):\n    return torch.einsum(f'{{b}}ij->{{b}}{}', x)", "i", "j", "{b}j"),
    ("def f(x, s):\n    for {} in s:\n        x[i] = x[j].exp()", "i, j", "j, i", "j, i"),
    (
        "def f(x, n):\n    match n:\n        case {}:\n            return x.exp()",
        "1",
        "2",
        "case 2",
    ),
    (
        "def f(x):\n    class G:\n        def g(x):\n            return x.exp(){}\n    return G",
        *("", " - 1", "- 1"),
    ),
    (
        LAYER + "class Mine(Layer):\n    a = 1\n{}",
        *("", "    def forward(self, x):\n        return x", "overrides that of Layer"),
    ),
    (
        "def _fast():\n    return {}\ndef f(x):\n    return x.exp() if _fast() else x",
        *("True", "False", "False"),
    ),
]


@pytest.mark.parametrize(("text", "old", "new", "says"), EDITS, ids=[e[3] for e in EDITS])
def test_an_edit_that_no_rule_names(text, old, new, says):
    (change,) = diff(module(text.format(old)), module(text.format(new))).changes
    assert (change.family, change.live) == ("arithmetic", True)
    assert says in change.effect
    assert change.entries


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("def f(x):\n    {}\n    return torch.exp(x)", "pass", "if x.ndim: logger.info('x')"),
        ("def f(x):\n    m = {}\n    assert x.ndim, m\n    return torch.exp(x)", "'a'", "'b'"),
        ("def f(x{}):\n    return torch.exp(x)", "", ", unused=None"),
        ("def f(x):\n    {}\n    return jnp.exp(x)", "x = x + 1", "x += 1"),
        ("{0[0]}\ndef f(x):\n    return x.exp() * {0[1]}", ("", "2.5"), ("BY = 2.5", "BY")),
        ("URL = {}\ndef fetch(client):\n    return client.get(URL)", "'a'", "'b'"),
    ],
)
def test_an_edit_that_moves_nothing(text, old, new):
    assert told(diff(module(text.format(old)), module(text.format(new)))) == []


@pytest.mark.parametrize(
    ("old", "new", "line", "effect"),
    [
        (b'{\n"cap": 30.0}', b'{\n"cap": 3.0}', 2, '`"cap": 30.0}` became `"cap": 3.0}`'),
        (b"\0\1", b"\0\2", 1, "the data in c.json changed"),
    ],
)
def test_a_data_file_that_array_code_loads(old, new, line, effect):
    text = module("C = load(HERE / 'c.json')\ndef f(x):\n    return x.exp() * C['cap']")
    (change,) = diff(*({KERNEL: text, "pkg/c.json": data} for data in (old, new))).changes
    assert (change.path, change.line, change.effect) == ("pkg/c.json", line, effect)
    assert change.entries == ("pkg.kernel.f",)


def test_equal_text_is_told_apart_by_what_it_means():
    text = "from {} import TABLE\ndef f(x):\n    return torch.exp(x) * TABLE"
    (change,) = diff(module(text.format("one")), module(text.format("other"))).changes
    assert change.effect == "`one.TABLE` became `other.TABLE`"


def test_the_methods_of_a_new_class_are_new_statements():
    (statement,) = diff(module(""), module(LAYER)).statements
    assert (statement.function, statement.line) == ("Layer.forward", 4)


@pytest.mark.parametrize(
    ("registration", "live"),
    [
        ("register_kernel('op', 'cpu')(_f)", True),
        ("_lib = torch.library.Library('a', 'IMPL')\n_lib.impl('op', _f)", True),
        ("def _register(name, f):\n    OPS[name] = f\n_register('op', _f)", True),
        ("_op = torch.library.custom_op('a::op')(_f)", True),
        ("_unused = []\n_unused.append(_f)", False),
    ],
)
def test_a_function_that_a_call_registers_is_live_and_an_entry(registration, live):
    text = "def _f(x):\n    return torch.exp(x) + {}\n" + registration
    (change,) = diff(module(text.format(1)), module(text.format(2))).changes
    assert (change.live, change.entries) == (live, ("pkg.kernel._f",) * live)


def test_to_read_another_parameter_is_no_renaming():
    text = "def f(x, y):\n    return torch.exp({})"
    assert told(diff(*(module(text.format(name)) for name in "xy"))) == ["arithmetic changed"]


@pytest.mark.parametrize(
    ("steps", "old", "new", "found"),
    [
        ("e = {}; v = x.var() + e; GAP; y = x * v.rsqrt()", "1e-6", "1e-3", ["epsilon changed"]),
        ("g = {}; GAP; y = torch.exp(g)", "x", "x.clamp(-9, 9)", ["clip added"]),
        ("GAP; y = torch.exp({})", "a3", "a4", ["arithmetic changed"]),
        ("{0} = x.sum(); GAP; y = y * {0}", "total", "summed", []),
        ("GAP; {}", "y = torch.exp(a3 + y)", "t = a3 + y; y = torch.exp(t)", []),
    ],
)
def test_an_edit_far_from_what_it_concerns_in_a_long_function(steps, old, new, found):
    body = steps.replace("GAP", "; ".join(f"a{n} = p[{n}].clamp(0, 1)" for n in range(20)))
    assert told(diff(*(function(f"{body.format(s)}; return y") for s in (old, new)))) == found


def test_hundreds_of_edits_to_one_function_are_all_counted():
    old, new = (function(f"x = tl.exp(x) {sign} y; y = y * 2; " * 400) for sign in "+-")
    result = diff(old, new)
    assert (len(result.statements), result.skipped) == (400, ())
    assert result.changes[0].effect.endswith("(and 399 more)")


@pytest.mark.parametrize(("text", "old", "new", "says"), EDITS[:8], ids=[e[3] for e in EDITS[:8]])
def test_the_findings_do_not_depend_on_whether_a_run_follows(text, old, new, says):
    sides = [index(module(text.format(value))) for value in (old, new)]
    alone, whole = (diff_code(*sides, Options(), for_run=runs) for runs in (False, True))
    assert alone.changes == whole.changes
    assert (alone.statements, bool(whole.statements)) == ((), True)
