"""Source reads the same however it is saved, and a file that cannot be read is named."""

import codecs

import pytest

import kerneldiff
from tests.static.reading import diff, function, module, told
from tests.support.fixtures import write_files

OLD = module("# Décroissance.\ndef f(x):\n    return jnp.exp(x)\n")
NEW = OLD.replace("exp(x)", "exp(jnp.clip(x, -5, 5))")
SAVED = {
    "BOM": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "coding line": lambda text: f"# -*- coding: latin-1 -*-\n{text}".encode("latin-1"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "form feed": lambda text: text.replace("# D", "\f# D").encode(),
    "one line": lambda text: text.replace(":\n    ", ": ").encode(),
}
NEWER_SYNTAX = {
    "type parameters": lambda text: text.replace("def f(x)", "def f[T: (int, float)](x: T)"),
    "type statement": lambda text: text + "type Pair[T] = tuple[T, T]\n",
    "nested quotes": lambda text: text.replace("    ret", '    print(f"{x["a"]}")\n    ret'),
    "template string": lambda text: text.replace("    ret", '    print(t"{x}")\n    ret'),
    "bare exceptions": lambda text: text + "try:\n    g()\nexcept KeyError, OSError:\n    raise\n",
}
FORMS = SAVED | {name: lambda t, f=form: f(t).encode() for name, form in NEWER_SYNTAX.items()}


@pytest.mark.parametrize("form", FORMS)
def test_an_edit_is_found_on_its_line(form):
    old, new = FORMS[form](OLD), FORMS[form](NEW)
    result = diff(old, new)
    assert (told(result), result.skipped) == (["clip added"], ())
    assert b"clip" in new.splitlines()[result.changes[0].line - 1]


@pytest.mark.parametrize("form", SAVED)
def test_saving_another_way_is_no_change(form):
    result = diff(OLD, SAVED[form](OLD))
    assert (result.changes, result.changed, result.skipped) == ((), (), ())


def test_code_within_a_string_is_not_code():
    text = OLD + 'SOURCE = """\ndef f(x):\n    return jnp.clip(x, 0, 1)\n"""\n'
    assert told(diff(OLD, text)) == []


@pytest.mark.parametrize(
    "broken",
    [
        OLD + "x = (\n",
        OLD.replace("exp(x)", "exp(x"),
        OLD.replace("exp(x)", "exp(x)\0"),
        function("return " + "jnp.exp(" * 300 + "x" + ")" * 300),
        function("return jnp.exp(x)" + " + x" * 3000),
    ],
    ids=["module", "function", "null byte", "nested", "long"],
)
def test_a_file_that_cannot_be_read_is_skipped_and_the_others_are_not(broken):
    result = diff({"pkg/a.py": OLD, "pkg/b.py": OLD}, {"pkg/a.py": broken, "pkg/b.py": NEW})
    assert [change.path for change in result.changes] == ["pkg/b.py"]
    assert [skipped.what for skipped in result.skipped] == ["pkg/a.py"]
    assert {pair.old.path for pair in result.changed} == {"pkg/a.py", "pkg/b.py"}


@pytest.mark.parametrize(
    "body",
    [
        'table = {"a":\n    """N"""\n}',
        'text = """\n# N\n"""',
        'text = "#" * N',
        "z = 1  # '\nz = N",
    ],
)
def test_what_only_looks_like_a_comment_or_a_docstring_is_code(body):
    old, new = (function(body.replace("N", n)) for n in "12")
    assert len(diff(old, new).changed) == 1


def test_a_new_docstring_does_not_hide_a_changed_constant():
    old = module('EPS = 1e-6\ndef f(x):\n    """Old."""\n    return jnp.log(x + EPS)\n')
    assert told(diff(old, old.replace("Old", "New").replace("e-6", "e-3"))) == ["epsilon changed"]


def test_a_type_statement_that_another_module_names_is_read(tmp_path):
    files = {
        "pkg/__init__.py": "",
        "pkg/kinds.py": "import jax\ntype Results = jax.Array | tuple[jax.Array, dict[str, int]]\n",
        "pkg/a.py": "from pkg import kinds\nResults = kinds.Results\n" + NEW,
    }
    write_files(tmp_path, files)
    report = kerneldiff.check(tmp_path, static=True, cache=tmp_path / ".cache")
    assert [one.why for one in report.skipped if "cannot read" in one.why] == []
