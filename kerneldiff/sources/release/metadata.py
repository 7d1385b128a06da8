"""What a release declares about itself, read without running any of it."""

import ast
import configparser
import re
import threading
import tomllib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from email.parser import HeaderParser
from typing import Any

from packaging.markers import Marker

from kerneldiff.sources.release.model import Release
from kerneldiff.sources.release.poetry import poetry_requirements
from kerneldiff.sources.release.requirements import parse_requirement, requirements_in
from kerneldiff.support import decode

_CORE = re.compile(r"PKG-INFO|[^/]+\.dist-info/METADATA")
_EGG_REQUIRES = re.compile(r"([^/]+/)?[^/]+\.egg-info/requires\.txt")
# Build files are written by hand: any value may be missing, or of the wrong type.
_MALFORMED = (ValueError, TypeError, AttributeError, SyntaxError, RecursionError, MemoryError)
_PARSING = threading.Lock()  # Two releases are read at once, and 3.11's `ast.parse` is not safe.


@dataclass(frozen=True)
class Metadata:
    name: str | None = None
    version: str | None = None
    requires: tuple[str, ...] | None = None  # None: it does not say.
    requires_python: str | None = None
    package_folders: tuple[str, ...] = ()  # Where the build looks for packages.


@dataclass(frozen=True)
class BuildSystem:
    requires: tuple[str, ...]
    backend: str  # As PEP 517 names it; empty where `setup.py` builds.


def build_system(release: Release) -> BuildSystem:
    try:
        table = tomllib.loads(release.text("pyproject.toml"))["build-system"]
        requires, backend = tuple(_marked(table["requires"])), str(table.get("build-backend", ""))
    except (*_MALFORMED, KeyError):
        requires, backend = (), ""
    return BuildSystem(requires, "" if "setup.py" in release.files else backend)


def declared_urls(release: Release) -> Iterator[str]:
    """Of its built metadata: the home page, the source, the tracker and so on."""
    for path in filter(_CORE.fullmatch, release.files):
        message = HeaderParser().parsestr(release.text(path).partition("\n\n")[0])
        for value in (*message.get_all("Project-URL", ()), *message.get_all("Home-page", ())):
            yield str(value).rpartition(",")[2].strip()


def read_metadata(files: Mapping[str, str], load: Callable[[str], bytes]) -> Metadata:
    """Each field from the first file that gives it; built metadata comes before build files."""
    shallow = [path for path in files if path.count("/") < 3]
    readers: list[tuple[str, Callable[[str], Metadata]]] = [
        *((path, _from_core) for path in shallow if _CORE.fullmatch(path)),
        *((path, _from_egg) for path in shallow if _EGG_REQUIRES.fullmatch(path)),
        ("pyproject.toml", _from_pyproject),
        ("setup.cfg", _from_setup_cfg),
        ("setup.py", _from_setup_py),
        ("requirements.txt", lambda text: Metadata(requires=tuple(requirements_in(text)))),
    ]
    found = []
    for path, reader in readers:
        if path in files:
            try:
                found.append(reader(decode(load(files[path]))))
            except (*_MALFORMED, configparser.Error):
                continue

    def first(values: Iterable[object]) -> str | None:
        return next((value.strip() for value in values if value and isinstance(value, str)), None)

    folders = [f for item in found for f in item.package_folders if isinstance(f, str)]
    return Metadata(
        name=first(item.name for item in found),
        version=first(item.version for item in found),
        requires=next((item.requires for item in found if item.requires is not None), None),
        requires_python=first(item.requires_python for item in found),
        package_folders=tuple(folders),
    )


def _from_core(text: str) -> Metadata:
    message = HeaderParser().parsestr(text.partition("\n\n")[0])
    requires = tuple(_marked(message.get_all("Requires-Dist") or []))
    return Metadata(
        message["Name"], message["Version"], requires or None, message["Requires-Python"]
    )


def _from_egg(text: str) -> Metadata:
    parts = ["", *re.split(r"(?m)^\[(.*)\]\s*$", text)]
    requires: list[str] = []
    for section, body in zip(parts[::2], parts[1::2], strict=True):
        requires += _marked(body, section)
    return Metadata(requires=tuple(requires))


def _from_pyproject(text: str) -> Metadata:
    document = tomllib.loads(text)
    project, poetry = dig(document, "project") or {}, dig(document, "tool", "poetry") or {}
    requires = None
    if project and "dependencies" not in project.get("dynamic", ()):
        requires = _requires(project.get("dependencies", ()), project.get("optional-dependencies"))
    elif "dependencies" in poetry:
        requires = _requires(poetry_requirements(poetry["dependencies"]), None)
    tool = dig(document, "tool")
    hatch = dig(tool, "hatch", "build", "targets", "wheel", "packages") or ()
    folders = (
        dig(tool, "setuptools", "package-dir", ""),
        *(dig(tool, "setuptools", "packages", "find", "where") or ()),
        *(package.rpartition("/")[0] for package in hatch),
        *(package.get("from") for package in poetry.get("packages", ())),
        dig(tool, "maturin", "python-source"),
        dig(tool, "uv", "build-backend", "module-root"),
    )
    declared = poetry | project
    return Metadata(
        declared.get("name"),
        declared.get("version"),
        requires,
        declared.get("requires-python"),
        folders,
    )


def _from_setup_cfg(text: str) -> Metadata:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    sections = {name: dict(parser[name]) for name in parser.sections()}
    options, version = sections.get("options", {}), dig(sections, "metadata", "version")
    listed = options.get("install_requires", "file:")
    extras = sections.get("options.extras_require")
    folders = re.findall(r"(?m)^\s*=\s*(\S+)", options.get("package_dir", ""))
    return Metadata(
        dig(sections, "metadata", "name"),
        None if version and ":" in version else version,
        None if listed.startswith("file:") else _requires(listed, extras),
        options.get("python_requires"),
        tuple(folders),
    )


def _from_setup_py(text: str) -> Metadata:
    with _PARSING, warnings.catch_warnings(action="ignore"):
        module = ast.parse(text)
    constants = {
        target.id: statement.value
        for statement in module.body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name)
    }

    def literal(node: ast.expr) -> Any:
        """The part that is written out; None for what only running it would tell."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name in constants:
                return literal(constants[name])
            case ast.List(items) | ast.Tuple(items):
                return [value for value in map(literal, items) if value is not None] or None
            case ast.Dict(keys, values):
                return {literal(k): literal(v) for k, v in zip(keys, values, strict=True) if k}
            case ast.BinOp(left, ast.Add(), right):
                lists = [side for side in map(literal, (left, right)) if isinstance(side, list)]
                return [item for side in lists for item in side] or None
        return None

    given = {
        keyword.arg: literal(keyword.value)
        for node in ast.walk(module)
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "setup"
        for keyword in node.keywords
    }
    listed = given.get("install_requires")
    return Metadata(
        given.get("name"),
        given.get("version"),
        _requires(listed, given.get("extras_require")) if listed else None,
        given.get("python_requires"),
        (dig(given, "package_dir", ""),),
    )


def _requires(lines: Iterable[str], extras: Mapping[str, Any] | None) -> tuple[str, ...]:
    optional = (r for name, group in (extras or {}).items() for r in _marked(group or (), name))
    return (*_marked(lines), *optional)


def _marked(lines: Iterable[str], section: str = "") -> Iterator[str]:
    """The valid requirements, under setuptools' `extra:marker`."""
    extra, _, condition = section.partition(":")
    for line in requirements_in(lines) if isinstance(lines, str) else lines:
        if requirement := parse_requirement(line):
            own = requirement.marker
            conditions = [f"({c})" for c in (own, condition) if c]
            conditions += [f'extra == "{extra}"'] if extra else []
            requirement.marker = Marker(" and ".join(conditions)) if section else own
            yield str(requirement)


def dig(value: Any, *keys: str) -> Any:
    """A value in nested tables, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
