"""Compiled code: built from an sdist or taken from a wheel, and known to have run."""

import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from packaging.tags import sys_tags

import kerneldiff
from kerneldiff.worker.build_backend.nvcc import narrowed
from tests.running.helpers import call, local_runner, number, release
from tests.support.fixtures import fixture_files, write_files
from tests.support.index import LoopbackIndex

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")

SCALE = 'extern "C" float scale(float x) { return x * FACTOR; }\n'
LOADER = """
import ctypes, pathlib
import numpy as np

library = ctypes.CDLL(str(pathlib.Path(__file__).with_name("libscale.so")))
library.scale.restype = ctypes.c_float

def rescale(x):
    scaled = [library.scale(ctypes.c_float(value)) for value in np.ravel(x)]
    return np.float32(scaled).reshape(np.shape(x))

def reference(x):
    return np.float32(x) * 2
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """By the factor that they multiply with."""
    file, found = tmp_path_factory.mktemp("scale") / "libscale.so", {}
    for factor in (2, 3):
        command = ["c++", "-xc++", "-shared", "-fPIC", f"-DFACTOR={factor}", "-o", file, "-"]
        subprocess.run(command, input=SCALE, text=True, check=True)
        found[factor] = file.read_bytes()
    return found


def diff(*sources, **settings):
    return kerneldiff.diff(*sources, python=sys.executable, jobs=1, **settings)


def tinynative(folder, version, **edits):
    return write_files(folder / version, fixture_files("tinynative", version) | edits)


def test_a_bug_in_an_extension_comes_and_goes(tmp_path):
    versions = [tinynative(tmp_path, version) for version in ("1.0.0", "1.1.0", "1.2.0")]
    said = []
    for pair, verdict in ((versions[:2], "introduced"), (versions[1:], "fixed")):
        report = diff(*pair, build=True, progress=said.append)
        found = {(one.entry, one.verdict, one.backend) for one in report.divergences}
        assert ("tinynative.softmax", verdict, "native") in found
    assert sum(line.startswith("Building") for line in said) == len(versions)


def test_without_build_nothing_is_compiled_and_the_report_says_what_it_would_add(tmp_path):
    report = diff(tinynative(tmp_path, "1.0.0"), tinynative(tmp_path, "1.1.0"))
    assert (kerneldiff.exit_code(report), report.checked) == (3, ())
    assert any("--build compiles it" in note for note in report.notes)


def test_a_build_that_fails_gives_the_compilers_reason(tmp_path):
    broken = tinynative(tmp_path, "1.0.0", **{"csrc/softmax.cpp": "int x = undeclared;\n"})
    report = kerneldiff.check(broken, only="softmax", build=True, python=sys.executable)
    assert kerneldiff.exit_code(report) == 3
    assert any("--build failed: csrc/softmax.cpp:1" in one.why for one in report.skipped)


def test_a_call_names_a_library_only_if_it_executed_it(libraries):
    compiled = release(LOADER).with_files({"libscale.so": libraries[2]}, "1.0")
    calls = [call("reference", x=1.0), call("rescale", x=2.0), call("reference", x=3.0)]
    with local_runner() as runner:
        (site,) = runner.prepare([compiled], frozenset())
        *outcomes, wide = runner.run(site, "code", [*calls, replace(calls[1], float64=True)])
    assert [(number(one), one.native_libraries) for one in outcomes] == [
        (2, ()),
        (4, ("libscale.so",)),
        (6, ()),
    ]
    assert (wide.status, wide.message) == ("unavailable", "compiled code has no float64 run")


def test_the_sdist_is_read_and_the_wheel_for_this_machine_is_run(libraries):
    sdist = {"src/scaling/__init__.py": LOADER, "src/scaling/about.py": "", "scale.cpp": SCALE}
    with LoopbackIndex() as index:
        for version, factor in (("1.0", 2), ("1.1", 3)):
            index.publish("scaling", version, sdist)
            wheel = {"scaling/__init__.py": LOADER, "scaling/about.py": "# Built.\n"}
            for tag, binary in ((next(sys_tags()), libraries[factor]), ("py3-none-win32", b"")):
                files = wheel | {f"scaling/libscale{end}.so": binary for end in ("", "_gpu")}
                index.publish("scaling", version, files, kind="wheel", tag=tag)
        report = diff("scaling", "1.0", "1.1", index_url=index.url)
    assert {(one.entry, one.backend) for one in report.divergences} == {
        ("scaling.rescale", "native")
    }
    assert {one.path: one.status for one in report.changed_code} == {
        "src/scaling/libscale.so": "ran",
        "src/scaling/libscale_gpu.so": "unchecked",
    }
    assert any("differs from the sdist in src/scaling/about.py" in note for note in report.notes)


def test_a_binary_that_was_not_rebuilt_does_not_vouch_for_edited_source(tmp_path, libraries):
    files = {"scaling/__init__.py": LOADER, "scaling/libscale.so": libraries[2]}
    old = write_files(tmp_path / "old", files | {"scale.cpp": SCALE})
    new = write_files(tmp_path / "new", files | {"scale.cpp": SCALE.replace("*", "+")})
    report = diff(old, new, only="rescale")
    assert (kerneldiff.exit_code(report), report.checked) == (3, ())


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90a,code=sm_90a", "90a"),
        ("--generate-code arch=compute_80,code=sm_80", "90"),
    ],
)
def test_nvcc_compiles_for_this_device_alone(given, kept):
    assert narrowed(["-O3", *given.split(), "a.cu"], "90") == [
        "-O3",
        "a.cu",
        f"-gencode=arch=compute_{kept},code=sm_{kept}",
    ]
