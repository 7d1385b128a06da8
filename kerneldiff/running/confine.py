"""Confines itself, then becomes the worker. Run as a script: `confine.py POLICY COMMAND...`.

It runs on kerneldiff's own Python, so a release's environment needs nothing installed, and none
of that environment's code starts before the rules hold. They cannot be lifted, and children
inherit them.
"""

import ctypes
import errno
import fcntl
import json
import os
import resource
import socket
import sys
import termios
from pathlib import Path
from typing import Any

_FORBIDDEN = """
    setsid unshare setns
    ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd pidfd_send_signal tkill
    io_uring_setup io_uring_enter io_uring_register bpf perf_event_open userfaultfd fanotify_init
    keyctl add_key request_key syslog truncate name_to_handle_at open_by_handle_at
    msgget msgsnd msgrcv msgctl semget semop semtimedop semctl mq_open mq_unlink
    setpriority ioprio_set
"""
_SHARED_MEMORY = "shmget shmat shmctl"
# Landlock does not cover a file's mode, owner, times or attributes. Compilers and copies set
# them in the scratch folder and stop on an error, so these succeed and do nothing. So does
# setpgid, which ninja insists on, and which would take a process out of its supervisor's reach.
_IGNORED = """
    chmod fchmod fchmodat chown fchown lchown fchownat utime utimes utimensat futimesat
    setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr setpgid
"""
# Newer twins of the calls above, which an older libseccomp cannot name: openat2, fchmodat2,
# setxattrat, removexattrat and file_setattr. Their numbers are the same on every architecture.
_ABSENT = (437, 452, 463, 466, 469)
_TO_OTHER_PROCESSES = "kill tgkill rt_sigqueueinfo rt_tgsigqueueinfo prlimit64"
# Typing into a terminal, aiming SIGIO (FIOSETOWN, SIOCSPGRP), and setting a file's flags.
_FORBIDDEN_IOCTLS = (termios.TIOCSTI, 0x8901, 0x8902, 0x40086602, 0x401C5820)
_F_SETOWN_EX = 15
_INT = 0xFFFFFFFF  # The kernel ignores the upper half of an int argument.


def restrict_files(policy: dict[str, Any]) -> None:
    from landlock import FSAccess, Ruleset

    read = FSAccess.READ_FILE | FSAccess.READ_DIR | FSAccess.EXECUTE
    use = read | FSAccess.all_file()
    write = FSAccess.all() & ~(FSAccess.MAKE_CHAR | FSAccess.MAKE_BLOCK)
    ruleset = Ruleset()
    for kind, access in (("read", read), ("use", use), ("write", write)):
        for path in map(Path, policy[kind]):
            if not os.access(path, os.F_OK):
                continue
            if path.is_relative_to("/proc"):
                # A rule holds for an inode, which /proc keeps only while the file is open.
                os.set_inheritable(os.open(path, os.O_PATH), True)
            ruleset.allow(path, rules=access if path.is_dir() else access & FSAccess.all_file())
    ruleset.apply()


def system_call_filter(accelerator: bool) -> Any:
    import pyseccomp as seccomp

    rules = seccomp.SyscallFilter(seccomp.ALLOW)

    def answer(code: int, name: str | int, *conditions: Any) -> None:
        if isinstance(name, int) or seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
            rules.add_rule(seccomp.ERRNO(code), name, *conditions)

    def masked(argument: int, mask: int, value: int) -> Any:
        return seccomp.Arg(argument, seccomp.MASKED_EQ, mask, value)

    for name in _FORBIDDEN.split() + ([] if accelerator else _SHARED_MEMORY.split()):
        answer(errno.EPERM, name)
    for name in _IGNORED.split():
        answer(0, name)
    for number in _ABSENT:
        answer(errno.ENOSYS, number)

    # CUDA listens on a Unix socket of its own, and goes on when its daemons' are not there.
    only_unix = [seccomp.Arg(0, seccomp.NE, socket.AF_UNIX)]
    answer(errno.EACCES, "socket", *(only_unix if accelerator else []))
    answer(errno.EACCES, "socketpair", *only_unix)
    answer(errno.ENOENT, "connect")
    for name in ("socket", "socketpair") if accelerator else ("socketpair",):
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):  # These send without connecting.
            answer(errno.EACCES, name, masked(1, 0xF, kind))

    for name in _TO_OTHER_PROCESSES.split():
        own = 0 if name == "prlimit64" else os.getpid()
        answer(errno.EPERM, name, seccomp.Arg(0, seccomp.NE, own))
    for command in (fcntl.F_SETOWN, _F_SETOWN_EX):
        answer(errno.EPERM, "fcntl", masked(1, _INT, command))
    for request in _FORBIDDEN_IOCTLS:
        answer(errno.EPERM, "ioctl", masked(1, _INT, request))
    # Before Linux 6.2, Landlock lets a file that may be read be emptied by opening it so.
    for name, flags in (("open", 1), ("openat", 2)):
        answer(errno.EACCES, name, masked(flags, os.O_ACCMODE | os.O_TRUNC, os.O_TRUNC))
    return rules


def drop_capabilities() -> None:
    """For root, as in most containers. Landlock's `no_new_privs` keeps them off across exec."""
    version_3, override_file_modes = 0x20080522, 1 << 1
    kept = override_file_modes if os.geteuid() == 0 else 0
    header = (ctypes.c_uint32 * 2)(version_3, 0)
    libc = ctypes.CDLL(None, use_errno=True)
    if all(libc.capset(header, (ctypes.c_uint32 * 6)(bits, bits)) for bits in (kept, 0)):
        raise OSError(ctypes.get_errno(), "cannot drop capabilities")


def main() -> None:
    policy, command = json.loads(sys.argv[1]), sys.argv[2:]
    sys.path += policy["libraries"]
    largest = policy["largest_file"]
    if not 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[1] < largest:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest, largest))
    rules = system_call_filter(policy["accelerator"])
    restrict_files(policy)
    drop_capabilities()
    rules.load()
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
