import gzip
import io
import random
import stat
import sys
import tarfile
import tracemalloc
import zipfile

import pytest

from kerneldiff.errors import CouldNotCheck
from kerneldiff.options import Options
from kerneldiff.sources.release.tree import write_tree
from kerneldiff.sources.resolve import resolve_one
from kerneldiff.support import limits
from tests.support.index import build, tar_bytes, zip_bytes

CODE = {"demo-1.0/demo/__init__.py": "x = 1\n", "demo-1.0/demo/kernel.py": "y = 2\n" * 999}


@pytest.fixture
def read(tmp_path):
    def read(data, name="demo-1.0.tar.gz"):
        (tmp_path / name).write_bytes(data)
        return resolve_one([str(tmp_path / name)], Options())

    return read


def header(name, kind=tarfile.REGTYPE, size=0, link=""):
    info = tarfile.TarInfo(name)
    info.type, info.size, info.linkname = kind, size, link
    return info.tobuf()


@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "tar.bz2", "tar.xz", "zip"])
def test_every_kind_of_archive_reads_the_same(read, suffix):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{suffix[4:]}") as archive:
        for name, text in CODE.items():
            info = tarfile.TarInfo(f"./{name}")
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text.encode()))
    release = read(zip_bytes(CODE) if suffix == "zip" else buffer.getvalue(), f"demo-1.0.{suffix}")
    assert {f"demo-1.0/{path}": release.text(path) for path in release.files} == CODE


def test_a_wheel_has_the_paths_that_it_installs(read):
    name, data = build("demo", "1.0", {"demo-1.0.data/purelib/demo/a.py": ""}, ["jax"], "wheel")
    release = read(data, name)
    assert list(release.files) == ["demo.dist-info/METADATA", "demo/a.py"]
    assert (release.name, release.version, release.requires) == ("demo", "1.0", ("jax",))


def test_a_zipped_package_keeps_its_folder(read):
    assert list(read(zip_bytes({"demo/__init__.py": ""}), "a.zip").files) == ["demo/__init__.py"]


def test_links_and_paths_outside_the_root_never_land_on_disk(read, tmp_path):
    outside = tmp_path / "outside"
    members = [
        header("demo-1.0/link", tarfile.SYMTYPE, link=str(tmp_path)),
        header("demo-1.0/hard", tarfile.LNKTYPE, link="demo-1.0/demo/kernel.py"),
        header("demo-1.0/pipe", tarfile.FIFOTYPE),
        header(str(outside)),
        header("demo-1.0/../../outside"),
        header("demo-1.0\\..\\outside"),
    ]
    tar = b"".join(members) + gzip.decompress(tar_bytes(CODE))
    zipped = io.BytesIO(zip_bytes({**CODE, "../outside": "", str(outside): ""}))
    with zipfile.ZipFile(zipped, "a") as archive:
        link = zipfile.ZipInfo("demo-1.0/link")
        link.external_attr = stat.S_IFLNK << 16
        archive.writestr(link, str(tmp_path))
    for release in (read(tar, "a.tar"), read(zipped.getvalue(), "a.zip")):
        root = write_tree(release, Options())
        assert sorted(path.name for path in root.rglob("*")) == ["__init__.py", "demo", "kernel.py"]
    assert not outside.exists()


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0xFF]) + data[at:][1:]


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"", id="empty"),
        pytest.param(b"<html>Sign in</html>", id="html"),
        pytest.param(tar_bytes(CODE)[:-30], id="cut gzip"),
        pytest.param(flipped(tar_bytes(CODE), -6), id="gzip checksum"),
        pytest.param(gzip.decompress(tar_bytes(CODE))[:3000], id="cut tar"),
        pytest.param(flipped(gzip.decompress(tar_bytes(CODE)), 1030), id="second header"),
        pytest.param(zip_bytes(CODE)[:-30], id="cut zip"),
        pytest.param(flipped(zip_bytes(CODE), 57), id="zip checksum"),
    ],
)
def test_a_corrupt_archive_is_named(read, data):
    with pytest.raises(CouldNotCheck, match=r"demo-1\.0\.tar\.gz is corrupt"):
        read(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (header("a/big", size=limits.FILE_BYTES + 1), "'a/big' is larger than 1,024 MiB"),
        (header("a/zeros", size=300 * limits.MIB), "come to more than 256 MiB"),
        (header("a/" * 70 + "b"), "nested more than 64 folders deep"),
        (header("a/" + "b" * 300), "is too long"),
        (header("a", tarfile.XHDTYPE, size=900 * limits.MIB), "a header larger than 16 MiB"),
    ],
    ids=["file", "expansion", "nesting", "name", "header"],
)
def test_past_a_limit_it_refuses_before_reading(read, data, message):
    with pytest.raises(CouldNotCheck, match=f"Refusing demo-1.0.tar.gz: .*{message}"):
        read(gzip.compress(data))


def test_too_many_files_are_refused():
    tally = limits.Tally("demo")
    for _ in range(limits.FILE_COUNT):
        tally.add("a", 0)
    with pytest.raises(CouldNotCheck, match="more than 200,000 files"):
        tally.add("a", 0)


def test_a_download_that_says_it_is_too_large_is_not_read(index, options):
    index.publish("demo", "1.0", CODE)
    huge = {"Content-Length": limits.ARCHIVE_BYTES + 1}
    index.intercept = lambda handler: "files" in handler.path and handler.answer(200, b"", huge)
    with pytest.raises(CouldNotCheck, match="larger than 2,048 MiB"):
        resolve_one(["demo==1.0"], options)


@pytest.mark.parametrize("pack", [tar_bytes, zip_bytes])
def test_a_large_file_is_not_held_in_memory(read, pack):
    size = 24 * limits.MIB
    data = pack({"demo-1.0/lib.so": bytes(size), **CODE})
    tracemalloc.start()
    release = read(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 2
    assert release.read("lib.so") == bytes(size)
    assert release.text("demo/__init__.py") == "x = 1\n"


@pytest.mark.parametrize("python", [sys.executable, "/no/such/python", "/bin/true"])
def test_a_large_archive_reads_the_same_with_or_without_a_second_process(read, monkeypatch, python):
    monkeypatch.setattr(sys, "executable", python)
    noise = random.Random(0).randbytes(limits.MIB)
    data = tar_bytes({"demo-1.0/größe.bin": noise, **CODE})
    release = read(data)
    assert list(release.files) == ["demo/__init__.py", "demo/kernel.py", "größe.bin"]
    assert release.read("größe.bin") == noise
    with pytest.raises(CouldNotCheck, match=r"cut\.tar\.gz is corrupt"):
        read(data[:-999], "cut.tar.gz")


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_every_form_of_tar_header_gives_the_same_names(read, form):
    names = ["short.py", "é.py", "x" * 93 + ".py", "folder/" * 20 + "deep.py"]
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=form) as archive:
        for name in names:
            info = tarfile.TarInfo(f"a-1/{name}")
            info.size = len(name.encode())
            archive.addfile(info, io.BytesIO(name.encode()))
    release = read(buffer.getvalue())
    assert {path: release.text(path) for path in release.files} == {name: name for name in names}
    with pytest.raises(CouldNotCheck, match="corrupt"):
        read(buffer.getvalue().replace(b"a-1/xxx", b"a-1/yyy"))
