"""From requirements to exact versions, as of a date. Each question is put to uv once."""

import re
import tempfile
import tomllib
from dataclasses import astuple, dataclass, replace
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any

from kerneldiff.environments.environment import fingerprint
from kerneldiff.environments.needs import is_listed
from kerneldiff.environments.pythons import installed_pythons
from kerneldiff.environments.uv import UvFailed, uv_pip
from kerneldiff.options import Options
from kerneldiff.sources import Index, index_settings
from kerneldiff.support import mark_used, read_record, redact, write_record

_NAME = r"([a-z0-9][a-z0-9-]*)"
_YANKED = re.compile(rf"{_NAME}==([\w.+!]+) was yanked")
_UNDATED = re.compile(  # With an upload time, the hint would go on to give it.
    rf"`{_NAME}` was filtered by `exclude-newer`[^`]*requirement is v[^\s,]+\. Consider"
)
_NOT_FOUND = re.compile(rf"{_NAME}\S* was not found in the package registry")
_NO_WHEEL = re.compile(
    rf"{_NAME}(?:\[\S+\])?(?:[<>=~!]\S+)? (?:ha(?:s|ve) no (?:usable )?wheels"
    r"|was not found in the (?:package registry|provided package locations))"
)
_MOST_UNDATED = 3
_MOST_CONCESSIONS = 12


@dataclass(frozen=True)
class Request:
    requirements: frozenset[str]
    python: str
    cutoff: date | None  # Only files uploaded before this day count.
    excluded: frozenset[str] = frozenset()  # Neither these nor their own dependencies.
    undated: frozenset[str] = frozenset()  # Their files have no upload times.
    lowest: bool = False  # The oldest versions that will do, without their dependencies.


@dataclass(frozen=True)
class Resolution:
    request: Request  # With the concessions that it took.
    versions: dict[str, str]
    sizes: dict[str, int]
    notes: tuple[str, ...] = ()


class Unsatisfiable(UvFailed):
    """uv read all that it needed, and found no versions that fit."""

    @property
    def may_pass(self) -> bool:
        """Whether a later date could resolve: JAX, for one, had only sdists until late 2023."""
        return "exclude-newer" in self.output or "no usable wheels" in self.output


class Resolver:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._failures: dict[Path, str] = {}

    def resolve(self, request: Request, *, keep_failure: bool = False) -> Resolution:
        """A failure is remembered across runs only on request, as an index can gain files."""
        entry = self.entry(
            *(sorted(p) if isinstance(p, frozenset) else p for p in astuple(request))
        )
        record = read_record(entry)
        if record is None:
            try:
                record = self._compile(request, entry)
            except Unsatisfiable as error:
                self._failures[entry] = error.output
                if keep_failure:
                    self.keep_failures()
                raise
            write_record(entry, record)
        mark_used(entry)
        if "failure" in record:
            raise Unsatisfiable(record["failure"])
        return Resolution(request, record["versions"], record["sizes"])

    def resolve_leniently(self, request: Request) -> Resolution:
        """Goes without what has no wheel, and takes yanked or undated files that are asked for."""
        notes: list[str] = []
        while True:
            try:
                return replace(self.resolve(request), notes=tuple(filter(None, notes)))
            except Unsatisfiable as error:
                concession = _concede(request, error.output)
                if concession is None or len(notes) >= _MOST_CONCESSIONS:
                    raise
                request, note = concession
                notes.append(note)

    def keep_failures(self) -> None:
        """They led to an answer, so a repeat run can follow the same steps without uv."""
        failures, self._failures = self._failures, {}
        for entry, output in failures.items():
            write_record(entry, {"failure": output})

    def forget_failures(self) -> None:
        self._failures = {}

    def entry(self, *question: object) -> Path:
        """Where the answer is kept. It depends on the places that packages come from."""
        settings = index_settings(self._options)
        places = (settings.index_url, *settings.extra_index_urls, *settings.find_links)
        key = fingerprint([redact(place) for place in places], settings.no_index, question)
        return self._options.cache / "resolutions-v1" / key

    def _compile(self, request: Request, entry: Path) -> dict[str, Any]:
        if entry in self._failures:
            raise Unsatisfiable(self._failures[entry])
        as_of = f" as of {request.cutoff}" if request.cutoff else ""
        self._options.progress(f"Resolving dependencies{as_of}")
        arguments = ["compile", "-", "--format", "pylock.toml", "--no-header"]
        if request.cutoff:
            arguments += [
                "--exclude-newer",
                datetime.combine(request.cutoff, time(), UTC).isoformat(),
            ]
            arguments += [f"--exclude-newer-package={name}=false" for name in request.undated]
        if request.lowest:
            arguments += ["--no-deps", "--resolution", "lowest"]
        python = installed_pythons(self._options)[request.python]
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as excluded:
            print(*request.excluded, sep="\n", file=excluded, flush=True)
            arguments += ["--excludes", excluded.name]
            try:
                lock = uv_pip(arguments, request.requirements, python, self._options)
            except UvFailed as error:
                if _lacks_access(error.output):
                    raise
                for name in _NOT_FOUND.findall(error.output):
                    Index(self._options).files(name)  # Raises on a refused login, which uv hides.
                raise Unsatisfiable(error.output) from error
        packages = tomllib.loads(lock).get("packages", [])
        return {
            "versions": {package["name"]: package["version"] for package in packages},
            "sizes": {
                package["name"]: max(
                    (w.get("size", 0) for w in package.get("wheels", [])), default=0
                )
                for package in packages
            },
        }


def _lacks_access(output: str) -> bool:
    return "No solution found" not in output or "network was disabled" in output


def _concede(request: Request, output: str) -> tuple[Request, str] | None:
    """A request that may succeed where this one failed so, and what to tell the user."""
    output = output.partition("No solution found")[2]
    for name, version in _YANKED.findall(output):
        if (pin := f"{name}=={version}") not in request.requirements:
            return replace(request, requirements=request.requirements | {pin}), ""
    if request.cutoff and (undated := set(_UNDATED.findall(output)) - request.undated):
        note = "files without upload times were taken whatever their date"
        if len(request.undated) >= _MOST_UNDATED:
            return replace(request, cutoff=None, undated=frozenset()), note
        return replace(request, undated=request.undated | undated), note
    for name in _NO_WHEEL.findall(output):
        if name not in request.excluded and not is_listed(name, "essential"):
            note = f"{name} is left out: there is no wheel of it for Python {request.python} here"
            return replace(request, excluded=request.excluded | {name}), note
    return None
