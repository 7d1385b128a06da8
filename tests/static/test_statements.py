"""The changed statements, settings and files that a run has to account for."""

import pickle
import random
from dataclasses import asdict

import pytest
from pydantic import TypeAdapter

from kerneldiff.options import Options
from kerneldiff.static import Lines, StaticResult, diff_code, usable_files
from tests.static.reading import KERNEL, diff, function, index, module


def listed(result):
    return [
        (one.kind, one.old and one.old.first, one.new and one.new.first)
        for one in result.statements
    ]


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("a = x + 1; return a", "a = x + 2; return a", [(3, 3)]),
        ("x = x.clone(); y += x; return y", "y += x; return y", [(3, None)]),
        ("a = x; return a", "a = x; a *= 2; return a", [(None, 4)]),
        ("a = x * y; return a + x", "b = x * y; return b - x", [(4, 4)]),
        ("a = x; b = y; return a", "a = x; b = y; return b", [(5, 5)]),
        (
            "if p:\n  x = -x\n  y = -y\nreturn x, y",
            "if p:\n  x = -x\ny = -y\nreturn x, y",
            [(5, 5)],
        ),
        ("if p:\n  x = -x\nreturn x", "if not p:\n  x = -x\nreturn x", [(3, 3)]),
        ("x = x + y; x = x * p; return x", "x = x * p; x = x + y; return x", [(4, 3)]),
        ("def g(a):\n  return a + 1\nreturn g(x)", "def g(a):\n  return a\nreturn g(x)", [(4, 4)]),
        ("return x", "if n > 8:\n  raise ValueError('n')\nreturn x", [(None, 3)]),
        ("from a import g; return g(x)", "from b import g; return g(x)", [(4, 4)]),
        ("a = x * y; return a", "product = (x *\n y)  # Both.\nreturn product", []),
        ("a = x; return a", "a: int = x; print(a); logger.info('a'); return a", []),
        ("return x", "if p:\n  warnings.warn('p')\nreturn x", []),
        ("assert n, 'a'; return x", "assert n, 'b'; return x", []),
        ("if p:\n  m = 'a'\n  raise E(m)", "if p:\n  m = f'{p}'\n  raise E(m)", []),
        ("return jnp.exp(x)", "from jax.numpy import exp; return exp(x)", []),
    ],
)
def test_statements_of_a_body(old, new, lines):
    assert listed(diff(function(old), function(new))) == [("statement", *pair) for pair in lines]


SCALED = "def scaled(x, by):\n    return x * by\n"


@pytest.mark.parametrize(
    ("text", "users"),
    [
        ("A = {}\nB = 2 * A\ndef f(x):\n    return x * B\ndef g(x):\n    return x", ["f"]),
        ("class C:\n    A = {}\ndef f(x):\n    return x * C.A", ["f"]),
        ("@dataclass\nclass C:\n    a: int = {}\ndef f(x, c: C):\n    return x * c.a", ["f"]),
        ("@dataclass\nclass C:\n    a: int = {}\nD = C()\ndef f(x):\n    return x * D.a", ["f"]),
        (
            "class B:\n    def f(self, x):\n        return x * self.a\nclass C(B):\n    a = {}",
            ["B.f", "C"],
        ),
        ("def f(x,\n      by={}):\n    return x * by", ["f"]),
        ("@triton.autotune([Config({})])\ndef f(x):\n    return x", ["f"]),
        (SCALED + "f = functools.partial(scaled, by={})", ["f"]),
        ("T = dict()\nT['a'] = {}\ndef f(x):\n    return x * T['a']", ["f"]),
        (SCALED + "lib.register('op', scaled, {})", ["scaled"]),
        ("torch.set_flush_denormal({})\ndef f(x):\n    return x", ["f"]),
    ],
)
def test_a_setting_reaches_its_readers(text, users):
    old, new = (index(module(text.format(value))) for value in (8, 4))
    result = diff_code(old, new, Options())
    (setting,) = result.statements
    line = 2 + text[: text.index("{}")].count("\n")
    assert (setting.kind, setting.line, setting.new) == ("setting", line, Lines(KERNEL, line, line))
    assert [user.qualname for user in setting.users] == users
    assert set(setting.users) <= {pair.new for pair in result.changed}
    user = setting.users[-1]
    assert new.reach_digest(user) != old.reach_digest(old.lookup(user.dotted))


def test_a_switched_import_is_a_setting():
    def files(source):
        return {
            "pkg/a.py": "def g(x):\n    return x",
            "pkg/b.py": "def g(x):\n    return -x",
            KERNEL: f"from pkg.{source} import g\ndef f(x):\n    return g(x)",
        }

    (setting,) = diff(files("a"), files("b")).statements
    assert (setting.kind, setting.line) == ("setting", 1)
    assert "f" in [user.qualname for user in setting.users]


def test_new_code_counts_only_if_it_is_live():
    new = module("def _dead(x):\n    return -x\ndef f(x):\n    y = x * 2\n    return y")
    assert listed(diff(module(""), new)) == [("statement", None, 5), ("statement", None, 6)]


def test_what_no_run_reads_is_left_out():
    def files(n):
        others = ["README.md", "pyproject.toml", "docs/a.json", "tests/data.npy", "pkg/k.pyi"]
        return dict.fromkeys(others, f"{n}") | {
            "pkg/__init__.py": f"__version__ = '1.{n}'\n__all__ = ['f{n}']",
            "pkg/layout.json": '{"a":' + " " * n + "1}",
            "tests/test_f.py": f"def test_f():\n    assert {n}",
        }

    assert diff(files(1), files(2)).statements == ()
    assert usable_files(index(files(1))) == {"pkg/layout.json"}


@pytest.mark.parametrize(
    ("path", "text", "kind"),
    [
        ("pkg/c.json", "C = load(HERE / 'c.json')\ndef f(x):\n    return x * C['a']", "data"),
        ("pkg/tuned/n=8.json", "def f(x, n):\n    return x * load(f'tuned/n={n}.json')", "data"),
        ("pkg/_C.abi3.so", "from pkg._C import op\ndef f(x):\n    return op(x)", "native"),
        ("pkg/libk.so", "L = ctypes.CDLL(find())\ndef f(x):\n    return L.op(x)", "native"),
        ("csrc/k.metal", "def f(x):\n    return torch.ops.pkg.op(x)", "native"),
    ],
)
def test_a_file_reaches_what_loads_it(path, text, kind):
    text = f"import ctypes, torch\n{text}\ndef g(x):\n    return torch.ops.aten.exp(x)"
    old, new = (index({KERNEL: text, path: content}) for content in ("1", "2"))
    result = diff_code(old, new, Options())
    (item,) = result.statements
    assert (item.path, item.kind, item.line) == (path, kind, 0)
    assert [user.qualname for user in item.users] == ["f"]
    assert [pair.new.qualname for pair in result.changed] == ["f"]
    for name, differs in (("f", True), ("g", False)):
        digests = {code.reach_digest(code.lookup(f"pkg.kernel.{name}")) for code in (old, new)}
        assert len(digests) == 1 + differs


def test_unread_and_unreadable_files_are_listed_whole():
    old = index({KERNEL: function("return x"), "pkg/a.py": "A = 1", "pkg/b.py": "B = 1"})
    new = index({KERNEL: function("return y"), "pkg/a.py": "A = 2", "pkg/b.py": "B = ("})
    result = diff_code(old, new, Options(), {KERNEL, "pkg/b.py"})
    places = [(one.path, one.line, len(one.users)) for one in result.statements]
    assert places == [(KERNEL, 3, 1), ("pkg/a.py", 0, 0), ("pkg/b.py", 0, 0)]
    assert TypeAdapter(StaticResult).validate_python(asdict(result)) == result
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize("seed", range(5))
def test_exactly_the_edited_lines_are_listed_through_a_renaming(seed):
    edited = set(random.Random(seed).sample(range(60), 20))
    old = [f"a = a * {n + 2} + x" for n in range(60)]
    new = [f"b = b * {n + 2} {'-' if n in edited else '+'} x" for n in range(60)]
    result = diff(function("; ".join(old)), function("; ".join(new)))
    assert listed(result) == [("statement", n + 3, n + 3) for n in sorted(edited)]
