import contextlib
import difflib
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kerneldiff.errors import InputError
from kerneldiff.options import Options, silent
from kerneldiff.sources.patches.applying import apply_patch
from kerneldiff.sources.patches.reading import parse_patch
from kerneldiff.sources.release.model import Release
from kerneldiff.sources.resolve import resolve_pair
from tests.support.fixtures import write_files
from tests.support.repository import commit, git

OLD = "import jax\n\n\ndef f(x):\n    y = exp(x)\n    return y\n\n"
NEW = OLD.replace("exp(x)", "exp(clip(x))")
HUNK = (
    "@@ -2,6 +2,6 @@ import jax\n \n \n def f(x):\n"
    "-    y = exp(x)\n+    y = exp(clip(x))\n     return y\n \n"
)
GIT = "diff --git a/demo/k.py b/demo/k.py\n--- a/demo/k.py\n+++ b/demo/k.py\n" + HUNK


def patched(files, patch):
    blobs = {p: c.encode() if isinstance(c, str) else c for p, c in files.items()}
    release = Release(name="demo", version="1", files={}, load=bytes).with_files(blobs, "1")
    data = patch.encode() if isinstance(patch, str) else patch
    result = apply_patch(release, parse_patch(data, "fix.patch"), "fix.patch", silent)
    return {path: result.read(path).decode("latin-1") for path in result.files}


FORMS = {
    "git": GIT,
    "crlf": GIT.replace("\n", "\r\n"),
    "bom": GIT.encode("utf-8-sig"),
    "utf-16": GIT.encode("utf-16"),
    "colour": "".join(f"\x1b[1m{line}\x1b[m\n" for line in GIT.splitlines()),
    "trimmed": GIT.replace("\n \n \n", "\n\n\n").rstrip(),
    "fenced": f"Try this:\n```diff\n{GIT}```\n",
    "no prefix": GIT.replace("a/", "").replace("b/", ""),
    "from src": GIT.replace("/demo", "/src/demo"),
    "backup": f"--- demo/k.py.orig\t2025-01-01\n+++ demo/k.py  2025-01-02 10:00\n{HUNK}",
    "web": f"demo 1__tar.gz → 2__tar.gz\n\n{{demo-1.0 → demo-1.1}}/demo/k.py\n\n{HUNK}",
    "web wheel": f"demo/k.py\nCHANGED\n{HUNK}",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_patch_gives_the_same_release(form):
    assert patched({"demo/k.py": OLD, "k.py": ""}, FORMS[form]) == {"demo/k.py": NEW, "k.py": ""}


@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("src/demo/k.py", str),
        ("another_name.py", str),
        ("demo/k.py", lambda text: text.replace("\n", "\r\n")),
        ("demo/k.py", lambda text: "# moved down\n" * 40 + text),
        ("demo/k.py", lambda text: text.replace("\n\n\n", "\nimport numpy\n\n")),
    ],
)
def test_a_patch_finds_its_place(path, change):
    assert patched({path: change(OLD)}, GIT) == {path: change(NEW)}


BEFORE = {
    "demo/k.py": OLD,
    "demo/gone.py": "gone = 1\n",
    "demo/moved.py": "moved = 1\n" * 9,
    "demo/é ü.py": "no = 'newline'",
}
EDITS = {
    "demo/k.py": NEW,
    "demo/gone.py": None,
    "demo/moved.py": None,
    "demo/ops/moved.py": "moved = 1\n" * 9,
    "demo/é ü.py": "no = 'newline'\nstill = 'none'",
}
AFTER = {path: text for path, text in (BEFORE | EDITS).items() if text is not None}


def test_a_series_from_format_patch_is_applied_in_order(tmp_path):
    commit(tmp_path, BEFORE)
    commit(tmp_path, EDITS, "Edit\n\n--- a/prose\n@@ not a hunk")
    more = {"demo/k.py": NEW + "z = 1\n", "demo/empty.py": ""}
    commit(tmp_path, more | {"logo.png": b"\0\1"})
    assert patched(BEFORE, git(tmp_path, "format-patch", "--stdout", "-2")) == AFTER | more


def test_a_recursive_diff_of_two_folders_is_the_new_side(tmp_path):
    write_files(tmp_path / "old", BEFORE)
    write_files(tmp_path / "new", AFTER)
    diff = subprocess.run(["diff", "-ruN", "old", "new"], cwd=tmp_path, capture_output=True).stdout
    (tmp_path / "fix.patch").write_bytes(diff)
    old, new = resolve_pair([str(tmp_path / "old")], Options(), tmp_path / "fix.patch")
    assert {path: new.text(path) for path in new.files} == AFTER
    assert (old.version, new.version) == ("old", "old+patch")


def test_files_that_the_release_does_not_ship_are_left_out():
    patch = GIT.replace("demo/k.py", "tests/test_k.py") + GIT
    assert patched({"demo/k.py": OLD}, patch) == {"demo/k.py": NEW}


@pytest.mark.parametrize(
    ("text", "patch", "message"),
    [
        (NEW, GIT, "hunk 1 of demo/k.py is already applied"),
        ("other\n", GIT, r"hunk 1 of demo/k.py does not match \(line 2\)"),
        (OLD, GIT.replace("k.py", "j.py"), "it has no file demo/j.py"),
        (OLD, GIT.replace("demo/k", "../k"), "leaves the tree"),
        (OLD, GIT[:-40], "Hunk is shorter than expected"),
        (OLD, GIT + "+    one_line_too_many()\n", "more lines than its header says"),
        (OLD, "5c5\n< a\n---\n> b\n", "not a patch in unified format"),
        (OLD, "", "not a patch in unified format"),
    ],
)
def test_a_patch_that_does_not_fit_is_named(text, patch, message):
    with pytest.raises(InputError, match=message):
        patched({"demo/k.py": text, "demo/__init__.py": ""}, patch)


LINES = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- c\n", "++ d\n", "@@ e\n", "f/g.py\n"]))


@settings(max_examples=150)
@given(LINES, LINES, st.integers(0, 3))
def test_the_diff_of_any_two_files_turns_one_into_the_other(old, new, context):
    patch = "".join(difflib.unified_diff(old, new, "a/k.py", "b/k.py", n=context))
    if old != new:
        assert patched({"k.py": "".join(old)}, patch).get("k.py", "") == "".join(new)


PIECES = [*GIT.splitlines(), *FORMS["web"].splitlines()[:3], "\\ No newline at end of file", ""]
PIECES += ["--- /dev/null", "+++ /dev/null", "@@ -0,0 +1 @@", "@@ -1 +0,0 @@", '--- "a/\\400"']
PIECES += ["new file mode 100644", "rename from a", "rename to b", "Binary files a and b differ"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=14))
def test_any_text_is_applied_or_refused_with_a_message(lines):
    with contextlib.suppress(InputError):
        result = patched({"demo/k.py": OLD, "b": ""}, "\n".join(lines))
        assert not any(path.startswith("/") or ".." in path.split("/") for path in result)
