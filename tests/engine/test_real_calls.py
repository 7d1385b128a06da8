"""Calls from the user's job, the package's tests and its own wrappers, in place of guesses."""

import sys
import textwrap
from dataclasses import replace

import pytest

import kerneldiff
from kerneldiff.engine.samples.lengths import Lengths
from kerneldiff.engine.samples.suites import ChosenTest, with_tests
from kerneldiff.engine.samples.testing import needed_by
from kerneldiff.options import Options
from kerneldiff.sources import named_repository
from kerneldiff.static import CodeIndex
from tests.support.fixtures import write_files
from tests.support.repository import commit
from tests.support.torch_env import release_of, torch_python

KERNELS = """
import numpy as np

def blend(x, style="plain"):
    if style == "loud":
        return 3.0 * np.tanh(x)
    return 0.5 * np.tanh(x)

def unused(x):
    return 0.25 * np.cos(x)

def locked(x, key):
    if key * 7 != 4011:
        raise ValueError("no")
    return 1.5 * np.sin(x)

def _near(x, key):
    return locked(x, key)

def far(x, key):
    return _near(x, key)

def _inside(x, code):
    if code * 7 != 4011:
        raise ValueError("no")
    return 2.5 * np.sin(x)

def outside(x):
    return _inside(x, 573)

def staged(x, then):
    return then(blend(x) * 1.25)

WIDE = 3 * 1024

def pooled(x):
    if x.shape[-1] > WIDE:
        return 0.75 * np.tanh(x)
    if x.shape[0] > sum((2000, 2000)):
        return 0.875 * np.tanh(x)
    return np.tanh(x)

class Descent:
    def step(self, x):
        x -= 0.125 * np.sign(x)
"""
JOB = """
import numpy as np, kern
rows = int(open("rows.txt").read())
while True:
    kern.blend(np.linspace(-2, 2, rows * 24, dtype=np.float32).reshape(rows, 24))
"""
TEST = """
import numpy as np, pytest, kern

def expected(x, key):
    return np.sin(x) * 1.75

@pytest.mark.parametrize("rows", [5, 9])
def test_locked(rows):
    x = np.linspace(-2, 2, rows * 12, dtype="float32").reshape(rows, 12)
    assert np.allclose(kern.locked(x, int("573")), expected(x, 573))
"""


@pytest.fixture
def diff(upstream, tmp_path):
    def run(before, after, job=None, old=(), new=(), **settings):
        assert before in KERNELS
        write_files(tmp_path / "old", {"kern.py": KERNELS, **dict(old)})
        write_files(tmp_path / "new", {"kern.py": KERNELS.replace(before, after), **dict(new)})
        if job:
            write_files(tmp_path / "job", {"train.py": textwrap.dedent(job), "rows.txt": "6"})
            settings["workload"] = tmp_path / "job" / "train.py"
        return kerneldiff.diff(tmp_path / "old", tmp_path / "new", **upstream.settings | settings)

    return run


def origins(report):
    return {one.entry: set(one.origins) for one in report.checked}


def statuses(report):
    return [one.status for one in report.changed_code]


def test_a_workload_is_stopped_and_its_kernel_is_checked_as_it_calls_it(diff):
    report = diff("0.5 *", "0.6 *", JOB)
    assert origins(report) == {"kern.blend": {"workload"}}
    assert report.checked[0].dtypes == ("float32",)
    assert {found.verdict for found in report.divergences} == {"changed"}
    assert kerneldiff.exit_code(report) == 1


@pytest.mark.parametrize(("edit", "status"), [("0.25 *", "out-of-scope"), ("3.0 *", "unchecked")])
def test_other_kernels_and_options_than_the_workloads_fail_nothing(diff, edit, status):
    report = diff(edit, "9.0 *", JOB)
    assert (statuses(report), report.checked[0].drift) == ([status], 0)
    assert kerneldiff.exit_code(report) == 0


@pytest.mark.parametrize("edit", ["1.25", "0.125"])
def test_an_edit_to_a_call_that_cannot_be_made_again_is_not_passed(diff, edit):
    job = "import numpy, kern\nkern.Descent().step(kern.staged(numpy.ones((4, 8)), lambda x: x))"
    report = diff(edit, "1.5", job)
    assert (list(origins(report)), statuses(report)) == (["kern.blend"], ["unchecked"])
    assert kerneldiff.exit_code(report) == 3


@pytest.mark.parametrize(
    ("shape", "edit", "code"), [((64, 8000), "0.75", 1), ((4099, 64), "0.875", 3)]
)
def test_a_path_that_only_the_jobs_size_takes_is_kept_or_doubted(diff, shape, edit, code):
    report = diff(edit, "0.5", f"import numpy, kern\nkern.pooled(numpy.random.rand(*{shape}))")
    assert any("shrunk from" in note for note in report.checked[0].notes)
    assert report.checked[0].cases > 10
    assert kerneldiff.exit_code(report) == code


def test_a_workload_that_fails_says_where(diff):
    with pytest.raises(kerneldiff.CouldNotCheck, match=r"ZeroDivisionError.*train.py:2"):
        diff("0.5 *", "0.6 *", "import kern\n1 / 0")
    report = diff("0.25 *", "0.6 *", "import numpy, kern\nkern.blend(numpy.ones((4, 8)))\n1 / 0")
    assert report.checked
    assert kerneldiff.exit_code(report) == 3


def test_a_recording_at_production_size_is_shrunk_and_checked(diff, tmp_path):
    job = "import numpy, kern\nkern.locked(numpy.random.rand(8, 4099, 96).astype('f4'), 573)"
    write_files(tmp_path / "run", {"kern.py": KERNELS, "job.py": job})
    file = tmp_path / "job.calls"
    kerneldiff.record("kern", command=[sys.executable, str(tmp_path / "run/job.py")], output=file)
    report = diff("1.5 *", "1.75 *", calls=file)
    assert origins(report) == {"kern.locked": {"workload"}}
    assert report.checked[0].largest[1] < 4099
    assert kerneldiff.exit_code(report) == 1


def test_a_new_test_gives_the_call_and_its_reference_says_who_is_right(diff):
    in_jax = KERNELS.replace("import numpy as np", "import jax.numpy as np")
    test = TEST.replace("import numpy", "import jax.numpy")
    new = {"kern.py": in_jax.replace("1.5 *", "1.75 *"), "kern_test.py": test}
    report = diff("", "", old={"kern.py": in_jax}, new=new)
    assert origins(report)["kern.locked"] == {"tests"}
    assert {found.verdict for found in report.divergences} == {"fixed"}


def test_a_test_reaches_a_kernel_through_its_wrappers(diff):
    test = "import numpy, kern\ndef test_it():\n    kern.far(numpy.ones((4, 8), 'f4'), 573)"
    report = diff("1.5 *", "1.75 *", new={"tests/test_kern.py": test})
    assert origins(report)["kern.locked"] == {"tests"}


def test_a_formula_that_changed_with_its_test_is_no_fix(diff):
    old, new = ({"tests/test_kern.py": text} for text in (TEST.replace("1.75", "1.5"), TEST))
    report = diff("1.5 *", "1.75 *", old=old, new=new)
    assert {found.verdict for found in report.divergences} == {"changed"}


def test_tests_from_another_folder(diff, tmp_path):
    folder = write_files(tmp_path / "tests", {"test_kern.py": TEST})
    assert origins(diff("1.5 *", "1.75 *", tests=folder)) == {"kern.locked": {"tests"}}
    assert not diff("1.5 *", "1.75 *", new={"tests/test_kern.py": TEST}, tests="none").checked


METADATA = "Name: kern\nVersion: 1.0\nProject-URL: Source, {}\n"


@pytest.mark.parametrize(
    ("url", "heard"),
    [("https://github.com/owner/kern/issues", True), ("https://github.com/owner/gone", False)],
)
def test_the_repository_in_its_metadata_has_the_tests(diff, tmp_path, monkeypatch, url, heard):
    (tmp_path / "forge" / "owner" / "kern").mkdir(parents=True)
    commit(tmp_path / "forge" / "owner" / "kern", {"tests/test_kern.py": TEST}, tag="v1.0")
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{tmp_path}/forge/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/")
    report = diff("1.5 *", "1.75 *", new={"PKG-INFO": METADATA.format(url)})
    assert (origins(report).get("kern.locked") == {"tests"}) == heard
    assert any("did not answer" in note for note in report.notes) != heard


@pytest.mark.parametrize("url", ["https://example.org/a/b", "https://github.com.example.org/a/b"])
def test_metadata_cannot_name_any_host_that_it_likes(url):
    assert named_repository(release_of({"PKG-INFO": METADATA.format(url).encode()}, "1")) is None


def test_an_example_gives_the_call(diff):
    example = "import numpy, kern\nkern.locked(numpy.linspace(0, 1, 32, dtype='f4'), int('573'))"
    report = diff("1.5 *", "1.75 *", new={"examples/demo.py": example})
    assert origins(report)["kern.locked"] == {"tests"}


def test_a_twin_lends_its_call(diff):
    twin = "def twin(x, key):\n    assert key * 7 == 4011\n    return {} * np.cos(x)\n"
    files = [{"more.py": f"import numpy as np\n{twin.format(scale)}"} for scale in (2, 3)]
    report = diff("1.5 *", "1.75 *", old=files[0], new={**files[1], "tests/test_kern.py": TEST})
    assert origins(report)["more.twin"] == {"inner"}


def test_a_twin_lends_the_guess_that_ran(diff):
    twins = """import numpy as np
def plain(x, key):
    assert key == 573, "key must be 573"
    return {0} * np.cos(x)
def twin(x, key):
    assert key * 7 == 4011
    return {0} * np.sin(x)
"""
    report = diff("", "", old={"more.py": twins.format(2)}, new={"more.py": twins.format(3)})
    assert origins(report) == {"more.plain": {"inferred"}, "more.twin": {"inferred"}}


@pytest.mark.parametrize(("version", "expected"), [("1.0", "1.0"), ("1.5", "1.0"), ("3", "latest")])
def test_a_repository_is_read_at_the_nearest_tag(tmp_path, version, expected):
    for tag in ("1.0", "2.0", "latest"):
        commit(tmp_path, {"tests/test_kern.py": tag, "kern.py": tag}, tag=f"kern-v{tag}")
    release = replace(release_of({"kern.py": b"own"}, version), packaged_version=version)
    found = with_tests(release, Options(tests=str(tmp_path)))
    assert (found.text("tests/test_kern.py"), found.text("kern.py")) == (expected, "own")


@pytest.mark.parametrize(("name", "needed"), [("test_both", {"triton"}), ("test_plain", set())])
def test_a_test_of_a_reference_gets_triton_for_the_kernel_that_it_calls_first(name, needed):
    files = {
        "fast.py": b"import triton\ndef kernel(x): return triton.cdiv(x, 2)",
        "tests/test_kern.py": b"from fast import kernel\n"
        b"def test_both(): kernel(1)\ndef test_plain(): pass",
    }
    code = CodeIndex(release_of(files, "1"), Options())
    assert needed_by([ChosenTest("tests/test_kern.py", name, False)], code) == needed


def test_slow_tests_leave_the_kernels_time_within_a_budget(diff):
    tests = textwrap.dedent("""
        import time, numpy, pytest, kern

        @pytest.mark.parametrize("rows", range(1, 7))
        def test_unused(rows):
            time.sleep(4)
            kern.unused(numpy.ones((rows, 8), "float32"))
    """)
    report = diff("0.25 *", "0.3 *", new={"tests/test_kern.py": tests}, budget=20)
    assert {found.verdict for found in report.divergences} == {"changed"}
    assert any("for lack of time" in note for note in report.notes)


def test_a_test_that_cannot_be_collected_costs_a_note(diff):
    broken = "import kern\nimport pytest\npytestmark = 3\ndef test_it():\n    kern.unused(1)"
    report = diff("0.25 *", "0.3 *", new={"tests/test_kern.py": broken})
    assert origins(report) == {"kern.unused": {"inferred"}}
    assert any("could not be collected" in note for note in report.notes)


def test_a_wrapper_shows_how_to_call_what_is_beneath_it(diff):
    report = diff("2.5 *", "2.75 *", only=["outside", "_inside"])
    assert origins(report)["kern._inside"] == {"inner"}


def test_shrinking_keeps_head_ratios_remainders_and_the_side_of_a_threshold():
    new = Lengths([(4, 32, 8195, 128), (4, 8, 8195, 128)], [], ()).shrunk(1 << 17, {1024})
    assert new[32] == 4 * new[8]
    assert new[8195] % 64 == 3
    assert new[8195] < 8195
    assert Lengths([(4096, 40000)], [], ()).shrunk(1 << 17, {32768})[40000] > 32768


def test_shrinking_leaves_a_longer_table_no_shorter_than_what_points_into_it():
    logits, scores, tokens = (2, 17, 32000), (2, 16), (2, 80)
    new = Lengths([logits, scores], [tokens], ()).shrunk(1 << 16, ())
    assert new[16] <= new[80] < 80


def test_a_tests_call_that_strays_once_it_is_shrunk_checks_nothing(tmp_path):
    kernel = """
        import torch, triton, triton.language as tl

        @triton.jit
        def _kernel(X, Y, far):
            tl.store(Y, tl.load(X) * 2.0 + tl.load(X + far))

        def pick(x, key):
            assert key == "".join(["o", "pen"])
            _kernel[(1,)](x, y := x.new_zeros(1), 3_000_000)
            return y
    """
    test = "import torch, kern\ndef test_pick():\n    kern.pick(torch.randn(4096, 1024), 'open')"
    for side, factor in (("old", "2.0"), ("new", "2.0 * 1.0")):
        source = textwrap.dedent(kernel).replace("2.0", factor)
        write_files(tmp_path / side, {"kern.py": source, "tests/test_kern.py": test})
    report = kerneldiff.diff(tmp_path / "old", tmp_path / "new", python=torch_python())
    assert statuses(report) == ["unchecked"]


def test_a_history_follows_a_workload(upstream, tmp_path):
    for tag, factor in (("1", "0.5 *"), ("2", "0.50 *"), ("3", "0.6 *")):
        commit(tmp_path / "kern", {"kern.py": KERNELS.replace("0.5 *", factor)}, tag=tag)
    job = write_files(tmp_path / "job", {"train.py": JOB, "rows.txt": "6"}) / "train.py"
    report = kerneldiff.history(tmp_path / "kern", tags=True, workload=job, **upstream.settings)
    assert {(one.entry, one.release) for one in report.divergences} == {("kern.blend", "3")}


@pytest.mark.parametrize("command", ["blame", "audit", "check"])
def test_the_other_commands_follow_a_workload(upstream, tmp_path, command):
    changed = KERNELS.replace("0.5 *", "0.6 *").replace("0.25 *", "0.35 *")
    old = write_files(tmp_path / "old", {"kern.py": KERNELS})
    new = write_files(tmp_path / "new", {"kern.py": changed})
    job = write_files(tmp_path / "job", {"train.py": JOB, "rows.txt": "6"}) / "train.py"
    sources = [new] if command == "check" else [old, new]
    report = getattr(kerneldiff, command)(*sources, workload=job, **upstream.settings)
    assert origins(report) == {"kern.blend": {"workload"}}
    assert kerneldiff.exit_code(report) == (command != "check")


@pytest.mark.parametrize(("seen", "verdicts"), [("-", set()), ("", {"present"})])
def test_a_second_gate_is_kept_in_range_if_the_tests_keep_it_so(upstream, tmp_path, seen, verdicts):
    kernel = """
        import numpy as np

        def fade(x, g_slow, key):
            assert key * 7 == 4011
            return np.tanh(x * np.exp(g_slow) - x * np.exp(g_slow) / 2.0)
    """
    test = f"""
        import numpy as np, kern

        def test_fade():
            x = np.linspace(0.1, 2, 96, dtype="float32").reshape(8, 12)
            kern.fade(x, {seen}x, int("573"))
    """
    for side, half in (("old", "/ 2.0"), ("new", "* 0.5")):
        source = textwrap.dedent(kernel).replace("/ 2.0", half)
        files = {"kern.py": source, "tests/test_kern.py": textwrap.dedent(test)}
        write_files(tmp_path / side, files)
    report = kerneldiff.diff(tmp_path / "old", tmp_path / "new", **upstream.settings)
    assert statuses(report) == ["ran"]
    assert {found.verdict for found in report.divergences} == verdicts
