"""List a project's files on the indexes and find-links that pip would use."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import Version

from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.options import Options
from kerneldiff.sources.index.distributions import (
    Distribution,
    local_path,
    merged,
    usable_hashes,
    version_in,
)
from kerneldiff.sources.index.pipconfig import IndexSettings, index_settings
from kerneldiff.sources.index.refusals import Forbidden, NotFound
from kerneldiff.support import cache_key, read_record, redact, split_login, write_record

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage

    from kerneldiff.sources.index.http import Client, Page

AREA = "pages-v1"


class Index:
    """Each place is asked once for each project."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._listed: dict[str, tuple[list[Distribution], list[CouldNotCheck]]] = {}

    @cached_property
    def settings(self) -> IndexSettings:
        return index_settings(self.options)

    @cached_property
    def client(self) -> "Client":
        from kerneldiff.sources.index.http import Client

        return Client(self.settings, self.options)

    def files(self, name: str) -> list[Distribution]:
        """Every file, oldest version first; none if no place knows the project."""
        files, failures = self._list(name)
        # Part of the list would pass for "no newer release", unless the user chose that part.
        if failures and not self._at_hand(name):
            raise failures[0]
        for failure in failures:
            self.options.progress(f"{failure}; going on with --find-links")
        return files

    def files_of(self, name: str, version: Version) -> list[Distribution]:
        """One version's files. The network is not used if `options.find_links` has any."""
        if at_hand := [file for file in self._at_hand(name) if file.version == version]:
            return at_hand
        files, failures = self._list(name)
        files = [file for file in files if file.version == version]
        if failures and not files:
            raise failures[0]
        return files

    def places(self) -> str:
        """For messages."""
        return redact(", ".join((*self._indexes(), *self.settings.find_links))) or "no index"

    def _indexes(self) -> tuple[str, ...]:
        settings = self.settings
        return () if settings.no_index else (settings.index_url, *settings.extra_index_urls)

    def _at_hand(self, name: str) -> list[Distribution]:
        paths = [path for path in map(local_path, self.options.find_links) if path]
        for path in paths:
            if not path.exists():
                raise InputError(f"--find-links {path} does not exist")
        return merged(file for path in paths for file in _read_local(path, name))

    def _list(self, name: str) -> tuple[list[Distribution], list[CouldNotCheck]]:
        try:
            name = canonicalize_name(name, validate=True)
        except InvalidName:
            raise InputError(f"{redact(name)!r} is not a package name") from None
        if name not in self._listed:
            files, failures = self._at_hand(name), []
            pages = [f"{url.rstrip('/')}/{name}/" for url in self._indexes()]
            on_an_index = False
            for place in (*pages, *self.settings.find_links):
                try:
                    path = local_path(place)
                    found = _read_local(path, name) if path else self._read_remote(place, name)
                except CouldNotCheck as failure:
                    failures.append(failure)
                    continue
                files += found
                on_an_index |= bool(found) and place in pages
            if on_an_index:  # Then an index that forbids the page is taken to lack the project.
                failures = [failure for failure in failures if not isinstance(failure, Forbidden)]
            self._listed[name] = merged(files), failures
        return self._listed[name]

    def _read_remote(self, url: str, name: str) -> list[Distribution]:
        try:
            url, _ = split_login(url)
        except ValueError:
            raise InputError(f"{redact(url)} is not a valid URL") from None
        saved = self.options.cache / AREA / cache_key(url, name)
        if self.options.offline:
            if (record := read_record(saved)) is None:
                raise CouldNotCheck(f"{name} is not in the cache, and --offline forbids asking")
            if isinstance(record, dict):
                raise Forbidden(record["forbidden"])
            return [_from_record(item) for item in record]

        from pypi_simple import ACCEPT_JSON_PREFERRED

        self.options.progress(f"Listing the releases of {name}")
        try:
            packages = _parse(self.client.page(url, ACCEPT_JSON_PREFERRED), name)
        except NotFound:
            packages = []
        except Forbidden as refusal:
            if not saved.exists():  # So that --offline passes over this index too.
                write_record(saved, {"forbidden": str(refusal)})
            raise
        # A server may not point at this machine's files.
        packages = [p for p in packages if p.url.startswith(("http://", "https://"))]
        for package in packages:
            package.url = self.client.without_login(package.url)
        files = _distributions(packages, name)
        write_record(saved, [_to_record(file) for file in files])
        return files


def _read_local(path: Path, name: str) -> list[Distribution]:
    path = path.absolute()
    try:
        if (path / "index.html").is_file():
            return _read_local(path / "index.html", name) + _in_folder(path.iterdir(), name)
        if path.is_dir():
            return _in_folder(path.iterdir(), name)
        if path.suffix in (".html", ".htm") and path.is_file():
            from kerneldiff.sources.index.http import Page

            page = Page(path.as_uri(), "text/html", path.read_bytes())
            return _distributions(_parse(page, name), name)
        return _in_folder([path], name)
    except OSError as error:
        raise CouldNotCheck(f"Cannot read {path}: {error.strerror}") from error


def _in_folder(paths: Iterable[Path], name: str) -> list[Distribution]:
    return [
        Distribution(
            filename=path.name, version=version, url=path.as_uri(), size=path.stat().st_size
        )
        for path in paths
        if (version := version_in(path.name, name)) and path.is_file()
    ]


def _parse(page: "Page", name: str) -> list["DistributionPackage"]:
    from pypi_simple import ProjectPage, UnsupportedRepoVersionError

    try:
        if "json" in page.content_type:
            return ProjectPage.from_json_data(json.loads(page.body), page.url).packages
        packages = ProjectPage.from_html(name, page.body, page.url).packages
    except (ValueError, RecursionError, UnsupportedRepoVersionError):
        raise CouldNotCheck(f"{redact(page.url)} is not a package index's page") from None
    for package in packages:  # A link's text may be anything on a find-links page.
        if not version_in(package.filename, name):
            package.filename = file_name(package.url)
    return packages


def file_name(url: str) -> str:
    from urllib.parse import unquote, urlsplit

    return unquote(urlsplit(url).path.rpartition("/")[2])


def _distributions(packages: Iterable["DistributionPackage"], name: str) -> list[Distribution]:
    return [
        Distribution(
            filename=package.filename,
            version=version,
            url=package.url,
            hashes=usable_hashes(package.digests),
            size=package.size,
            upload_time=_in_utc(package.upload_time),
            yanked=package.is_yanked,
            requires_python=package.requires_python,
        )
        for package in packages
        if (version := version_in(package.filename, name))
    ]


def _in_utc(time: datetime | None) -> datetime | None:
    return time and time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)


def _to_record(file: Distribution) -> dict[str, Any]:
    time = file.upload_time and file.upload_time.isoformat()
    return asdict(file) | {"version": str(file.version), "upload_time": time}


def _from_record(item: dict[str, Any]) -> Distribution:
    time = item["upload_time"] and datetime.fromisoformat(item["upload_time"])
    item = item | {"version": Version(item["version"]), "upload_time": time}
    return Distribution(**item)
