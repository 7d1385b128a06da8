"""A release's compiled code: its source, and the binaries that a wheel or a build gives it."""

import re
from dataclasses import replace

from kerneldiff.options import Options
from kerneldiff.sources.release.model import Release

_COMPILED = re.compile(r"\.(cu|hip|c|cc|cpp|cxx|pyx|rs)$")
_INCLUDED = re.compile(r"\.(cuh|h|hh|hpp|hxx|inl|inc|pxd)$")
_RECIPE = re.compile(
    r"(^|/)(setup\.(py|cfg)|pyproject\.toml|CMakeLists\.txt|meson\.build)$|\.cmake$"
)
_EXTENSION = re.compile(rb"ext[-_]modules|scikit[-_]build|mesonpy|maturin")
_MOST_NAMED = 3


def has_compiled_source(release: Release) -> bool:
    return any(map(_COMPILED.search, release.files))


def is_buildable(release: Release) -> bool:
    """Whether its build compiles something. Other packages compile at run time, or never."""
    recipes = (release.read(p) for p in ("setup.py", "pyproject.toml") if p in release.files)
    return has_compiled_source(release) and any(map(_EXTENSION.search, recipes))


def build_inputs(release: Release) -> list[tuple[str, str]]:
    """The paths and digests that a build depends on. An edit to other Python needs no new one."""
    recipes = {path: digest for path, digest in release.files.items() if _RECIPE.search(path)}
    return sorted((_sources(release) | recipes).items())


def with_wheel(release: Release, wheel: Release, filename: str) -> Release:
    """The sdist's sources and tests, with all that installing the wheel would give."""
    installed = {
        release.path_for(path): digest
        for path, digest in wheel.files.items()
        if not path.partition("/")[0].endswith((".dist-info", ".data"))
    }
    differing = [
        path
        for path, digest in installed.items()
        if path.endswith(".py") and release.files.get(path, digest) != digest
    ]
    notes = [f"The compiled code of {release.name} comes from its wheel."]
    if differing:
        more = len(differing) - _MOST_NAMED
        names = ", ".join(differing[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
        notes.append(f"{filename} differs from the sdist in {names}; the wheel's are used.")
    return replace(release.including(installed, wheel.load), notes=(*release.notes, *notes))


def without_stale_binaries(old: Release, new: Release) -> tuple[Release, Release]:
    """A binary that stayed as it was, while its source was edited, would hide that edit."""
    published = new.installable == f"{new.name}=={new.version}"
    if published or not new.binaries or old.binaries != new.binaries:
        return old, new
    if _sources(old) == _sources(new):
        return old, new
    note = "The binaries are left out: they are the same on both sides, though their source is not."

    def bare(release: Release) -> Release:
        files = {p: digest for p, digest in release.files.items() if p not in release.binaries}
        return replace(release, files=files, notes=(*release.notes, note))

    return bare(old), bare(new)


def release_notes(release: Release, options: Options) -> tuple[str, ...]:
    if options.static or options.build or release.binaries or not is_buildable(release):
        return release.notes
    needs_gpu = options.device == "cpu" and any(path.endswith(".cu") for path in release.files)
    flags = "--build with --device gpu" if needs_gpu else "--build"
    advice = f"The compiled code of {release.name} did not run: there is no binary of it here."
    return (*release.notes, f"{advice} {flags} compiles it in the sandbox, and runs it.")


def _sources(release: Release) -> dict[str, str]:
    return {p: d for p, d in release.files.items() if _COMPILED.search(p) or _INCLUDED.search(p)}
