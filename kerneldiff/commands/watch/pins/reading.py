"""Which files hold a project's pins, and which reader each one needs."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.utils import canonicalize_name

from kerneldiff.commands.watch.pins import locks, projects
from kerneldiff.commands.watch.pins.dependency import Dependency, declared
from kerneldiff.errors import InputError
from kerneldiff.sources import GitFailed, Repository, requirements_lines
from kerneldiff.support import decode, read_text

MAIN_FILES = ("uv.lock", "poetry.lock", "requirements.txt", "pyproject.toml")
_FURTHER_FILES = (
    *("pylock.toml", "pylock.*.toml", "pdm.lock", "Pipfile.lock", "Pipfile"),
    *("*requirements*.txt", "requirements*.lock", "constraints*.txt", "requirements/*.txt"),
    *("environment*.yml", "environment*.yaml"),
)
_SUBFOLDER = "requirements"

Read = Callable[[Path], str | None]  # A file's text, or None if there is no such file.


@dataclass(frozen=True)
class ProjectFiles:
    """A project's folder, today or at a git revision."""

    folder: Path
    names: Sequence[str]  # In the folder itself and in `requirements/`.
    read: Read

    @classmethod
    def on_disk(cls, folder: Path) -> "ProjectFiles":
        paths = (*folder.glob("*"), *folder.glob(f"{_SUBFOLDER}/*"))
        names = sorted(path.relative_to(folder).as_posix() for path in paths)
        return cls(folder, names, lambda path: read_text(path) if path.is_file() else None)

    @classmethod
    def at_revision(cls, folder: Path, revision: str) -> "ProjectFiles":
        repository = Repository(folder, folder.resolve().name)
        commit = repository.resolve(revision)

        def read(path: Path) -> str | None:
            try:
                name = f"{commit}:./{os.path.relpath(path, folder)}"
                return decode(os.fsencode(repository.git("cat-file", "blob", name)))
            except GitFailed:
                return None

        listed = repository.git("ls-tree", "-z", "--name-only", commit, "./", f"{_SUBFOLDER}/")
        return cls(folder, sorted(listed.split("\0")), read)

    def dependencies(
        self, named: Sequence[Path] | None = None, packages: Collection[str] = ()
    ) -> list[Dependency]:
        """From the named files, or else the usual ones."""
        if named:
            return read_dependencies(named, self.read)
        main = [name for name in MAIN_FILES if name in self.names]
        further = [
            name
            for pattern in _FURTHER_FILES
            for name in self.names
            if fnmatchcase(name, pattern) and name not in main
        ]
        found = read_dependencies([self.folder / name for name in main], self.read)
        for path in (self.folder / name for name in dict.fromkeys(further)):
            try:
                found += read_dependencies([path], self.read)
            except InputError:
                # Its name may fit by chance, so it matters only if it speaks of a watched package.
                words = re.findall(r"[\w.-]+", self.read(path) or "")
                if any(canonicalize_name(word) in packages for word in words):
                    raise
        return found


def read_dependencies(paths: Sequence[Path], read: Read) -> list[Dependency]:
    found: list[Dependency] = []
    for path in paths:
        if (text := read(path)) is not None:
            found += _from_file(text, path, read)
    return found


def _from_file(text: str, path: Path, read: Read) -> Iterator[Dependency]:
    def from_pip(line: str, number: int) -> Iterator[Dependency]:
        return _from_requirements("\n" * (number - 1) + line, path, read, {path}, direct=True)

    if path.name == "Pipfile":
        return projects.from_pipfile(text, path)
    if path.name == "Pipfile.lock":
        return locks.from_pipenv_lock(text, path)
    if path.suffix in (".yml", ".yaml"):
        return projects.from_conda(text, path, from_pip)
    # Some tools name a requirements file .lock.
    is_lock = path.name in ("uv.lock", "poetry.lock", "pdm.lock") or path.match("pylock.*")
    if is_lock or (path.suffix == ".lock" and locks.PACKAGE_TABLE.search(text)):
        return locks.from_lock(text, path)
    if path.suffix == ".toml":
        return projects.from_pyproject(text, path)
    return from_pip(text, 1)


def _from_requirements(
    text: str, path: Path, read: Read, seen: set[Path], direct: bool
) -> Iterator[Dependency]:
    for line in requirements_lines(text):
        if line.wanted:
            yield from declared(line.wanted, path, line.number, direct=direct)
            continue
        name = line.included.removeprefix("file:")
        inner = Path(os.path.normpath(path.parent / name))
        if inner in seen or "//" in name:
            continue
        seen.add(inner)
        if len(name) > 255 or (included := read(inner)) is None:
            raise InputError(f"{path}, line {line.number}: there is no file {name}")
        yield from _from_requirements(
            included, inner, read, seen, direct and not line.is_constraint
        )
