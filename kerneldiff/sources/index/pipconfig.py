"""Where pip would look for packages, from its files and variables."""

import configparser
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from kerneldiff.errors import InputError
from kerneldiff.options import Options
from kerneldiff.support import read_text

_SECTIONS = ("global", "install")  # The later one wins, as in `pip install`.
_ALIASES = {"default-timeout": "timeout", "pypi-url": "index-url"}
_TRUE = ("1", "true", "yes", "on", "y", "t")


@dataclass(frozen=True)
class IndexSettings:
    index_url: str
    extra_index_urls: tuple[str, ...]
    find_links: tuple[str, ...]
    no_index: bool
    cert: str | None
    client_cert: str | None
    trusted_hosts: tuple[str, ...]
    timeout: float
    proxy: str | None = None


def index_settings(options: Options) -> IndexSettings:
    """`options.index_url` replaces pip's; `options.find_links` come before pip's."""
    values = _configured()

    def many(key: str) -> tuple[str, ...]:
        return tuple(os.path.expanduser(word) for word in values.get(key, "").split())  # noqa: PTH111

    def file(key: str) -> str | None:
        return str(Path(values[key]).expanduser()) if key in values else None

    try:
        timeout = float(values.get("timeout", 15))
    except ValueError:
        timeout = 0
    if not 0 < timeout < float("inf"):
        raise InputError(f"pip's timeout is {values['timeout']!r}; it must be a number of seconds")
    return IndexSettings(
        index_url=options.index_url or values.get("index-url") or _default_index(),
        extra_index_urls=many("extra-index-url"),
        find_links=tuple(dict.fromkeys((*options.find_links, *many("find-links")))),
        no_index=values.get("no-index", "").lower() in _TRUE and not options.index_url,
        cert=file("cert"),
        client_cert=file("client-cert"),
        trusted_hosts=many("trusted-host"),
        timeout=timeout,
        proxy=values.get("proxy"),
    )


def _default_index() -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return PYPI_SIMPLE_ENDPOINT


def _configured() -> dict[str, str]:
    parsers = [_parse(path) for path in _files() if path.is_file()]
    items = [item for s in _SECTIONS for p in parsers if p.has_section(s) for item in p.items(s)]
    items += [(k.removeprefix("PIP_"), v) for k, v in os.environ.items() if k.startswith("PIP_")]
    values = {}
    for name, value in items:
        key = name.lower().replace("_", "-").removeprefix("--")
        if value.strip():
            values[_ALIASES.get(key, key)] = value.strip()
    return values


def _parse(path: Path) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(read_text(path))
    except configparser.Error as error:
        # The error's own text quotes the line, which may hold a password.
        raise InputError(f"pip's configuration in {path} is not a valid INI file") from error
    return parser


def _files() -> list[Path]:
    """In rising order of precedence."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    home = Path.home()
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    machine = [*(Path(folder, "pip") for folder in shared), Path("/etc")]
    user = [home / ".pip", Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "pip")]
    if sys.platform == "darwin":
        machine.append(Path("/Library/Application Support/pip"))
        user.append(home / "Library/Application Support/pip")
    if chosen and Path(chosen).exists():
        user = []
    files = [folder / "pip.conf" for folder in (*machine, *user, Path(sys.prefix))]
    return [*files, Path(chosen)] if chosen else files
