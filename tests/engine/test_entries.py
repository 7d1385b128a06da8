"""Which callables are run, and what becomes of those that cannot be."""

import pytest

import kerneldiff
from tests.engine.modules import findings, with_imports, write_pair
from tests.support.fixtures import write_files


def test_code_that_the_call_graph_misses_is_not_taken_for_unchanged(upstream, tmp_path):
    front = with_imports("""
        import importlib
        def blend(x):
            return importlib.import_module("".join(["hid", "den"])).mix(np.tanh(x))
    """)
    for name, factor in (("old", 0.5), ("new", 0.6)):
        hidden = f"def mix(x):\n    return {factor} * x\n"
        write_files(tmp_path / name, {"kernels.py": front, "hidden.py": hidden})
    report = kerneldiff.diff(tmp_path / "old", tmp_path / "new", only="blend", **upstream.settings)
    assert ("blend", "forward", "changed") in findings(report)


def test_a_kernel_that_hangs_is_skipped_and_the_other_is_checked(diff):
    source = """
        def stall(x):
            while x.ndim > 9: pass
            return np.tanh(x)
        def blend(x):
            return 0.5 * np.tanh(x)
    """
    report = diff(source, "> 9", "< 9", "0.5", "0.6", timeout=2.0)
    assert [checked.entry for checked in report.checked] == ["kernels.blend"]
    assert any(skipped.what == "kernels.stall" for skipped in report.skipped)


def test_a_kernel_that_stops_working_midway_is_listed_as_not_checked(diff):
    source = """
        calls = []
        def blend(x):
            calls.append(x.shape)
            assert len(calls) == 1
            return {"y": jnp.tanh(x), "old": x}
    """
    report = diff(source, '"old"', '"new"', jobs=1)
    assert [s.why for s in report.skipped] == [
        "it ran the ordinary input once, and then failed on it or read out of bounds"
    ]
    assert kerneldiff.exit_code(report) == 3


def test_a_kernel_that_is_exported_in_another_way_is_not_called_gone(upstream, tmp_path):
    shared = {"pk/ops.py": with_imports("def ripple(x):\n    return np.sin(x) * 2\n")}
    exports = {"old": "from pk.ops import ripple", "new": "from pk import ops\nripple = ops.ripple"}
    old, new = (
        write_files(tmp_path / name, shared | {"pk/__init__.py": text})
        for name, text in exports.items()
    )
    report = kerneldiff.diff(old, new, **upstream.settings)
    assert not any("pk.ops.ripple" in note for note in report.notes)


def test_a_release_that_does_not_parse_is_no_all_clear(diff):
    report = diff("def ripple(x):\n    return jnp.sin(x)", "sin(x)", "sin(x")
    assert "does not parse in new" in report.changed_code[0].why
    assert kerneldiff.exit_code(report) == 3


@pytest.mark.parametrize(("only", "code"), [(None, 0), ("ripple", 3)])
def test_a_kernel_that_is_gone_is_named(diff, only, code):
    source = "def ripple(x):\n    return jnp.sin(x) * 2"
    report = diff(source, source, "SIZE = 1", only=only)
    assert "new no longer has kernels.ripple." in report.notes[0]
    assert kerneldiff.exit_code(report) == code


def test_a_harmless_edit_to_a_lambda_is_checked(diff):
    report = diff("blend = lambda x, y: np.tanh(x) * 0.5 + y", "* 0.5", "/ 2")
    assert (report.coverage.ran, kerneldiff.exit_code(report)) == (1, 0)


def test_a_release_that_defines_the_array_type_is_still_given_arrays(diff):
    source = """
        import abc
        class Array(abc.ABC):
            @abc.abstractmethod
            def shape(self): ...
        def blend(x: Array):
            return 0.5 * jnp.tanh(x)
    """
    assert ("blend", "forward", "changed") in findings(diff(source, "0.5", "0.6"))


SCALER = """
    class Scaler:
        def __call__(self, x):
            return np.tanh(x) * 2.0
        def undo(self, x):
            return np.tanh(x) / 2.0
"""


@pytest.mark.parametrize("only", ["Scaler", "Scaler.undo"])
def test_only_reaches_a_changed_method_by_its_own_name_or_its_classs(diff, only):
    report = diff(SCALER, "/ 2.0", "/ 4.0", only=only)
    assert ("Scaler.undo", "forward", "changed") in findings(report)


def test_a_registered_part_is_reached_through_its_caller(diff):
    source = """
        def dispatch(function):
            return function
        @dispatch
        def blend_fwd(x):
            return 0.5 * np.tanh(x)
        def blend(x):
            return blend_fwd(x)
    """
    report = diff(source, "0.5 * np.tanh(x)", "np.tanh(x) / 2")
    assert [one.entry for one in report.checked] == ["kernels.blend"]


def test_an_edit_that_moves_no_number_says_so(diff):
    report = diff("def blend(x):\n    return jnp.tanh(x)", "tanh(x)", "tanh(x)  # Squashed.")
    assert "no edit in scope can affect numbers" in kerneldiff.render(report, "markdown")


def test_a_class_with_init_and_update_is_an_optimiser(diff):
    source = """
        class Damped:
            def __init__(self, rate: float = 0.5):
                self.rate = rate
            def init(self, params):
                return (jnp.zeros_like(params),)
            def update(self, updates, state, params=None):
                (memory,) = state
                memory = 0.9 * memory + updates
                return -self.rate * memory, (memory,)
    """
    assert ("Damped", "forward", "changed") in findings(diff(source, "0.9", "0.8"))


def test_a_route_for_other_hardware_does_not_hold_up_the_others(upstream, tmp_path):
    route = "from kernels import _squash, np\ndef squash(x):\n    raise OSError('no chip')\n"
    route += "    return _squash(np.sin(x))\n"
    part = "def _squash(x):\n    return 0.5 * np.tanh(x)"
    pair = write_pair(tmp_path, part, "0.5", "0.6", npu=route)
    report = kerneldiff.diff(*pair, **upstream.settings)
    assert ("_squash", "forward", "changed") in findings(report)


def test_a_function_that_no_longer_computes_is_changed_code(diff):
    report = diff("def blend(x):\n    return np.tanh(x)", "np.tanh(x)", "x")
    assert report.changed_code
    assert kerneldiff.exit_code(report) != 0


def test_so_is_one_that_also_moved(upstream, tmp_path):
    blend = 'def blend(x):\n    """Blends."""\n    y = x\n    z = y\n    return {}\n'
    old = {"pk/ops.py": "import numpy as np\n" + blend.format("np.tanh(z)")}
    new = {"pk/ops.py": "from .other import blend\n", "pk/other.py": blend.format("z")}
    init = {"pk/__init__.py": "from .ops import blend\n"}
    pair = write_files(tmp_path / "old", old | init), write_files(tmp_path / "new", new | init)
    report = kerneldiff.diff(*pair, **upstream.settings)
    assert [one.function for one in report.changed_code] == ["blend"]
    assert kerneldiff.exit_code(report) != 0


def test_a_function_of_numpy_arrays_gets_them_in_a_file_that_uses_jax(diff):
    source = """
        import numpy as np
        def squash(x):
            return jnp.tanh(x)
        def table(x: np.ndarray):
            return 0.5 * np.cos(x)
    """
    assert [one.backend for one in diff(source, "0.5", "0.6").checked] == ["numpy"]
