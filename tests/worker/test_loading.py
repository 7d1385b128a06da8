"""Loading a function from a release, each time in a fresh process, as a worker does."""

import json
import subprocess
import sys

import pytest

LOAD_AND_CALL = """
import json, sys
from kerneldiff.worker.failures import Unavailable
from kerneldiff.worker.loading import load
from kerneldiff.worker.settings import WorkerSettings
from kerneldiff.worker.stand_ins import refusing_stand_ins

root, module, path = sys.argv[1:]
sys.path.insert(0, root)
try:
    function, notes = load(module, "f", WorkerSettings(root, ("",), "cpu", "native", root), path)
    with refusing_stand_ins():
        result = function()
    print(json.dumps([result, *notes]))
except Unavailable as error:
    print(json.dumps({"unavailable": error.missing_module or str(error)}))
"""
WITHOUT = "loaded without absent"
NEEDS_ABSENT = {"unavailable": "absent"}
F = "def f(): return 1\n"


def load_and_call(root, files, module="pkg.mod", path="pkg/mod.py"):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    command = [sys.executable, "-c", LOAD_AND_CALL, str(root), module, path]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (F, [1]),
        ("import absent.ops\n" + F, [1, WITHOUT]),
        ("import json.absent\n" + F, [1, "loaded without json.absent"]),
        ("import absent\nV = absent.__version__\n" + F, [1, WITHOUT]),
        ("import absent, math\ndef f(): return math.floor(1.5)", [1, WITHOUT]),
        ("from absent import Base\nclass Layer(Base): pass\n" + F, [1, WITHOUT]),
        ("from absent import T\ndef f(x: T | None = None): return 1", [1, WITHOUT]),
        ("from absent import T\ndef f(): return isinstance(1, T)", [False, WITHOUT]),
        ("if True:\n    import absent\n    N = 2\ndef f(): return N", [2, WITHOUT]),
        ("runs = []\nruns.append(1)\nimport absent\ndef f(): return runs", [[1], WITHOUT]),
        ("try: import absent\nexcept ImportError: absent = None\ndef f(): return absent", [None]),
        ("import absent\ndef f(): return absent.run()", NEEDS_ABSENT),
        ("import absent\ndef f(): return 1 if absent.FLAG else 2", NEEDS_ABSENT),
        ("from absent import *\ndef f(): return run()", NEEDS_ABSENT),
        ("from absent import wrap\n@wrap\n" + F, NEEDS_ABSENT),
        ("import absent\n" + F + "f.rule = absent.rule()", NEEDS_ABSENT),
        ("import absent\ndef f():\n    try: absent.run()\n    except: return 0", NEEDS_ABSENT),
        (
            "N = {}[0]\n" + F,
            [
                1,
                "loaded without statements that fail on import (KeyError: 0)",
            ],
        ),
        ("N = {}['n']\ndef f(): return N + 1", {"unavailable": "KeyError: 'n'"}),
    ],
)
def test_a_module_loads_with_what_the_function_needs(tmp_path, source, expected):
    assert load_and_call(tmp_path, {"pkg/__init__.py": "", "pkg/mod.py": source}) == expected


def test_a_note_names_no_folder_of_this_machine(tmp_path):
    files = {"pkg/__init__.py": "", "pkg/mod.py": "from json import absent\n" + F}
    assert load_and_call(tmp_path, files)[1].endswith("from 'json' (json/__init__.py))")


def test_a_package_whose_init_wants_an_extension_keeps_its_other_names(tmp_path):
    files = {
        "pkg/__init__.py": "from .fast import scan\nSIZE = 3",
        "pkg/fast.py": "import absent\ndef scan(): return absent.scan()",
        "pkg/mod.py": "from pkg import SIZE\ndef f(): return SIZE",
    }
    assert load_and_call(tmp_path, files) == [3, WITHOUT]


def test_a_guarded_import_of_the_releases_own_module_fails_as_for_a_user(tmp_path):
    files = {
        "pkg/__init__.py": "",
        "pkg/fast.py": "import absent\nNAME = 'fast'",
        "pkg/mod.py": "try: from .fast import NAME\nexcept ImportError: NAME = 'slow'\n"
        "def f(): return NAME",
    }
    assert load_and_call(tmp_path, files) == ["slow"]


@pytest.mark.parametrize(
    ("path", "statement"),
    [("v1.2-rc/mod.py", "from .near import N"), ("json.py", "from near import N")],
)
def test_a_file_that_its_name_does_not_reach_loads_by_path(tmp_path, path, statement):
    files = {
        path: f"{statement}\ndef f(): return N",
        "near.py": "N = 4",
        "v1.2-rc/near.py": "N = 4",
    }
    assert load_and_call(tmp_path, files, path[:-3].replace("/", "."), path) == [4]


def test_a_file_that_a_package_of_its_name_hides_loads_by_path(tmp_path):
    files = {"pkg/mod/__init__.py": "def f(): return 2", "pkg/mod.py": "import absent\n" + F}
    assert load_and_call(tmp_path, files) == [1, WITHOUT]


def test_a_module_from_outside_the_release_is_refused(tmp_path):
    expected = {"unavailable": "json is not a module of this release"}
    assert load_and_call(tmp_path, {}, "json", "") == expected
