import resource
import shutil
import signal
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from random import Random

import pytest

from kerneldiff.errors import CouldNotCheck
from kerneldiff.options import Options
from kerneldiff.sources.release.tree import write_tree
from kerneldiff.sources.resolve import resolve_one
from kerneldiff.support.credentials import redact
from tests.support.index import JSON_TYPE, LoopbackIndex

FILES = {"demo/__init__.py": b"x = 1\n", "demo/table.bin": Random(0).randbytes(50_000)}
FETCH = """
import sys
from kerneldiff.errors import CouldNotCheck
from kerneldiff.options import Options
from kerneldiff.sources.resolve import resolve_one
try:
    resolve_one(["demo==1.0"], Options(index_url=sys.argv[1]))
except CouldNotCheck as error:
    sys.exit(str(error))
"""


@pytest.fixture
def file(index):
    return index.publish("demo", "1.0", FILES)


def contents(options):
    release = resolve_one(["demo==1.0"], options)
    return {path: release.read(path) for path in FILES}


def cached_files(options):
    return [path for path in options.cache.rglob("*") if path.is_file()]


def fail_first(index, times, area, answer):
    def intercept(handler):
        asked = sum(path.startswith(area) for path in index.requests)
        return handler.path.startswith(area) and asked <= times and answer(handler)

    index.intercept = intercept


@pytest.mark.parametrize("area", ["/simple", "/files"])
@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_busy_server_is_asked_again(index, options, file, area, status):
    fail_first(index, 2, area, lambda handler: handler.answer(status, headers={"Retry-After": 0}))
    assert contents(options) == FILES
    assert len(index.requests) == 4


@pytest.mark.parametrize(
    "wait", ["3600", format_datetime(datetime.now(UTC) + timedelta(days=1), usegmt=True)], ids="sd"
)
def test_a_long_retry_after_is_neither_waited_out_nor_ignored(index, options, file, wait):
    index.intercept = lambda handler: handler.answer(429, headers={"Retry-After": wait})
    with pytest.raises(CouldNotCheck, match=r"HTTP 429; it asks to wait \d+ s"):
        contents(options)
    assert len(index.requests) == 1


def test_a_cut_download_is_made_again(index, options, file):
    length = {"Content-Length": len(file.data)}
    fail_first(index, 1, "/files", lambda handler: handler.answer(200, file.data[:999], length))
    assert contents(options) == FILES


def test_an_archive_that_is_labelled_as_gzip_encoded_keeps_its_bytes(index, options, file):
    label = {"Content-Encoding": "gzip"}
    fail_first(index, 9, "/files", lambda handler: handler.answer(200, file.data, label))
    assert contents(options) == FILES


def test_a_file_with_the_wrong_hash_is_never_kept(options, file):
    file.data += b"\0"
    with pytest.raises(CouldNotCheck, match=f"wrong hash: sha256 .*, expected {file.sha256}"):
        contents(options)
    assert [path.parent.name for path in cached_files(options)] == ["pages-v1"]


def test_a_page_that_is_no_index_is_named(index, options):
    index.intercept = lambda handler: handler.answer(200, b"[1]", {"Content-Type": JSON_TYPE})
    with pytest.raises(CouldNotCheck, match="is not a package index's page"):
        contents(options)


def test_a_server_that_hangs_up_is_named(index, options):
    index.intercept = lambda handler: True
    with pytest.raises(CouldNotCheck, match=r"/simple/demo/: the server cannot be reached"):
        contents(options)


def test_a_login_is_used_and_never_shown_or_stored():
    said = []
    with LoopbackIndex(login=("ada", "s3cret@/")) as index:
        index.publish("demo", "1.0", FILES)

        def signed_in(login):
            return Options(index_url=index.url.replace("//", f"//{login}"), progress=said.append)

        for login in ("", "ada:s3cret@"):
            with pytest.raises(CouldNotCheck, match=r"needs a login \(HTTP 401\)") as caught:
                contents(signed_in(login))
            said.append(str(caught.value))
        options = signed_in("ada:s3cret%40%2F@")
        fail_first(index, 1, "/files", lambda handler: handler.answer(503))
        assert contents(options) == FILES
    assert "s3cret" not in "".join(said)
    assert not any(b"s3cret" in path.read_bytes() for path in cached_files(options))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")
@pytest.mark.parametrize("trust", ["PIP_CERT", "PIP_TRUSTED_HOST"])
def test_a_private_certificate_needs_pips_trust(trust, tmp_path, monkeypatch):
    make = (
        "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(make.split(), cwd=tmp_path, capture_output=True, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with LoopbackIndex(tls=tls) as index:
        index.publish("demo", "1.0", FILES)
        with pytest.raises(CouldNotCheck, match=r"certificate.*set PIP_CERT"):
            contents(Options(index_url=index.url))
        monkeypatch.setenv(trust, f"{tmp_path}/cert.pem" if trust == "PIP_CERT" else "127.0.0.1")
        assert contents(Options(index_url=index.url)) == FILES


def test_a_login_does_not_follow_a_redirect_to_another_server(index, file):
    headers = []
    index.intercept = lambda handler: headers.append(handler.headers["Authorization"])
    with LoopbackIndex() as front:
        elsewhere = {"Location": f"{index.url}demo/"}
        front.intercept = lambda handler: handler.answer(302, headers=elsewhere)
        assert contents(Options(index_url=front.url.replace("//", "//ada:s3cret@"))) == FILES
    assert headers == [None, None]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at https://ada:p@ss@example.com/simple/", "at https://***@example.com/simple/"),
        ("'git+https://token@example.com/r'", "'git+https://***@example.com/r'"),
        ("https://example.com/f.whl?a=1&sig=b2: 500", "https://example.com/f.whl?***: 500"),
        ("https://example.com/r@v1 ada@example.com", "https://example.com/r@v1 ada@example.com"),
        ("is it x&mask=1?", "is it x&mask=1?"),
    ],
)
def test_redact(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize("damage", [b"", b'{"demo/__init__.py": "00"}', None])
@pytest.mark.parametrize("area", ["archives-v1", "files-v1", "trees-v1", "pages-v1"])
def test_a_damaged_entry_is_made_again(options, file, area, damage):
    write_tree(resolve_one(["demo==1.0"], options), options)
    for path in [path for path in (options.cache / area).rglob("*") if path.is_file()]:
        path.unlink() if damage is None else path.write_bytes(damage)
    root = write_tree(resolve_one(["demo==1.0"], options), options)
    assert {path: (root / path).read_bytes() for path in FILES} == FILES == contents(options)


def test_a_run_that_is_killed_mid_download_leaves_nothing_in_the_way(index, options, file):
    begun, killed = threading.Event(), threading.Event()

    def stall(handler):
        handler.answer(200, file.data[:20_000], {"Content-Length": len(file.data)})
        begun.set()
        return killed.wait(60)

    fail_first(index, 1, "/files", stall)
    with subprocess.Popen([sys.executable, "-c", FETCH, index.url]) as process:
        assert begun.wait(60)
        process.kill()
    killed.set()
    assert contents(options) == FILES


def test_a_full_disk_is_named_and_leaves_nothing_behind(index, options, file):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    command = [sys.executable, "-B", "-c", FETCH, index.url]
    done = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert done.stderr == f"Cannot write to {options.cache}/downloads-v1: File too large\n"
    assert [path.parent.name for path in cached_files(options)] == ["pages-v1"]
    assert contents(options) == FILES


def test_several_runs_share_one_cache(options, file):
    def run(_):
        root = write_tree(resolve_one(["demo==1.0"], replace(options)), options)
        return root, {path: (root / path).read_bytes() for path in FILES}

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(run, range(6)))
    assert results == [(results[0][0], FILES)] * 6
