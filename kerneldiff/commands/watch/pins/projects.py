"""Files that people write: `pyproject.toml`, `Pipfile` and conda's `environment.yml`."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from kerneldiff.commands.watch.pins.dependency import (
    Dependency,
    as_list,
    as_table,
    declared,
    line_of,
)
from kerneldiff.commands.watch.pins.locks import source_of
from kerneldiff.commands.watch.table import parse_toml
from kerneldiff.errors import InputError
from kerneldiff.sources import dig, parse_requirement, poetry_requirement

_CONDA = re.compile(r"(?:\S+::)?([\w.-]+)\s*(?:(?:==?|\s)\s*([\w.+!*]+)(?:[= ]\S+)?|([<>!~].*))?")
_CONDA_NAMES = {"pytorch": "torch", "pytorch-cpu": "torch", "pytorch-gpu": "torch"}


def from_pyproject(text: str, path: Path) -> Iterator[Dependency]:
    document = parse_toml(text, str(path))
    if document and not {"project", "tool", "dependency-groups", "build-system"} & document.keys():
        raise InputError(f"{path} is neither a pyproject.toml nor a lock file")
    uv = as_table(dig(document, "tool", "uv"))
    sources = {
        canonicalize_name(name): source_of(as_table(entry))
        for name, entries in as_table(uv.get("sources")).items()
        for entry in as_list(entries)[:1]
    }

    def listed(groups: Iterable[Any], direct: bool) -> Iterator[Dependency]:
        for item in (item for group in groups for item in as_list(group) if isinstance(item, str)):
            quoted = rf"""["']\s*{re.escape(item.partition(";")[0].strip())}\s*["';]"""
            wanted = parse_requirement(item)
            source = sources.get(canonicalize_name(wanted.name)) if wanted else None
            item = item.removeprefix("-e ")
            yield from declared(item, path, line_of(quoted, text), direct=direct, source=source)

    yield from listed([uv.get("override-dependencies")], direct=False)
    groups = [
        dig(document, "project", "dependencies"),
        *as_table(dig(document, "project", "optional-dependencies")).values(),
        *as_table(document.get("dependency-groups")).values(),
        *as_table(dig(document, "tool", "pdm", "dev-dependencies")).values(),
        uv.get("dev-dependencies"),
    ]
    yield from listed(groups, direct=True)
    yield from listed([uv.get("constraint-dependencies")], direct=False)
    poetry = dig(document, "tool", "poetry")
    for group in (poetry, *as_table(dig(poetry, "group")).values()):
        for key in ("dependencies", "dev-dependencies"):
            yield from _from_table(dig(group, key), text, path)


def project_name(text: str, path: Path) -> str:
    document = parse_toml(text, str(path))
    name = dig(document, "project", "name") or dig(document, "tool", "poetry", "name")
    return canonicalize_name(str(name or ""))


def from_pipfile(text: str, path: Path) -> Iterator[Dependency]:
    for category, table in parse_toml(text, str(path)).items():
        if category not in ("source", "requires", "scripts", "pipenv"):
            yield from _from_table(table, text, path)


def _from_table(table: Any, text: str, path: Path) -> Iterator[Dependency]:
    """Pipenv's tables are spelt like Poetry's."""
    for name, choices in as_table(table).items():
        line = line_of(rf"""^\s*["']?{re.escape(name)}["']?\s*=""", text)
        for choice in as_list(choices) if name.lower() != "python" else ():
            requirement, source = poetry_requirement(name, choice), source_of(as_table(choice))
            yield from declared(requirement, path, line, direct=True, source=source)


def from_conda(
    text: str, path: Path, from_pip: Callable[[str, int], Iterator[Dependency]]
) -> Iterator[Dependency]:
    import yaml

    def items(node: Any, key: str) -> list[Any]:
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        lists = (v for k, v in pairs if k.value == key and isinstance(v, yaml.SequenceNode))
        return [item for found in lists for item in found.value]

    try:
        nodes = items(yaml.compose(text, yaml.SafeLoader), "dependencies")
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not nodes:
        raise InputError(f"{path} is not a conda environment: it lists no dependencies")
    # pip runs after conda, so its versions win.
    for item in (item for node in nodes for item in items(node, "pip")):
        yield from from_pip(str(item.value), item.start_mark.line + 1)
    for node in nodes:
        if isinstance(node, yaml.ScalarNode) and (spec := _CONDA.fullmatch(node.value)):
            name = _CONDA_NAMES.get(spec[1], spec[1])
            version = re.sub(r"\.?\*$", ".*", spec[2] or "")
            spellings = (f"{name}=={version}" if version else name + (spec[3] or ""), name)
            if requirement := next(filter(parse_requirement, spellings), None):
                yield from declared(requirement, path, node.start_mark.line + 1, direct=True)
