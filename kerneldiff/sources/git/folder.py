"""A folder or a single file, to a release."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.sources.git.commands import GitFailed, git, working_files
from kerneldiff.sources.git.submodules import GITLINK
from kerneldiff.sources.release.assemble import assemble
from kerneldiff.sources.release.model import Release, Submodule, content_digest, file_digest
from kerneldiff.support import Tally

_NEVER_SOURCE = ("__pycache__", "node_modules")
_BUILD_OUTPUT = ("build", "dist")


def is_package(path: Path) -> bool:
    """Whether the folder is the package itself, rather than a project that holds one."""
    project = any((path / name).exists() for name in ("pyproject.toml", "setup.py", "PKG-INFO"))
    return (path / "__init__.py").is_file() and not project


def from_folder(path: Path, package: str | None = None, in_git: bool = False) -> Release:
    """A folder that is a package keeps its own name, or `package`, in its files' paths.

    `in_git` says that it lies in a working tree, though perhaps not at its root.
    """
    root = path.resolve()
    prefix = f"{package or root.name}/" if is_package(root) else ""
    tally = Tally(str(path))
    files, places = {}, {}
    try:
        for file in sorted(_source_files(root, in_git)):
            relative = prefix + file.relative_to(root).as_posix()
            tally.add(relative, file.stat().st_size)
            files[relative] = file_digest(file)
            places[files[relative]] = file
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}") from error
    if not files:
        raise InputError(f"{path} holds no files")

    def load(digest: str) -> bytes:
        try:
            if content_digest(data := places[digest].read_bytes()) == digest:
                return data
        except OSError:
            pass
        raise CouldNotCheck(f"{places[digest]} changed while it was being checked; run again")

    release = assemble(files, load, root.name)
    if in_git or (root / ".git").exists():
        return replace(release, submodules={prefix + p: one for p, one in _submodules(root)})
    return release


def _submodules(root: Path) -> Iterator[tuple[str, Submodule]]:
    try:
        staged = git(root, "ls-files", "-z", "--stage")
    except GitFailed:
        return
    for commit, path in GITLINK.findall(staged):
        yield path, Submodule(commit, is_read=(root / path / ".git").exists())


def _source_files(root: Path, in_git: bool) -> Iterator[Path]:
    listed = working_files(root) if in_git or (root / ".git").exists() else None
    for file in _walk(root) if listed is None else (root / name for name in listed):
        # A link must not bring a file from elsewhere into the release.
        if file.is_file() and (not file.is_symlink() or file.resolve().is_relative_to(root)):
            yield file
    for path, submodule in _submodules(root) if listed else ():
        if submodule.is_read and not (root / path).is_symlink():
            yield from _source_files(root / path, in_git=True)


def _walk(root: Path) -> Iterator[Path]:
    def wanted(folder: Path) -> bool:
        built = folder.parent == root and folder.name in _BUILD_OUTPUT
        return not (
            folder.name.startswith(".")
            or folder.name in _NEVER_SOURCE
            or (built and not (folder / "__init__.py").exists())
            or (folder / "pyvenv.cfg").exists()
        )

    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if wanted(Path(parent, name))]
        yield from (Path(parent, name) for name in names if name != ".git")


def module_file(path: Path) -> str:
    """A name that can be imported, also for `kernel.v2.py` and `kernel.py.orig`."""
    return path.name.partition(".py")[0].strip(".").replace(".", "_") + ".py"


def from_file(path: Path, name: str | None = None) -> Release:
    name = name or module_file(path)
    try:
        Tally(str(path)).add(name, path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from error
    if b"\0" in data:
        raise InputError(f"{path} is neither Python source nor a known kind of archive")
    release = assemble({name: content_digest(data)}, lambda _: data, name.removesuffix(".py"))
    return replace(release, version=path.name)
