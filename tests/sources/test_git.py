from dataclasses import replace

import pytest

from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.options import Options
from kerneldiff.sources.release.tree import write_tree
from kerneldiff.sources.resolve import resolve_one, resolve_pair
from kerneldiff.sources.series import list_releases
from tests.support.repository import commit, git


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "kernels"
    hashes = [
        commit(folder, {"demo/a.py": "a = 1\n", "demo/b.py": ""}, tag="v1.9"),
        commit(folder, {"README.md": "words"}, tag="v2.0rc1"),
        commit(folder, {"demo/b.py": "b = 1\n"}),
        commit(folder, {"demo/a.py": "a = 2\n"}, "Fix a\n\nIt overflowed.", tag="v1.10"),
    ]
    return folder, hashes


def versions(folder, path=None, **keywords):
    return [item.version for item in list_releases(str(folder), Options(path=path), **keywords)]


def test_revisions_are_read_without_a_checkout(repository):
    folder, hashes = repository
    (folder / "demo/a.py").write_text("uncommitted")
    old, new = resolve_pair([str(folder), "1.9", hashes[3][:7]], Options())
    assert (old.text("demo/a.py"), new.text("demo/a.py")) == ("a = 1\n", "a = 2\n")
    assert (old.name, old.version, new.version) == ("kernels", "v1.9", hashes[3])
    assert new.message == "Fix a\n\nIt overflowed."
    assert (folder / "demo/a.py").read_text() == "uncommitted"


def test_a_folder_inside_a_repository_is_the_root(tmp_path):
    hash_ = commit(tmp_path, {"other.py": "", "py/setup.py": "setup(name='d')", "py/d/a.py": ""})
    release = resolve_one([str(tmp_path / "py"), "latest"], Options())
    assert list(release.files) == ["d/a.py", "setup.py"]
    assert release.installable == f"d @ git+{tmp_path.as_uri()}@{hash_}#subdirectory=py"


def test_a_history_is_the_commits_that_touch_the_code(repository):
    folder, hashes = repository
    assert versions(folder) == [hashes[0], hashes[2], hashes[3]]
    assert versions(folder, "demo/a.py") == [hashes[0], hashes[3]]
    assert versions(folder, start=hashes[1], end="HEAD~1") == hashes[1:3]


def test_a_merge_counts_as_one_commit(repository):
    folder, hashes = repository
    git(folder, "switch", "--quiet", "--create", "side")
    commit(folder, {"demo/a.py": "a = 3\n"})
    git(folder, "switch", "--quiet", "main")
    git(folder, "merge", "--quiet", "--no-ff", "--message", "Merge", "side")
    assert versions(folder, start=hashes[3]) == [hashes[3], git(folder, "rev-parse", "@").strip()]


def test_tags_are_ordered_by_version(repository):
    folder, _ = repository
    git(folder, "tag", "nightly")
    assert versions(folder, tags=True) == ["v1.9", "v1.10"]
    assert versions(folder, tags=True, start="1.10", end="v2.0rc1") == ["v1.10", "v2.0rc1"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"start": "abc1234"}, "no revision 'abc1234'"),
        ({"start": "--output=x"}, "no revision '--output=x'"),
        ({"start": "HEAD", "end": "HEAD~2"}, "not an ancestor"),
        ({"path": "demo/c.py"}, "No commit of kernels touches demo/c.py"),
        ({"tags": True, "start": "v3"}, "no tag 'v3'"),
    ],
)
def test_a_bad_range_is_named(repository, keywords, message):
    with pytest.raises(InputError, match=message):
        versions(repository[0], **keywords)


def test_a_url_is_fetched_kept_current_and_mended(repository):
    folder, hashes = repository
    url, options = f"git+{folder.as_uri()}", Options()
    offline = replace(options, offline=True)
    with pytest.raises(CouldNotCheck, match="not in the cache"):
        resolve_one([url, "main"], offline)
    assert resolve_one([f"{url}@v1.9"], options).text("demo/a.py") == "a = 1\n"
    newer = commit(folder, {"demo/a.py": "a = 3\n"})
    assert resolve_one([url], offline).version == hashes[3]
    assert resolve_one([url, "main"], options).version == newer
    for path in [path for path in options.cache.glob("git-v1/*/objects/*/*") if path.is_file()]:
        path.unlink()
    assert resolve_one([url], options).text("demo/a.py") == "a = 3\n"


def test_a_url_that_cannot_be_fetched_is_named_without_its_login(index):
    url = index.url.replace("//", "//ada:s3cret@") + "demo.git"
    with pytest.raises(CouldNotCheck, match=r"Cannot fetch http://\*\*\*@127") as caught:
        resolve_one([url, "main"], Options())
    assert "s3cret" not in str(caught.value)


def test_links_and_stripped_files_are_left_out(tmp_path):
    (tmp_path / "link.py").symlink_to(tmp_path / "a.py")
    commit(tmp_path, {"a.py": "", "weights.bin": "large"})
    blob = git(tmp_path, "rev-parse", "HEAD:weights.bin").strip()
    (tmp_path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    root = write_tree(resolve_one([str(tmp_path), "HEAD"], Options()), Options())
    assert [path.name for path in root.iterdir()] == ["a.py"]


def test_a_shallow_history_is_named(repository, tmp_path):
    git(tmp_path, "clone", "--quiet", "--depth=1", repository[0].as_uri(), "shallow")
    shallow, said = str(tmp_path / "shallow"), []
    for sources in ([shallow, "HEAD^", "HEAD"], [shallow, "v1.9"]):
        with pytest.raises(InputError, match="shallow, and `git fetch --unshallow"):
            resolve_pair(sources, Options())
    list_releases(shallow, Options(progress=said.append))
    assert "its history is shallow" in said[0]


@pytest.mark.parametrize("revisions", [["HEAD^", "HEAD"], ["HEAD"]])
def test_another_users_folder_is_named(repository, monkeypatch, revisions):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    for level in ("GLOBAL", "SYSTEM"):
        monkeypatch.setenv(f"GIT_CONFIG_{level}", "/dev/null")
    with pytest.raises(InputError, match=r"another user's.*--add safe\.directory"):
        resolve_pair([str(repository[0]), *revisions], Options())
