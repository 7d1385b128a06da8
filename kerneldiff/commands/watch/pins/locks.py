"""Lock files: `pylock.toml`, and those of uv, Poetry, PDM and Pipenv."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from kerneldiff.commands.watch.pins.dependency import (
    Dependency,
    as_list,
    as_table,
    declared,
    git_source,
    line_of,
)
from kerneldiff.commands.watch.table import parse_toml
from kerneldiff.errors import InputError
from kerneldiff.sources import dig, parse_requirement

PACKAGE_TABLE = re.compile(r"(?m)^\s*\[\[\s*packages?\s*\]\]")


def from_lock(text: str, path: Path) -> Iterator[Dependency]:
    document = parse_toml(text, str(path))
    packages = as_list(document.get("package") or document.get("packages"))
    starts = [n for n, line in enumerate(text.split("\n"), 1) if PACKAGE_TABLE.match(line)]
    for package, start in zip(packages, starts + [1] * len(packages), strict=False):
        entry = as_table(package)
        line = line_of(r"^\s*version\b", text, start) if "version" in entry else start
        yield from _locked(entry.get("name"), entry, path, line)


def from_pipenv_lock(text: str, path: Path) -> Iterator[Dependency]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    for category, packages in as_table(document).items():
        if category != "_meta":
            for name, entry in as_table(packages).items():
                line = line_of(rf'"{re.escape(name)}"\s*:', text)
                yield from _locked(name, as_table(entry), path, line)


def _locked(name: Any, entry: dict[str, Any], path: Path, line: int) -> Iterator[Dependency]:
    origin = as_table(entry.get("source"))
    if {"editable", "virtual", "directory"} & origin.keys() or "directory" in entry:
        return  # The project's own code.
    if origin.get("type") == "directory" or (entry.get("editable") and "path" in entry):
        return
    version = str(entry.get("version", "")).removeprefix("==")
    text = f"{name}=={version}" if version else str(name)
    markers = as_list(
        entry.get("resolution-markers") or entry.get("markers") or entry.get("marker")
    )
    marker = " or ".join(f"({m})" for m in markers if isinstance(m, str))
    text = f"{text}; {marker}" if parse_requirement(f"{text}; {marker}") else text
    if parse_requirement(text):  # Poetry locks versions that are not PEP 440's.
        yield from declared(text, path, line, direct=False, source=source_of(entry))


def source_of(entry: dict[str, Any]) -> str | None:
    """Where a table of a lock or project file takes its package from, if not from an index."""
    origin = as_table(entry.get("source"))
    if vcs := as_table(entry.get("vcs")):  # pylock.toml
        return git_source(vcs.get("url"), vcs.get("commit-id"), vcs.get("subdirectory"))
    if "git" in origin:  # uv
        address, _, commit = str(origin["git"]).partition("#")
        url, _, query = address.partition("?")
        return git_source(url, commit, parse_qs(query).get("subdirectory", [""])[0])
    if origin.get("type") == "git":  # Poetry
        commit = origin.get("resolved_reference", "")
        return git_source(origin.get("url"), commit, origin.get("subdirectory"))
    if "git" in entry:
        revisions = (entry.get(key) for key in ("revision", "rev", "tag", "ref", "branch"))
        return git_source(
            entry["git"], next(filter(None, revisions), ""), entry.get("subdirectory")
        )
    if origin.get("type") == "legacy":  # Poetry's word for another index.
        return None
    places = (
        dig(table, key)
        for table in (entry.get("archive"), origin, entry)
        for key in ("url", "path", "file")
    )
    return next((place for place in places if isinstance(place, str)), None)
