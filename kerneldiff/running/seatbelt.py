"""The sandbox on macOS: Seatbelt, through the system's `sandbox-exec`."""

import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

PROGRAM = "/usr/bin/sandbox-exec"

# Not /System itself, since /System/Volumes/Data holds the users' files.
_PROFILE = """
(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.")
  (sysctl-name-prefix "kern.os") (sysctl-name-prefix "vm.")
  (sysctl-name "kern.argmax" "kern.hostname" "kern.maxfilesperproc" "kern.usrstack64"
    "kern.version" "sysctl.proc_translated"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/" "/dev/random" "/dev/urandom" "/private/etc/localtime")
  (subpath "/bin" "/sbin" "/usr/bin" "/usr/sbin" "/usr/lib" "/usr/share" "/System/Library"
    "/System/Volumes/Preboot/Cryptexes" "/private/var/db/dyld" "/private/var/db/timezone"
    "/opt/homebrew/Cellar" "/usr/local/Cellar" "/Library/Frameworks/Python.framework"))
(allow file-read* file-write-data (literal "/dev/null" "/dev/zero"))
"""
_TRIAL = """
import sys
try:
    open(sys.argv[1]).close()
except PermissionError:
    print("confined")
"""


def confined(command: list[str], read: Iterable[Path], write: Iterable[Path]) -> list[str]:
    """Paths go as parameters, so that none is read as part of the profile."""
    rules, parameters = [_PROFILE], []
    allowed = [("file-read*", path) for path in read]
    allowed += [("file-read* file-write*", path) for path in write]
    for number, (access, path) in enumerate(allowed):
        rules.append(f'(allow {access} (subpath (param "P{number}")))')
        parameters += ["-D", f"P{number}={path.resolve()}"]  # /tmp and /var are links.
    return [PROGRAM, "-p", "\n".join(rules), *parameters, *command]


def try_out() -> None:
    """The profile's language is undocumented, so see on this machine that Python obeys it."""
    with tempfile.NamedTemporaryFile() as outside:
        python = [sys.executable, "-I", "-S", "-c", _TRIAL, outside.name]
        command = confined(python, map(Path, {sys.prefix, sys.base_prefix}), [])
        done = subprocess.run(command, capture_output=True, text=True, cwd="/", check=False)
    if done.stdout != "confined\n":
        raise OSError(f"sandbox-exec failed its trial: {done.stderr[-200:] or 'a file was read'}")
