"""Where the files of a repository's submodules are to be had."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

from kerneldiff.sources.git.commands import GitFailed, git
from kerneldiff.support import safe_path

GITLINK = re.compile(r"160000 (?:commit )?([0-9a-f]{40})(?: \d)?\t([^\0]+)\0")


def declared(folder: Path, commit: str, path: str) -> tuple[str, str]:
    """The name and URL that `.gitmodules` gives a submodule; or empty ones."""
    try:
        prefix = git(folder, "rev-parse", "--show-prefix").strip()
        listed = git(folder, "config", "--blob", f"{commit}:.gitmodules", "--list", "-z")
    except GitFailed:
        return "", ""
    settings = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
    for key, value in settings.items():
        if key.endswith(".path") and value == prefix + path:
            section = key.removesuffix(".path")
            return section.removeprefix("submodule."), settings.get(f"{section}.url", "")
    return "", ""


def local_copies(folder: Path, path: str, name: str) -> Iterator[Path]:
    """Its checkout, and what git keeps of one that has since moved or gone."""
    if (folder / path / ".git").exists():
        yield folder / path
    if name and safe_path(name) == name:
        kept = folder / git(folder, "rev-parse", "--git-path", f"modules/{name}").strip()
        if (kept / "HEAD").is_file():
            yield kept


def beside(parent: str, written: str) -> str | None:
    """A submodule's URL, if it is on its parent's server. A repository sends us nowhere else."""
    home = urlsplit(parent)
    if written.startswith(("./", "../")):
        return urlunsplit(home._replace(path=posixpath.normpath(f"{home.path}/{written}")))
    if short := re.fullmatch(r"[\w.-]+@([\w.-]+):(.+)", written):
        written = f"ssh://{short[1]}/{short[2]}"
    try:
        there = urlsplit(written)
    except ValueError:
        return None
    if there.hostname and there.hostname == home.hostname:
        return urlunsplit(home._replace(path=there.path))
    return None
