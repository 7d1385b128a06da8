"""`kerneldiff.toml`, or `[tool.kerneldiff]` in pyproject.toml."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, get_args

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from kerneldiff.commands.watch.table import (
    ConfigTable,
    Duration,
    ExistingPath,
    Several,
    Text,
    existing_path,
    one_of,
    parse_toml,
    validated,
)
from kerneldiff.errors import InputError
from kerneldiff.judging import LENGTH, parse_fail_on
from kerneldiff.model import Regime
from kerneldiff.options import Device, Numerics, Options
from kerneldiff.sources import dig
from kerneldiff.support import read_text

VERSION = 1
FILE = "kerneldiff.toml"
STATE_FILE = ".kerneldiff-state.json"


@dataclass(frozen=True, kw_only=True)
class Package:
    name: str
    options: Options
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


def _fail_on(names: tuple[str, ...]) -> tuple[str, ...]:
    try:
        return parse_fail_on(names or "never")
    except InputError as error:
        raise ValueError(f"is wrong: {error}") from None


def _version(text: str) -> str:
    try:
        return str(Version(text.removeprefix("==")))
    except InvalidVersion:
        raise ValueError(f"must be one version, not {text!r}") from None


def _fingerprint(text: str) -> str:
    if not re.fullmatch(f"[0-9a-fA-F]{{{LENGTH}}}", text):
        raise ValueError(f"must be the {LENGTH} characters that watch prints, not {text!r}")
    return text.lower()


def _file(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"names {path}, which is not a file")
    return path


def _tests(text: str, info: ValidationInfo) -> str:
    return text if text == "none" or ":" in text else str(existing_path(text, info))


def _by_name(packages: Any) -> dict[str, Any]:
    """A list of names stands for empty tables."""
    listed = packages if isinstance(packages, dict | list) else [packages]
    tables = {}
    for written in listed:
        try:
            name = canonicalize_name(written, validate=True)
        except (InvalidName, TypeError):
            raise ValueError(f"holds {written!r}, which is not a package name") from None
        if name in tables:
            raise ValueError(f"names {name} twice")
        tables[str(name)] = listed[written] if isinstance(listed, dict) else {}
    return tables


_OneVersion = Annotated[Text, AfterValidator(_version)]


class _Acceptance(ConfigTable):
    fingerprint: Several[Annotated[Text, AfterValidator(_fingerprint)]]
    reason: Text


class _SharedKeys(ConfigTable):
    """Here and below, a key with the name of a field of `Options` sets that field."""

    fail_on: Annotated[Several[Text], AfterValidator(_fail_on)] = ()
    budget: Duration | None = None
    timeout: Duration | None = None
    static: bool = False
    pre: bool = False
    build: bool = False
    old_with: Several[Text] = ()
    new_with: Several[Text] = ()
    device: Annotated[Text, one_of(get_args(Device))] | None = None
    numerics: Annotated[Text, one_of(get_args(Numerics))] | None = None
    rules: Several[ExistingPath] = ()
    seed: Annotated[int, Field(ge=0, lt=1 << 31)] = 0
    regime: Annotated[Text, one_of(list(Regime))] | None = None
    min_coverage: Annotated[float, Field(ge=0, le=100)] | None = None

    def options(self) -> dict[str, Any]:
        names = self.model_fields_set & {field.name for field in fields(Options)}
        return {name: getattr(self, name) for name in names}


class _PackageKeys(_SharedKeys):
    only: Several[Text] = ()
    path: Text | None = None
    probes: Several[ExistingPath] = ()
    workload: Annotated[ExistingPath, AfterValidator(_file)] | None = None
    calls: Annotated[ExistingPath, AfterValidator(_file)] | None = None
    tests: Annotated[Text, AfterValidator(_tests)] | None = None
    pin: _OneVersion | None = None
    ignore: Several[_OneVersion] = ()
    accepted: Several[_Acceptance] = ()


class _TopKeys(_SharedKeys):
    version: int | str = VERSION
    packages: Annotated[Mapping[str, _PackageKeys], BeforeValidator(_by_name)] = {}
    pins: Several[Annotated[ExistingPath, AfterValidator(_file)]] | None = None
    state: Text = STATE_FILE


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
    # Before the keys, which a later version may well have more of.
    if isinstance(document, dict) and str(document.get("version", VERSION)) != str(VERSION):
        found = document["version"]
        raise InputError(f"{path}: version is {found!r}; this kerneldiff reads version {VERSION}")
    table = "tool.kerneldiff" if path.name == "pyproject.toml" else ""
    top = validated(_TopKeys, document, path, table)
    if not top.packages:
        raise InputError(f"{path}: packages names no package to watch")
    return Config(
        path=path,
        packages=tuple(_package(name, own, top, options) for name, own in top.packages.items()),
        pins=None if top.pins is None else tuple(map(Path, top.pins)),
        state=path.parent / top.state,
        fail_on=top.fail_on,
    )


def _own_table(path: Path) -> Any:
    document = parse_toml(read_text(path), str(path))
    nested = dig(document, "tool", "kerneldiff")
    return document if nested is None and path.name != "pyproject.toml" else nested


def _package(name: str, own: _PackageKeys, top: _TopKeys, flags: Options) -> Package:
    defaults = Options()
    settings = {
        key: value
        for key, value in (top.options() | own.options()).items()
        if getattr(flags, key) == getattr(defaults, key)
    }
    return Package(
        name=name,
        options=replace(flags, **settings),
        fail_on=own.fail_on or top.fail_on,
        pin=Version(own.pin) if own.pin else None,
        ignored=frozenset(map(Version, own.ignore)),
        accepted={found: entry.reason for entry in own.accepted for found in entry.fingerprint},
    )
