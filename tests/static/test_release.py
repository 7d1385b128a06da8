"""Pins, build files and tests; reading one release; `--only` and `--path`."""

from dataclasses import replace

import pytest

from kerneldiff.options import Options
from kerneldiff.static.changes.analysis import diff_code
from kerneldiff.static.index.code import CodeIndex
from tests.static.reading import diff, function, index, module, release, survey, told

PLAIN, CLIPPED = function("return jnp.exp(x)"), function("return jnp.exp(x.clip(-5, 5))")


@pytest.mark.parametrize(
    ("old", "new", "effects"),
    [
        (
            ["jax>=0.4", "jaxlib>=0.4"],
            ["jax>=0.5", "jaxlib>=0.5"],
            ["jax must be >=0.5, was >=0.4"],
        ),
        (["Torch>=2,<3"], ["torch <3, >=2"], []),
        ([], ["triton==3.1"], ["triton (==3.1) is now required"]),
        ([], ["triton==3.1; extra == 'gpu'"], []),
        (["jax~=0.9", "jax>=0.9; extra == 'tpu'"], ["jax~=0.9"], []),
        (
            ["triton==3.1; extra == 'gpu'"],
            ["triton==3.2; extra == 'gpu'"],
            ["triton must be ==3.2, was ==3.1"],
        ),
        (["not a requirement"], ["rich>=14"], []),
    ],
)
def test_pins(old, new, effects):
    codes = (index(PLAIN, requires=tuple(requires)) for requires in (old, new))
    assert [change.effect for change in diff_code(*codes, Options()).changes] == effects


def test_code_in_other_languages_is_listed_as_not_analysed_with_its_diff():
    old = {"csrc/scan.metal": "float a = expf(x);\n", "pkg/lib.so": b"\0\1", "README.md": "a"}
    new = {"csrc/scan.metal": "float a = __expf(x);\n", "pkg/lib.so": b"\0\2", "README.md": "b"}
    source, binary = diff(old, new).files
    assert (source.path, source.status) == ("csrc/scan.metal", "not-analysed")
    assert "+float a = __expf(x);" in source.diff
    assert (binary.path, binary.status, binary.diff) == ("pkg/lib.so", "not-analysed", "")


def test_a_setting_made_at_import_is_an_edit():
    new = PLAIN + "torch.backends.cuda.matmul.allow_tf32 = True\n"
    assert told(diff(PLAIN, new)) == ["matmul-precision added"]


def test_a_fall_back_at_import_is_an_edit():
    new = PLAIN + "try:\n    from fused import g\nexcept ImportError:\n    g = f\n"
    assert told(diff(PLAIN, new)) == ["import-fallback added"]


def test_in_a_test_only_tolerances_and_skips_count():
    old = function("assert_close(jnp.exp(x), y, atol=1e-6)")
    new = function("assert_close(jnp.exp(x.clip(-5, 5)), y, atol=1e-2)")
    result = diff({"tests/test_f.py": old}, {"tests/test_f.py": new})
    assert (told(result), result.changed) == (["tolerance widened"], ())


def test_one_release_shows_its_guards_stubs_and_fall_backs():
    code = module("""
        def f(x):
            assert x.ndim == 2
            try:
                from fused import g
            except ImportError:
                return torch.nan_to_num(x.clamp(-5, 5))
            return g(x)
        def later(x):
            raise NotImplementedError
        class Interface:
            def run(self, x):
                raise NotImplementedError
    """)
    changes = survey({"pkg/a.py": code, "tests/test_a.py": CLIPPED}).changes
    assert {change.action for change in changes} == {"present"}
    assert sorted((change.line, change.family) for change in changes) == [
        (3, "guard"),
        (6, "reroute"),
        (7, "clip"),
        (7, "nan-scrub"),
        (10, "stub"),
    ]


@pytest.mark.parametrize(
    ("options", "paths", "matched"),
    [
        ({}, ["pkg/a.py", "pkg/ops/b.py"], True),
        ({"only": ("OPS.b.F",)}, ["pkg/ops/b.py"], True),
        ({"path": "./pkg/ops/"}, ["pkg/ops/b.py"], True),
        ({"only": ("same.f",)}, [], True),
        ({"only": ("absent",)}, [], False),
        ({"path": "pkg/op"}, [], False),
    ],
)
def test_only_and_path(options, paths, matched):
    old, new = (
        {"pkg/a.py": text, "pkg/ops/b.py": text, "pkg/same.py": PLAIN} for text in (PLAIN, CLIPPED)
    )
    for result in (diff(old, new, **options), survey(new, **options)):
        assert (sorted(c.path for c in result.changes), result.matched) == (paths, matched)


def test_unchanged_files_are_never_parsed():
    """An unchanged file that is broken would be reported, were it parsed."""
    others = {f"pkg/other_{n}.py": f"def broken_{n}(:\n" for n in range(50)}
    result = diff(others | {"pkg/a.py": PLAIN}, others | {"pkg/a.py": CLIPPED})
    assert (told(result), result.skipped) == (["clip added"], ())


def test_a_later_pair_of_a_history_reads_only_what_is_new():
    others = {f"pkg/other_{n}.py": f"NUMBER = {n}\n" for n in range(50)}
    reads = []

    def counted(text):
        plain = release(others | {"pkg/a.py": text})
        loading = replace(plain, load=lambda digest: reads.append(digest) or plain.load(digest))
        return CodeIndex(loading, Options())

    def private(text):
        return text.replace("def f(", "def _f(") + "def g(x):\n    return _f(x)\n"

    diff_code(counted(private(PLAIN)), counted(private(CLIPPED)), Options())
    reads.clear()
    later = diff_code(counted(private(CLIPPED)), counted(private(PLAIN)), Options())
    assert told(later) == ["clip removed"]
    assert len(set(reads)) <= 3
