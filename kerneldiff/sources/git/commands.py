"""Runs git."""

import os
import subprocess
from pathlib import Path

from kerneldiff.errors import CouldNotCheck
from kerneldiff.support import redact

# A repository's own settings must not start programs.
_GIT = ("git", "-c", "core.fsmonitor=false", "-c", "log.showSignature=false", "-c", "gc.auto=0")
# Set inside hooks, where they would point every command at another repository.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")


class GitFailed(CouldNotCheck):
    pass


class UntrustedFolder(GitFailed):
    """Usual in a CI container, whose user is not the checkout's owner."""


def start_git(folder: Path, *arguments: str, errors: int) -> subprocess.Popen[bytes]:
    environment = {k: v for k, v in os.environ.items() if k not in _LOCATING}
    try:
        return subprocess.Popen(
            [*_GIT, "-C", str(folder), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=environment | {"GIT_TERMINAL_PROMPT": "0"},
        )
    except FileNotFoundError:
        raise GitFailed("Reading a repository needs git, which is not installed") from None


def git(folder: Path, *arguments: str) -> str:
    with start_git(folder, *arguments, errors=subprocess.PIPE) as process:
        output, errors = process.communicate()
    if process.returncode:
        message = redact(" ".join(errors.decode(errors="replace").split()))
        if "safe.directory" in message:
            command = message[message.find("git config") :]
            raise UntrustedFolder(f"it is another user's, so git wants it trusted: {command}")
        raise GitFailed(message)
    return os.fsdecode(output)


def working_files(folder: Path) -> set[str] | None:
    """The files that git does not ignore, or None if it cannot tell."""
    try:
        listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    except GitFailed:
        return None
    return set(listed.split("\0")) - {""}
