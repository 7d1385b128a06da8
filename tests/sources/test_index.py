from dataclasses import replace
from datetime import UTC, datetime

import pytest

from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.options import Options
from kerneldiff.sources.resolve import resolve_one, resolve_pair
from kerneldiff.sources.series import list_releases
from tests.support.fixtures import write_files
from tests.support.index import LoopbackIndex, build

DAY = datetime(2025, 3, 4, tzinfo=UTC)


def code(version):
    return {"demo/__init__.py": f"VERSION = {version!r}\n"}


def publish(index, *versions, **keywords):
    for version in versions:
        index.publish("demo", version, code(version), **keywords)


def test_a_release_carries_its_files_and_what_the_index_says(index, options):
    index.publish("My.Demo", "1.0", code("1.0"), ["jax>=0.4"], yanked=True, date=DAY)
    release = resolve_one(["my_demo", "1.0.0"], options)
    assert release.text("demo/__init__.py") == "VERSION = '1.0'\n"
    assert (release.name, release.version, release.requires) == ("my-demo", "1.0", ("jax>=0.4",))
    assert (release.date, release.yanked, release.installable) == (DAY, True, "my-demo==1.0")


def test_latest_passes_over_yanked_releases_and_pre_releases(index, options):
    publish(index, "1.9", "1.10", "2.0rc1")
    publish(index, "1.11", yanked=True)
    assert resolve_one(["demo==latest"], options).version == "1.10"
    assert resolve_one(["demo", "latest"], replace(options, pre=True)).version == "2.0rc1"


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({}, ["1.2", "1.9", "1.10", "1.10.post1"]),
        ({"start": "1.9", "end": "1.10"}, ["1.9", "1.10"]),
        ({"start": "1.10", "end": "2.0rc1"}, ["1.10", "1.10.post1", "2.0rc1"]),
    ],
)
def test_versions_are_listed_in_order(index, options, keywords, expected):
    publish(index, "1.10", "2.0rc1", "1.10.post1", "1.2")
    publish(index, "1.9", yanked=True)
    listed = list_releases("demo", options, **keywords)
    assert [item.version for item in listed] == expected
    assert [item.yanked for item in listed] == [version == "1.9" for version in expected]
    assert index.requests == ["/simple/demo/"]


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        (["demo", "1.0", "1.35"], "no version 1.35; the nearest are 1.20, 1.30, 1.40, 1.50"),
        (["demo", "1.0", "newest"], "'newest' is not a version"),
        (["nothing", "1.0", "1.1"], "No package named nothing"),
        (["demo", "1.0"], "A second version is missing"),
        (["demo==1.0"], "Expected PACKAGE OLD NEW"),
        (["demo==1.0", "demo"], "write demo==VERSION"),
        (["de mo", "1", "2"], "not a package name"),
    ],
)
def test_bad_sources_are_named(index, options, sources, message):
    publish(index, "1.0", "1.10", "1.20", "1.30", "1.40", "1.50", "1.60")
    with pytest.raises(InputError, match=message):
        resolve_pair(sources, options)


def test_two_distributions_can_be_compared(index, options):
    publish(index, "1.0")
    index.publish("demo-core", "1.0", code("core"))
    old, new = resolve_pair(["demo==1.0", "demo-core[gpu]==1.0"], options)
    assert (old.version, new.version) == ("demo==1.0", "demo-core==1.0")
    assert "core" in new.text("demo/__init__.py")


def test_the_sdist_is_taken_unless_the_other_side_has_only_a_wheel(index, options):
    for version in ("1.0", "1.1"):
        index.publish("demo", version, {"src/demo/__init__.py": ""})
    publish(index, "1.0", "1.1", "1.2", kind="wheel")
    assert "src/demo/__init__.py" in resolve_pair(["demo", "1.0", "1.1"], options)[0].files
    old, new = resolve_pair(["demo", "1.1", "1.2"], options)
    assert list(old.files) == list(new.files) == ["demo.dist-info/METADATA", "demo/__init__.py"]


def test_requirements_that_only_setup_py_knows_come_from_the_wheel(index, options, tmp_path):
    setup = f"open({str(tmp_path / 'ran')!r}, 'w')\nsetup(install_requires=compute())\n"
    index.publish("demo", "1.0", {**code("1.0"), "setup.py": setup})
    publish(index, "1.0", kind="wheel", requires=["torch"])
    release = resolve_one(["demo==1.0"], options)
    assert (release.requires, "setup.py" in release.files) == (("torch",), True)
    assert not (tmp_path / "ran").exists()


def test_an_sdist_without_code_gives_way_to_the_wheel(index, options):
    index.publish("demo", "1.0", {"setup.py": "download_the_rest()"})
    publish(index, "1.0", kind="wheel")
    assert "demo/__init__.py" in resolve_one(["demo==1.0"], options).files


def test_an_html_index_gives_no_dates():
    with LoopbackIndex(html_only=True) as index:
        publish(index, "1.0", yanked=True)
        release = resolve_one(["demo==1.0"], Options(index_url=index.url))
    assert (release.date, release.yanked, release.version) == (None, True, "1.0")


def test_a_release_is_downloaded_once_and_then_works_offline(index, options):
    publish(index, "1.0", "1.1", date=DAY)
    resolve_one(["demo==1.0"], options)
    resolve_one(["demo==1.0"], options)
    assert index.requests == ["/simple/demo/", "/files/demo-1.0.tar.gz", "/simple/demo/"]
    offline = replace(options, offline=True)
    assert resolve_one(["demo==1.0"], offline).date == DAY
    for source in ("demo==1.1", "other==1.0"):
        with pytest.raises(CouldNotCheck, match="not in the cache, and --offline"):
            resolve_one([source], offline)
    assert len(index.requests) == 3


@pytest.fixture
def archives(tmp_path):
    return write_files(tmp_path / "links", dict(build("demo", v, code(v)) for v in ("1.0", "1.1")))


@pytest.mark.parametrize("offline", [False, True])
def test_find_links_need_no_network(index, options, archives, offline):
    options = replace(options, find_links=(str(archives),), offline=offline)
    assert [r.version for r in resolve_pair(["demo", "1.0", "1.1"], options)] == ["1.0", "1.1"]
    assert index.requests == []
    index.intercept = lambda handler: handler.answer(500, headers={"Retry-After": 0})
    assert [item.version for item in list_releases("demo", options)] == ["1.0", "1.1"]


def test_part_of_the_list_does_not_pass_for_all_of_it(index, options, archives, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(archives))
    index.intercept = lambda handler: handler.answer(500, headers={"Retry-After": 0})
    assert resolve_one(["demo==1.1"], options).version == "1.1"
    with pytest.raises(CouldNotCheck, match="HTTP 500"):
        resolve_one(["demo==latest"], options)


def test_an_extra_index_may_be_a_folder(index, options, archives, tmp_path, monkeypatch):
    page = '<a href="../../links/demo-1.1.tar.gz">demo-1.1.tar.gz</a>'
    write_files(tmp_path, {"simple/demo/index.html": page})
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", (tmp_path / "simple").as_uri())
    monkeypatch.delenv("PIP_NO_INDEX")
    publish(index, "1.0")
    listed = list_releases("demo", options)
    assert [item.fetch().text("demo/__init__.py") for item in listed] == [
        "VERSION = '1.0'\n",
        "VERSION = '1.1'\n",
    ]


def test_a_server_cannot_point_at_local_files(index, options, archives):
    page = f'<a href="{(archives / "demo-1.0.tar.gz").as_uri()}">demo-1.0.tar.gz</a>'
    index.intercept = lambda handler: handler.answer(200, page.encode())
    with pytest.raises(InputError, match="No package named demo"):
        resolve_one(["demo==1.0"], options)


def test_an_archive_can_be_given_by_its_url(index, options):
    file = index.publish("demo", "1.0", code("1.0"))
    url = index.url.replace("simple/", f"files/{file.filename}")
    assert resolve_one([f"{url}#sha256={file.sha256}"], options).installable == f"demo @ {url}"
    with pytest.raises(CouldNotCheck, match="wrong hash"):
        resolve_one([f"{url}#sha256={'0' * 64}"], options)


def test_an_index_that_forbids_what_it_lacks_does_not_hide_the_others(index, options, monkeypatch):
    publish(index, "1.0", "1.1")
    monkeypatch.delenv("PIP_NO_INDEX")
    with LoopbackIndex() as bucket:
        bucket.intercept = lambda handler: handler.answer(403)
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", bucket.url)
        for offline in (False, True):
            assert resolve_one(["demo==latest"], replace(options, offline=offline)).version == "1.1"
        with pytest.raises(CouldNotCheck, match="needs a login"):
            resolve_one(["private==latest"], options)
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", bucket.url.replace("//", "//ada:expired@"))
        with pytest.raises(CouldNotCheck, match="needs a login"):
            resolve_one(["demo==latest"], options)
