"""`kerneldiff.toml`, or `[tool.kerneldiff]` in pyproject.toml."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from kerneldiff.commands.watch.table import ConfigTable, parse_toml
from kerneldiff.errors import InputError
from kerneldiff.judging import LENGTH, parse_fail_on
from kerneldiff.options import Device, Numerics, Options
from kerneldiff.sources import dig
from kerneldiff.support import read_text

VERSION = 1
FILE = "kerneldiff.toml"
STATE_FILE = ".kerneldiff-state.json"

_SHARED_KEYS = ("fail-on", "budget", "timeout", "static", "pre", "device", "numerics", "rules")
_TOP_KEYS = ("version", "packages", "pins", "state", *_SHARED_KEYS)
_PACKAGE_KEYS = ("only", "path", "probes", "pin", "ignore", "accepted", *_SHARED_KEYS)


@dataclass(frozen=True, kw_only=True)
class Package:
    name: str
    options: Options
    only: tuple[str, ...]
    fail_on: tuple[str, ...]
    pin: Version | None
    ignored: frozenset[Version]
    accepted: Mapping[str, str]  # Fingerprint to reason.


@dataclass(frozen=True, kw_only=True)
class Config:
    path: Path
    packages: tuple[Package, ...]
    pins: tuple[Path, ...] | None  # None: the usual files beside the configuration.
    state: Path
    fail_on: tuple[str, ...]


def find_config(folder: Path) -> Path | None:
    if (folder / FILE).is_file():
        return folder / FILE
    project = folder / "pyproject.toml"
    if project.is_file() and _own_table(project) is not None:
        return project
    return None


def load_config(path: Path | None, options: Options) -> Config:
    """What `options` sets, from the command line, wins over the file."""
    path = path or find_config(Path())
    document = _own_table(path) if path else None
    if path is None or document is None:
        where = path or f"{FILE} or pyproject.toml"
        raise InputError(f"No configuration in {where}; `kerneldiff watch --init` writes one")
    name = "tool.kerneldiff" if path.name == "pyproject.toml" else ""
    # Before the keys, which a later version may well have more of.
    if isinstance(document, dict) and str(document.get("version", VERSION)) != str(VERSION):
        found = document["version"]
        raise InputError(f"{path}: version is {found!r}; this kerneldiff reads version {VERSION}")
    top = ConfigTable(document, str(path), name, _TOP_KEYS)
    packages = tuple(_packages(top, path.parent, options))
    if not packages:
        raise top.error("packages", "names no package to watch")
    return Config(
        path=path,
        packages=packages,
        pins=_paths(top, "pins", path.parent),
        state=path.parent / (top.text("state") or STATE_FILE),
        fail_on=_fail_on(top),
    )


def _own_table(path: Path) -> Any:
    document = parse_toml(read_text(path), str(path))
    nested = dig(document, "tool", "kerneldiff")
    return document if nested is None and path.name != "pyproject.toml" else nested


def _packages(top: ConfigTable, folder: Path, options: Options) -> Iterator[Package]:
    listed = top.raw("packages")
    if not isinstance(listed, dict):
        listed = {name: {} for name in top.texts("packages") or ()}
    shared = _settings(top, folder)
    defaults = Options()
    seen = set()
    for written, value in listed.items():
        try:
            name = canonicalize_name(written, validate=True)
        except InvalidName:
            raise top.error("packages", f"holds {written!r}, which is not a package name") from None
        if name in seen:
            raise top.error("packages", f"names {name} twice")
        seen.add(name)
        table = ConfigTable(value, top.file, top.at(f"packages.{written}"), _PACKAGE_KEYS)
        settings = {
            key: setting
            for key, setting in (shared | _settings(table, folder)).items()
            if getattr(options, key) == getattr(defaults, key)
        }
        yield Package(
            name=name,
            options=replace(options, **settings),
            only=options.only or table.texts("only") or (),
            fail_on=_fail_on(table) or _fail_on(top),
            pin=_version(table, "pin", text) if (text := table.text("pin")) else None,
            ignored=frozenset(_version(table, "ignore", t) for t in table.texts("ignore") or ()),
            accepted=dict(_accepted(table)),
        )


def _settings(table: ConfigTable, folder: Path) -> dict[str, Any]:
    settings = {
        "budget": table.seconds("budget"),
        "timeout": table.seconds("timeout"),
        "static": table.flag("static"),
        "pre": table.flag("pre"),
        "device": table.choice("device", get_args(Device)),
        "numerics": table.choice("numerics", get_args(Numerics)),
        "path": table.text("path"),
        "rules": _paths(table, "rules", folder),
        "probes": _paths(table, "probes", folder),
    }
    return {key: value for key, value in settings.items() if value is not None}


def _paths(table: ConfigTable, key: str, folder: Path) -> tuple[Path, ...] | None:
    if (texts := table.texts(key)) is None:
        return None
    paths = tuple(folder / text.replace("\\", "/") for text in texts)
    for path in paths:
        try:
            path.stat()
        except OSError as error:
            raise table.error(key, f"names {path}: {error.strerror}") from None
    return paths


def _fail_on(table: ConfigTable) -> tuple[str, ...]:
    names = table.texts("fail-on")
    try:
        return parse_fail_on(("never",) if names == () else names or ())
    except InputError as error:
        raise table.error("fail-on", f"is wrong: {error}") from None


def _version(table: ConfigTable, key: str, text: str) -> Version:
    try:
        return Version(text.removeprefix("=="))
    except InvalidVersion:
        raise table.error(key, f"must be one version, not {text!r}") from None


def _accepted(table: ConfigTable) -> Iterator[tuple[str, str]]:
    listed = table.raw("accepted") or []
    for value in listed if isinstance(listed, list) else [listed]:
        entry = ConfigTable(value, table.file, table.at("accepted"), ("fingerprint", "reason"))
        for found in entry.texts("fingerprint") or ("",):
            if not re.fullmatch(f"[0-9a-fA-F]{{{LENGTH}}}", found):
                problem = f"must be the {LENGTH} characters that watch prints, not {found!r}"
                raise entry.error("fingerprint", problem)
            if (reason := entry.text("reason")) is None:
                raise entry.error("reason", f"is missing for {found}")
            yield found.lower(), reason
