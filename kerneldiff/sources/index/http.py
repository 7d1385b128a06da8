"""Requests to an index: logins, certificates, retries and bounded downloads."""

import contextlib
import hashlib
import io
import os
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import requests
import urllib3

from kerneldiff.errors import CouldNotCheck
from kerneldiff.options import Options
from kerneldiff.sources.index.pipconfig import IndexSettings
from kerneldiff.sources.index.refusals import Forbidden, NotFound
from kerneldiff.support import limits, redact, split_login, temporary_file

_ATTEMPTS = 4
_FIRST_WAIT = 0.2
_BUSY = frozenset({408, 429, *range(500, 600)})
_LONGEST_WAIT = 120.0
_CONNECT_SECONDS = 10.0
_ZIP_TAIL = 4 * limits.MIB  # Holds the directory of some 30,000 files.

T = TypeVar("T")


class _BadBody(Exception):
    """Seen only while reading, when urllib3's retries are over."""


class _Retry(urllib3.Retry):
    def get_retry_after(self, response: urllib3.BaseHTTPResponse) -> float | None:
        try:
            wait = super().get_retry_after(response)
        except urllib3.exceptions.InvalidHeader:
            return None
        if wait and wait > _LONGEST_WAIT:
            raise _LongWait(f"HTTP {response.status}; it asks to wait {wait:.0f} s")
        return wait


class _LongWait(Exception):
    pass


@dataclass(frozen=True)
class Page:
    url: str  # After redirects.
    content_type: str
    body: bytes


class Client:
    def __init__(self, settings: IndexSettings, options: Options) -> None:
        self._settings, self._options = settings, options
        self._session = requests.Session()
        self._session.headers["User-Agent"] = "kerneldiff"
        retry = _Retry(
            total=_ATTEMPTS - 1,
            other=0,  # Such as a bad certificate.
            status_forcelist=_BUSY,
            backoff_factor=_FIRST_WAIT,
            raise_on_status=False,
        )
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        self._logins: dict[tuple[str, str], tuple[str, str]] = {}
        for url in (settings.index_url, *settings.extra_index_urls, *settings.find_links):
            self.without_login(url)

    def without_login(self, url: str) -> str:
        """Keep the URL's login here, for requests to that server alone."""
        url, login = split_login(url)
        if login:
            self._logins[urlsplit(url)[:2]] = login
        return url

    def page(self, url: str, accept: str) -> Page:
        def read(response: requests.Response) -> Page:
            body = b"".join(_bounded(response.iter_content(limits.MIB), limits.PAGE_BYTES, url))
            return Page(response.url, response.headers.get("Content-Type", ""), body)

        return self._get(url, {"Accept": accept}, read)

    @contextlib.contextmanager
    def download(self, url: str, hashes: Mapping[str, str]) -> Iterator[Path]:
        """The file, for as long as the context lasts."""
        with temporary_file(self._options.cache / "downloads-v1") as (path, file):

            def save(response: requests.Response) -> None:
                file.seek(0)
                file.truncate()
                if _declared_size(response) > limits.ARCHIVE_BYTES:
                    raise _too_large(url, limits.ARCHIVE_BYTES)
                hashers = {name: hashlib.new(name) for name in hashes}
                # Some servers label a .tar.gz as gzip-encoded; the hash is of the bytes as sent.
                chunks = response.raw.stream(limits.MIB, decode_content=False)
                for chunk in _bounded(chunks, limits.ARCHIVE_BYTES, url):
                    file.write(chunk)
                    for hasher in hashers.values():
                        hasher.update(chunk)
                file.flush()
                for name, hasher in hashers.items():
                    if (found := hasher.hexdigest()) != hashes[name]:
                        raise _BadBody(f"wrong hash: {name} {found}, expected {hashes[name]}")

            self._get(url, {"Accept-Encoding": "identity"}, save)
            yield path

    def names_in_large_zip(self, url: str, large: int) -> list[str] | None:
        """From its last bytes alone. None if it is not that large, or the server sends no parts."""

        def read(response: requests.Response) -> bytes | None:
            whole = response.headers.get("Content-Range", "").rpartition("/")[2]
            if response.status_code != 206 or not whole.isdecimal() or int(whole) <= large:
                return None
            return b"".join(_bounded(response.iter_content(limits.MIB), _ZIP_TAIL, url))

        tail = self._get(url, {"Range": f"bytes=-{_ZIP_TAIL}", "Accept-Encoding": "identity"}, read)
        try:
            return zipfile.ZipFile(io.BytesIO(tail)).namelist() if tail else None
        except (zipfile.BadZipFile, ValueError):
            raise CouldNotCheck(f"Cannot list the files of {redact(url)}") from None

    def _get(self, url: str, headers: dict[str, str], use: Callable[[requests.Response], T]) -> T:
        url = self.without_login(url)
        try:
            with contextlib.suppress(_BadBody):
                return self._attempt(url, headers, use)
            return self._attempt(url, headers, use)
        except (_BadBody, _LongWait) as failure:
            raise CouldNotCheck(redact(f"Cannot get {url}: {failure}")) from None

    def _attempt(
        self, url: str, headers: dict[str, str], use: Callable[[requests.Response], T]
    ) -> T:
        settings = self._settings
        try:
            with self._session.get(
                url,
                headers=headers,
                stream=True,
                auth=self._logins.get(urlsplit(url)[:2]),
                verify=self._verification(url),
                cert=settings.client_cert,
                proxies={"all": settings.proxy} if settings.proxy else None,
                timeout=(min(settings.timeout, _CONNECT_SECONDS), settings.timeout),
            ) as response:
                _check_status(response, url)
                try:
                    return use(response)
                except (requests.RequestException, urllib3.exceptions.HTTPError):
                    raise _BadBody("the download was cut short") from None
        except requests.exceptions.SSLError as error:
            advice = "set PIP_CERT to a file of the certificates to trust"
            raise CouldNotCheck(redact(f"Cannot get {url}: {_root(error)}; {advice}")) from None
        except (requests.ConnectionError, requests.Timeout) as error:
            why = f"the server cannot be reached ({_root(error)})"
            raise CouldNotCheck(redact(f"Cannot get {url}: {why}")) from None
        except requests.RequestException as error:
            raise CouldNotCheck(redact(f"Cannot get {url}: {error}")) from None

    def _verification(self, url: str) -> bool | str:
        parts = urlsplit(url)
        if parts.scheme != "https":
            return True
        if {parts.hostname, parts.netloc} & set(self._settings.trusted_hosts):
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
            return False
        variables = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
        bundle = self._settings.cert or next(filter(None, map(os.environ.get, variables)), None)
        for file in filter(None, (bundle, self._settings.client_cert)):
            if not Path(file).exists():
                raise CouldNotCheck(f"The certificate file {file} does not exist")
        return bundle or True


def _check_status(response: requests.Response, url: str) -> None:
    status = response.status_code
    if status in (401, 403):
        advice = "give a valid user and password in the index's URL, or in ~/.netrc"
        anonymous = status == 403 and "Authorization" not in response.request.headers
        refusal = Forbidden if anonymous else CouldNotCheck
        raise refusal(f"{redact(url)} needs a login (HTTP {status}): {advice}")
    if status != 200 and not (status == 206 and "Range" in response.request.headers):
        kind = NotFound if status in (404, 410) else CouldNotCheck
        raise kind(f"Cannot get {redact(url)}: HTTP {status}")


def _declared_size(response: requests.Response) -> int:
    text = response.headers.get("Content-Length", "")
    return int(text) if text.isdecimal() else 0


def _bounded(chunks: Iterator[bytes], most: int, url: str) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > most:
            raise _too_large(url, most)
        yield chunk


def _too_large(url: str, most: int) -> CouldNotCheck:
    return limits.refuse(redact(url), f"it is larger than {limits.mebibytes(most)}")


def _root(error: BaseException) -> str:
    """The innermost cause: the outer ones repeat the URL and name objects by address."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error)
