"""Each way of doing less must give what the long way gives."""

import ast
import random

import libcst as cst
import pytest

from kerneldiff.static.changes import inspection
from kerneldiff.static.expressions.fragments import Fragments
from kerneldiff.static.index.outline import outline
from kerneldiff.static.index.split import pieces
from kerneldiff.static.matching.focus import Focus
from tests.static.reading import diff, function

HIDING_A_DEFINITION = [
    'a = """\ndef hidden(): pass\n"""',
    "a = '''\n\"\"\"\nclass Hidden: pass\n'''",
    'a = \'"""\'; b = """\ndef hidden(): pass\n"""  # """',
    'a = """\\"""\ndef hidden(): pass\n"""',
    'a = "\\\ndef hidden(): pass"',
    'a = """x""" """\ndef hidden(): pass\n"""',
    '# """',
    "a = 1  # \\",
    "a = \"'''\"",
    'a = """\\\\"""',
    "a = 1 + \\\n2",
]


def test_a_file_is_cut_where_the_parser_finds_its_definitions():
    draw = random.Random(0)
    for _ in range(300):
        choices = [*HIDING_A_DEFINITION, *["def f():\n    pass", "class C:\n    '''c'''"] * 3]
        text = "\n".join(draw.choices(choices, k=8)) + "\n"
        expected = [(n.name, n.lineno) for n in ast.parse(text).body if hasattr(n, "name")]
        assert [(p.name, p.line) for p in pieces(text) if p.keyword] == expected, text


def expression(draw, depth):
    if not depth:
        return draw.choice(["x", "a.b", "'é, )'", "-1", "(x)", "(a, b)", "(y := 1)", "x[1:, 0]"])

    def blank():
        return draw.choice(["", "", " ", "\n        ", "  # a, (remark)\n    "])

    forms = [*draw.choices(["{}", "*{}"], k=draw.randrange(3))]
    forms += draw.sample(["k={}", "j = {}", "**{}"], draw.randrange(3))
    arguments = [form.format(expression(draw, draw.randrange(depth))) for form in forms]
    inside = "".join(f"{one}{blank()},{blank()}" for one in arguments)
    if arguments and draw.random() < 0.5:
        inside = f"{', '.join(arguments)}{blank()}"
    inside = draw.choice([inside] * 9 + ["v for v in x"])
    return f"{draw.choice(['f', 'a.b', 'f(x).g', '(a or b)', 'f '])}({blank()}{inside})"


def test_a_call_that_is_put_together_from_pieces_is_the_call_that_libcst_parses():
    draw = random.Random(0)
    for _ in range(400):
        text = expression(draw, 3)
        (binding,) = outline(f"\ndef f():\n    return {text}\n").bindings
        node = Fragments(binding).expression(binding.node.body[0].value)
        assert node.deep_equals(cst.parse_expression(text)), text


@pytest.mark.parametrize("text", ["a, b", "(a, b)", "*a, b", "a,", "yield a", "a + \\\n  b"])
def test_an_expression_that_cannot_stand_alone_keeps_its_spelling(text):
    (binding,) = outline(f"def f():\n    x = {text}\n").bindings
    node = Fragments(binding).expression(binding.node.body[0].value)
    assert cst.Module([]).code_for_node(node) == text


def idle(name, indent=""):
    return "".join(f"{indent}{name}{n} = jnp.sin(y.{name} + {n})\n" for n in range(6))


LONG = (
    f"{idle('a')}from jax.numpy import clip as limit\n{idle('b')}eps = 1e-6\n{idle('c')}"
    f"if keep:\n{idle('d', '    ')}    p.moved()\nelse:\n{idle('e', '    ')}"
    f"for k in y:\n{idle('g', '    ')}    total = k\n{idle('h')}"
    f"z = limit(x, 0, 6) * total\n{idle('i')}return z / jnp.sqrt(x + eps)"
)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1e-6", "1e-3"),
        ("0, 6)", "0, 7)"),
        ("* total", "* jnp.clip(total, 0, 1)"),
        ("    p.moved()\nelse:\n", "else:\n    p.moved()\n"),
        ("    g3 = jnp.sin(y.g + 3)\n", ""),
        ("a0 = ", "x = x * 2\na0 = "),
    ],
)
def test_an_edit_to_a_long_function_reads_as_if_all_of_it_were_read(monkeypatch, old, new):
    sides = function(LONG), function(LONG.replace(old, new))
    focused = diff(*sides).changes
    monkeypatch.setattr(inspection, "focus", lambda *_: Focus())
    assert focused
    assert focused == diff(*sides).changes
