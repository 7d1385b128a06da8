import importlib.metadata

import pytest

from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.options import Options
from kerneldiff.sources.release.tree import write_tree
from kerneldiff.sources.resolve import resolve_one, resolve_pair
from tests.support.fixtures import write_files
from tests.support.repository import commit

PROJECT = '[project]\nname = "demo"\nversion = "1.0"\n'


def read(folder, files):
    return resolve_one([str(write_files(folder, files))], Options())


def pair(*paths):
    return resolve_pair(list(map(str, paths)), Options())


def test_two_files_pair_up_under_the_new_name(tmp_path):
    write_files(tmp_path, {"before.v1.py.orig": "a = 1\n", "kernel.py": "a = 2\n"})
    old, new = pair(tmp_path / "before.v1.py.orig", tmp_path / "kernel.py")
    assert (old.text("kernel.py"), new.text("kernel.py")) == ("a = 1\n", "a = 2\n")
    assert (old.version, new.version) == ("before.v1.py.orig", "kernel.py")


def test_two_package_folders_pair_up_under_the_new_name(tmp_path):
    write_files(tmp_path, {"demo_old/__init__.py": "", "demo/__init__.py": ""})
    old, new = pair(tmp_path / "demo_old", tmp_path / "demo")
    assert list(old.files) == list(new.files) == ["demo/__init__.py"]


def test_folders_of_one_version_are_told_apart_by_their_paths(tmp_path):
    write_files(tmp_path, {"a/pyproject.toml": PROJECT, "b/pyproject.toml": PROJECT})
    old, new = pair(tmp_path / "a", tmp_path / "b")
    assert (old.name, old.version, new.version) == ("demo", f"{tmp_path}/a", f"{tmp_path}/b")


def test_a_folder_leaves_out_environments_build_output_and_links_to_elsewhere(tmp_path):
    ignored = ["env/pyvenv.cfg", "env/a.py", "build/a.py", ".tox/a.py", "demo/__pycache__/a.pyc"]
    folder = write_files(tmp_path / "project", dict.fromkeys(["demo/a.py", *ignored], ""))
    write_files(tmp_path, {"private/key.py": "secret"})
    (folder / "key.py").symlink_to(tmp_path / "private/key.py")
    (folder / "private").symlink_to(tmp_path / "private")
    (folder / "alias.py").symlink_to("demo/a.py")
    assert list(read(folder, {}).files) == ["alias.py", "demo/a.py"]


def test_a_working_tree_is_read_as_it_stands_without_ignored_files(tmp_path):
    commit(tmp_path, {".gitignore": "data/\n", "a.py": "old", "gone.py": ""})
    (tmp_path / "gone.py").unlink()
    release = read(tmp_path, {"a.py": "new", "b.py": "", "data/c.py": ""})
    assert (list(release.files), release.text("a.py")) == ([".gitignore", "a.py", "b.py"], "new")


def test_a_file_that_is_edited_meanwhile_is_noticed(tmp_path):
    release = read(tmp_path, {"a.py": "old"})
    write_files(tmp_path, {"a.py": "new"})
    with pytest.raises(CouldNotCheck, match="changed while it was being checked"):
        release.read("a.py")


@pytest.mark.parametrize(
    ("name", "message"),
    [("empty", "holds no files"), ("a.rar", "neither Python"), ("b.py", "no file or folder")],
)
def test_what_is_no_source_is_named(tmp_path, name, message):
    write_files(tmp_path, {"a.rar": b"Rar!\0"})
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match=message):
        resolve_one([str(tmp_path / name)], Options())


@pytest.mark.parametrize(
    "data",
    [
        "s = 'é'\n".encode("utf-8-sig"),
        "s = 'é'\r\n".encode(),
        "# coding: latin-1\ns = 'é'\n".encode("latin-1"),
    ],
)
def test_source_reads_the_same_however_it_was_saved(tmp_path, data):
    assert read(tmp_path, {"a.py": data}).text("a.py").split("\n")[-2:] == ["s = 'é'", ""]


@pytest.mark.parametrize(
    ("files", "path", "module"),
    [
        ({"demo/__init__.py": ""}, "demo/k.py", "demo.k"),
        ({}, "src/demo/k.py", "demo.k"),
        ({"src/train.py": "from src.demo import k\n"}, "src/demo/k.py", "src.demo.k"),
        ({"setup.py": "setup(package_dir={'': 'code'})"}, "code/demo/k.py", "demo.k"),
        ({"setup.cfg": "[options]\npackage_dir =\n  =code\n"}, "code/demo/k.py", "demo.k"),
        ({"pyproject.toml": "[tool.maturin]\npython-source = 'py'"}, "py/demo/k.py", "demo.k"),
        ({"a/b/demo/__init__.py": "from demo.k import f\n"}, "a/b/demo/k.py", "demo.k"),
        ({"space/ops/__init__.py": "from space.ops.k import f"}, "space/ops/k.py", "space.ops.k"),
        (
            {"third_party/jax/__init__.py": "import jax.k"},
            "third_party/jax/k.py",
            "third_party.jax.k",
        ),
        ({}, "scripts/k.py", "scripts.k"),
    ],
)
def test_modules_get_the_names_that_they_are_imported_by(tmp_path, files, path, module):
    assert read(tmp_path, {path: "", **files}).module_name(path) == module


GPU = 'triton; extra == "gpu"'


@pytest.mark.parametrize(
    ("files", "requires"),
    [
        ({"PKG-INFO": "Name: d\nRequires-Dist: jax (>=0.4)\n\nRequires-Dist: no"}, ["jax>=0.4"]),
        (
            {"src/d.egg-info/requires.txt": 'jax\n\n[:os_name == "nt"]\nwin\n\n[gpu]\ntriton\n'},
            ["jax", 'win; os_name == "nt"', GPU],
        ),
        (
            {
                "pyproject.toml": PROJECT
                + "dependencies = ['jax']\noptional-dependencies.gpu = ['triton']"
            },
            ["jax", GPU],
        ),
        ({"pyproject.toml": PROJECT, "requirements.txt": "sphinx"}, []),
        (
            {"pyproject.toml": PROJECT + "dynamic = ['dependencies']", "requirements.txt": "jax"},
            ["jax"],
        ),
        (
            {
                "pyproject.toml": "[tool.poetry.dependencies]\n"
                "python='^3'\njax='^0.4'\nb='1.0'\nc='*'"
            },
            ["jax<0.5,>=0.4", "b==1.0", "c"],
        ),
        (
            {
                "setup.cfg": "[options]\ninstall_requires=\n jax\n"
                "[options.extras_require]\ngpu=triton"
            },
            ["jax", GPU],
        ),
        (
            {
                "setup.py": "BASE = ['jax', pick()]\nsetuptools.setup("
                "install_requires=BASE + more(), extras_require={'gpu': ['triton'], 'x': f()})"
            },
            ["jax", GPU],
        ),
        ({"requirements.txt": "-e .\r\njax==0.4 \\\r\n --hash=sha256:0 # why\r\n"}, ["jax==0.4"]),
        ({"pyproject.toml": "[", "setup.py": "print 1", "requirements.txt": "jax"}, ["jax"]),
        ({"pyproject.toml": "project = 3", "setup.py": "a = a\nsetup(name=a)"}, []),
    ],
)
def test_requirements_are_read_without_running_anything(tmp_path, files, requires):
    assert list(read(tmp_path, files).requires) == requires


def test_a_tree_knows_its_own_version_and_shares_equal_files(tmp_path):
    old = read(tmp_path, {"pyproject.toml": PROJECT, "src/demo/a.py": "a", "src/demo/b.py": "b"})
    new = old.with_files({"src/demo/b.py": b"c"}, "edited")
    first, second = write_tree(old, Options()), write_tree(new, Options())
    assert (first / "src/demo/a.py").samefile(second / "src/demo/a.py")
    assert [(root / "src/demo/b.py").read_text() for root in (first, second)] == ["b", "c"]
    (found,) = importlib.metadata.distributions(name="demo", path=[str(second / "src")])
    assert found.version == "1.0"
