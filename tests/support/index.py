"""A real package index on loopback, which can also be made to misbehave."""

import base64
import gzip
import hashlib
import html
import io
import json
import tarfile
import threading
import tomllib
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from packaging.utils import canonicalize_name

from tests.support.fixtures import fixture_files, fixture_versions

JSON_TYPE = "application/vnd.pypi.simple.v1+json"


def _as_bytes(files):
    return {p: c.encode() if isinstance(c, str) else c for p, c in files.items()}


def tar_bytes(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, data in _as_bytes(files).items():
            info = tarfile.TarInfo(path)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return gzip.compress(buffer.getvalue(), mtime=0)


def zip_bytes(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in _as_bytes(files).items():
            archive.writestr(zipfile.ZipInfo(path), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def build(name, version, files, requires=(), kind="sdist", tag="py3-none-any"):
    """The file name and bytes of an sdist, or of a wheel that pip and uv can install."""
    stem = f"{canonicalize_name(name).replace('-', '_')}-{version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Requires-Dist: {line}\n" for line in requires)
    if kind == "sdist":
        files = {"PKG-INFO": metadata, **files}
        return f"{stem}.tar.gz", tar_bytes({f"{stem}/{p}": c for p, c in files.items()})
    files = {
        **files,
        f"{stem}.dist-info/METADATA": metadata,
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join(f"{path},,\n" for path in (*files, record))
    return f"{stem}-{tag}.whl", zip_bytes(files)


@dataclass
class Published:
    """Tests may change any field; the index serves what is there at the time."""

    name: str
    version: str
    filename: str
    data: bytes
    sha256: str
    yanked: bool
    date: datetime | None


class LoopbackIndex:
    """`requests` lists the paths asked for. `intercept(handler)` returns true if it answered."""

    def __init__(self, html_only=False, login=None, tls=None):
        self.html_only, self.login = html_only, login
        self.files, self.requests = {}, []
        self.intercept = lambda handler: False
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.index = self
        self.port = self._server.server_port
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/simple/"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def publish(self, name, version, files, requires=(), yanked=False, date=..., **form):
        """The date is now unless given, so that dependencies resolve to today's."""
        filename, data = build(name, version, files, requires, **form)
        self.files[filename] = Published(
            canonicalize_name(name),
            version,
            filename,
            data,
            hashlib.sha256(data).hexdigest(),
            yanked,
            datetime.now(UTC) if date is ... else date,
        )
        return self.files[filename]

    def publish_fixture(self, name, versions=None):
        for version in versions or fixture_versions(name):
            files = fixture_files(name, version)
            project = tomllib.loads(files["pyproject.toml"].decode()).get("project", {})
            self.publish(name, version, files, project.get("dependencies", ()))


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
        return True

    def do_GET(self):
        index = self.server.index
        index.requests.append(self.path)
        if index.intercept(self):
            return None
        if index.login:
            expected = "Basic " + base64.b64encode(":".join(index.login).encode()).decode()
            if self.headers["Authorization"] != expected:
                return self.answer(401, headers={"WWW-Authenticate": "Basic"})
        area, _, name = self.path.strip("/").partition("/")
        if area == "files" and name in index.files:
            return self.answer(200, index.files[name].data)
        files = [file for file in index.files.values() if file.name == name]
        if area != "simple" or not files:
            return self.answer(404)
        if index.html_only or JSON_TYPE not in self.headers.get("Accept", ""):
            return self.answer(200, self._html(files).encode(), {"Content-Type": "text/html"})
        return self.answer(200, self._json(name, files).encode(), {"Content-Type": JSON_TYPE})

    do_HEAD = do_GET

    def _link(self, file):
        return f"{self.server.index.origin}/files/{file.filename}"

    def _html(self, files):
        return "".join(
            f'<a href="{self._link(file)}#sha256={file.sha256}"{" data-yanked" * file.yanked}>'
            f"{html.escape(file.filename)}</a>"
            for file in files
        )

    def _json(self, name, files):
        listed = [
            {
                "filename": file.filename,
                "url": self._link(file),
                "hashes": {"sha256": file.sha256},
                "size": len(file.data),
                "yanked": file.yanked,
                "upload-time": file.date and file.date.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            }
            for file in files
        ]
        return json.dumps({"meta": {"api-version": "1.1"}, "name": name, "files": listed})
