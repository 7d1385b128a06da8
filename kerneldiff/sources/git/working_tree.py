"""A revision and the uncommitted state of the same git folder, as a pair of releases."""

from dataclasses import replace
from pathlib import Path

from kerneldiff.options import Options
from kerneldiff.sources.git import folder
from kerneldiff.sources.git.commands import GitFailed, UntrustedFolder, git
from kerneldiff.sources.git.remote import open_repository
from kerneldiff.sources.release.assemble import assemble
from kerneldiff.sources.release.model import Release


def in_working_tree(text: str) -> bool:
    if not (text and Path(text).is_dir()):
        return False
    try:
        return git(Path(text), "rev-parse", "--is-inside-work-tree").strip() == "true"
    except UntrustedFolder:
        return True  # Opening it says why it cannot be read.
    except GitFailed:
        return False


def against_working_tree(
    text: str, revision: str, options: Options
) -> tuple[Release, Release] | None:
    """None if the repository has no such revision."""
    path, repository = Path(text), open_repository(text, options)
    if not repository.find(revision) and not repository.lack:
        return None
    old, new = repository.at(revision), folder.from_folder(path, in_git=True)
    if folder.is_package(path):  # The folder keeps its name in its paths, so the revision must.
        name = path.resolve().name
        files = {f"{name}/{file}": digest for file, digest in old.files.items()}
        named = assemble(files, old.load, name)
        inner = {f"{name}/{place}": one for place, one in old.submodules.items()}
        old = replace(
            named, submodules=inner, version=old.version, date=old.date, message=old.message
        )
    return old, replace(new, version="working tree")
