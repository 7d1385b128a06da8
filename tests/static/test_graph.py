"""Which entry points reach a function, and which code is dead."""

import pytest

from tests.static.reading import index, module

TARGET = "def _target(x):\n    return jnp.exp(x)\n"

# Each is a way for `entry` to reach `_target`.
ROUTES = {
    "call": "def entry(x):\n    return _target(x)",
    "partial": "from functools import partial\nentry = partial(_target, 1)",
    "jit": "entry = jax.jit(_target)",
    "scan": "def entry(x):\n    return lax.scan(_target, 0, x)",
    "nested": "def entry(x):\n    def step(c):\n        return _target(c)\n    return step(x)",
    "pallas_call": "def entry(x):\n    return pl.pallas_call(_target, out_shape=x)(x)",
    "triton launch": "def entry(x):\n    _target[(1,)](x)",
    "custom_vjp": "@jax.custom_vjp\ndef entry(x):\n    return x\nentry.defvjp(entry, _target)",
    "defjvp": (
        "@jax.custom_jvp\ndef entry(x):\n    return x\n"
        "@entry.defjvp\ndef _rule(p, t):\n    return _target(t)"
    ),
    "autograd backward": (
        "class _F(torch.autograd.Function):\n    def backward(ctx, g):\n        return _target(g)\n"
        "def entry(x):\n    return _F.apply(x)"
    ),
    "inherited method": (
        "class _Base:\n    def _step(self, x):\n        return _target(x)\n"
        "class entry(_Base):\n    def run(self, x):\n        return self._step(x)"
    ),
    "table": "_TABLE = {'a': _target}\ndef entry(x, key):\n    return _TABLE[key](x)",
    "filled table": "_TABLE = {}\n_TABLE['a'] = _target\ndef entry(x, k):\n    return _TABLE[k](x)",
    "default": "def entry(x, how=_target):\n    return how(x)",
}
IMPORTS = {
    "absolute": "from pkg.inner import _target\ndef entry(x):\n    return _target(x)",
    "relative, renamed": "from .inner import _target as t\ndef entry(x):\n    return t(x)",
    "module": "import pkg.inner\ndef entry(x):\n    return pkg.inner._target(x)",
    "module, renamed": "from . import inner as m\ndef entry(x):\n    return m._target(x)",
    "in the function": "def entry(x):\n    from .inner import _target\n    return _target(x)",
    "re-export": "from .middle import _t\ndef entry(x):\n    return _t(x)",
    "star": "from .middle import *\ndef entry(x):\n    return shown(x)",
}
MIDDLE = "from .inner import _target as _t\nshown = _t\n"

LIVENESS = [
    (False, ""),
    (False, "def _other(x):\n    return _target(x)"),
    (False, "def entry(_target):\n    return _target(1)"),
    (False, "def entry(x):\n    return x  # Once _target(x)."),
    (False, "def _a(x):\n    return _b(_target(x))\ndef _b(x):\n    return _a(x)"),
    (False, "def entry(x):\n    return _target(x)\ndef entry(x):\n    return x"),
    (True, "__all__ = ['_target']"),
    (True, "torch.library.impl('op', _target)"),
    (True, "@registry.register('op')\ndef _other(x):\n    return _target(x)"),
    (True, "def entry(name):\n    return globals()[name]"),
    (True, "def entry(m):\n    return getattr(m, '_target')"),
    (True, "if FAST:\n    def entry(x):\n        return _target(x)\nelse:\n    entry = abs"),
]


def assert_reaches(code, target):
    entry, target = code.lookup("pkg.kernel.entry"), code.lookup(target)
    assert target in code.reach(entry)
    assert code.is_live(target)


@pytest.mark.parametrize("route", ROUTES)
def test_calls_are_followed(route):
    assert_reaches(index(module(f"{TARGET}{ROUTES[route]}\n")), "pkg.kernel._target")


@pytest.mark.parametrize("route", IMPORTS)
def test_calls_are_followed_across_modules(route):
    files = {"pkg/kernel.py": IMPORTS[route], "pkg/inner.py": TARGET, "pkg/middle.py": MIDDLE}
    assert_reaches(index(files), "pkg.inner._target")


@pytest.mark.parametrize(("live", "rest"), LIVENESS)
def test_liveness(live, rest):
    code = index(module(f"{TARGET}{rest}\n"))
    assert code.is_live(code.lookup("pkg.kernel._target")) is live


def test_a_use_in_a_test_keeps_nothing_alive():
    code = index({"pkg/inner.py": TARGET, "tests/test_it.py": IMPORTS["absolute"]})
    assert not code.is_live(code.lookup("pkg.inner._target"))


def test_a_registry_leads_from_a_key_to_what_is_registered_under_it():
    def registered(key):
        return (
            f"from .reg import registry\n@registry.register('{key}')\ndef run(x):\n    return x\n"
        )

    code = index(
        {
            "pkg/reg.py": "registry = Registry()\n",
            "pkg/a.py": registered("attention"),
            "pkg/b.py": registered("norm"),
            "pkg/api.py": "from .reg import registry\ndef f():\n    return registry.get('norm')",
        }
    )
    entry = code.lookup("pkg.api.f")
    assert [d.dotted for d in code.callees(entry)] == ["pkg.b.run"]
    assert code.callers(code.lookup("pkg.b.run")) == {entry}


def test_import_cycles_end():
    code = index({"pkg/a.py": "from .b import *\nfrom .b import f", "pkg/b.py": "from .a import *"})
    assert code.lookup("pkg.a.f") is None


@pytest.mark.parametrize(
    ("old", "new", "differs"),
    [
        ("jnp.exp(x)", "jnp.exp2(x)", True),
        ("LIMIT = 2", "LIMIT = 3", True),
        ("jax.numpy as jnp", "numpy as jnp", True),
        ("jnp.exp(x)", "jnp.exp( x )  # Decay.", False),
        ("return 1", "return 2", False),
    ],
)
def test_the_digest_of_an_entry_follows_what_it_reaches(old, new, differs):
    rest = "LIMIT = 2\ndef entry(x):\n    return _target(x) * LIMIT\ndef other():\n    return 1\n"
    text = module(TARGET + rest)
    codes = index(text), index(text.replace(old, new))
    first, second = (code.reach_digest(code.lookup("pkg.kernel.entry")) for code in codes)
    assert (first != second) is differs
