"""The repository that a release's metadata names."""

import re
import subprocess
from pathlib import Path

from kerneldiff.sources.git.commands import GitFailed, start_git
from kerneldiff.sources.release.metadata import declared_urls
from kerneldiff.sources.release.model import Release

# Metadata is untrusted, so it cannot send us to a host of its own choosing.
_ON_A_FORGE = re.compile(
    r"https://(github\.com|gitlab\.com|codeberg\.org)/(?!sponsors/|orgs/)\w[\w.-]*/\w[\w.-]*"
)
_PATIENCE = 5  # Seconds.


def named_repository(release: Release) -> str | None:
    found = (_ON_A_FORGE.match(url) for url in declared_urls(release))
    return next((match[0] for match in found if match), None)


def answers(url: str) -> bool:
    try:
        process = start_git(Path("/"), "ls-remote", "--", url, "HEAD", errors=subprocess.DEVNULL)
    except GitFailed:
        return False
    with process:
        try:
            return process.wait(_PATIENCE) == 0
        except subprocess.TimeoutExpired:
            process.kill()
            return False
