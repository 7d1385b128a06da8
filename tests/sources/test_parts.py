"""Releases whose code lies elsewhere: in a pinned companion, or in a git submodule."""

import pytest

import kerneldiff
from kerneldiff.sources.git.submodules import beside
from kerneldiff.sources.resolve import resolve_one
from kerneldiff.sources.series import list_releases
from tests.support.repository import commit, git

PLAIN = "import jax.numpy as jnp\ndef gate(x):\n    return jnp.exp(x)\n"
CLIPPED = PLAIN.replace("exp(x)", "exp(jnp.clip(x, -20, 20))")


def clips(report):
    return [change.path for change in report.changes if change.family == "clip"]


def test_a_pinned_companion_is_read_as_part_of_the_release(index, options):
    for version, kernel in (("1.0", PLAIN), ("1.1", CLIPPED)):
        index.publish("layers", version, {"src/ly/nets.py": ""}, [f"ly-core=={version}", "einops"])
        index.publish("ly-core", version, {"ly/ops.py": kernel}, ["jax"], kind="wheel")
    report = kerneldiff.diff("layers", "1.0", "1.1", static=True, index_url=index.url)
    assert clips(report) == ["src/ly/ops.py"]
    assert report.notes == ("ly-core, which layers pins exactly, is taken as part of it.",)
    assert resolve_one(["layers==1.1"], options).requires == ("einops", "jax")


@pytest.mark.parametrize("requirement", ["other==1.0", "layers-core>=1.0", "absent==1.0"])
def test_any_other_dependency_stays_one(index, options, requirement):
    index.publish("layers", "1.0", {"ly/nets.py": ""}, [requirement])
    index.publish("other", "1.0", {"other/ops.py": PLAIN})
    index.publish("layers-core", "1.0", {"ly/ops.py": PLAIN})
    release = resolve_one(["layers==1.0"], options)
    assert (set(release.files), release.requires) == ({"PKG-INFO", "ly/nets.py"}, (requirement,))


@pytest.fixture
def outer(tmp_path):
    """Its second commit only moves the submodule, to where a clip was added."""
    inner, outer = tmp_path / "inner", tmp_path / "outer"
    commit(inner, {"ops.py": PLAIN})
    commit(outer, {"demo/__init__.py": "from .kernels.ops import gate\n"})
    git(outer, "-c", "protocol.file.allow=always", "submodule", "add", "../inner", "demo/kernels")
    commit(outer, {}, tag="v1")
    commit(inner, {"ops.py": CLIPPED})
    git(outer / "demo/kernels", "pull", "--quiet")
    commit(outer, {}, tag="v2")
    return outer


def test_a_submodules_bump_is_read_from_a_clone_a_url_and_the_working_tree(outer, options):
    for sources in ([outer, "v1", "v2"], [outer.as_uri(), "v1", "v2"], [outer, "v1"]):
        report = kerneldiff.diff(*sources, static=True)
        assert (clips(report), report.skipped) == (["demo/kernels/ops.py"], ())
    assert len(list_releases(str(outer), options)) == 3


def test_a_bump_whose_files_are_not_there_is_said_to_be_unread(outer, tmp_path):
    git(tmp_path, "clone", "--quiet", str(outer), "clone")
    for revisions in (["v1", "v2"], ["v1"]):
        report = kerneldiff.diff(tmp_path / "clone", *revisions, static=True)
        assert [(one.what, "moved from" in one.why) for one in report.skipped] == [
            ("demo/kernels/", True)
        ]
    assert kerneldiff.diff(tmp_path / "clone", "v2", static=True).skipped == ()


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("../b.git", "https://git.example/team/b.git"),
        ("git@git.example:other/b.git", "https://git.example/other/b.git"),
        ("https://elsewhere.example/b.git", None),
        ("/home/b", None),
    ],
)
def test_a_submodule_is_fetched_only_from_its_parents_server(written, url):
    assert beside("https://git.example/team/a.git", written) == url
