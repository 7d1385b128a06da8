"""Small git repositories."""

import os
import subprocess

from tests.support.fixtures import write_files


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    command = ["git", *identity, "-C", str(folder), *arguments]
    done = subprocess.run(command, capture_output=True, check=True, env=environment)
    return done.stdout.decode()


def commit(folder, files, message="Edit", tag=None):
    """Write the files (None removes one), commit them, and return the commit's hash."""
    if not (folder / ".git").exists():
        folder.mkdir(parents=True, exist_ok=True)
        git(folder, "init", "--quiet", "--initial-branch=main")
    for name in [name for name, content in files.items() if content is None]:
        (folder / name).unlink()
    write_files(folder, {name: content for name, content in files.items() if content is not None})
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", message)
    if tag:
        git(folder, "tag", "--annotate", "--message", tag, tag)
    return git(folder, "rev-parse", "HEAD").strip()
