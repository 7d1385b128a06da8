"""One worker process, as the main process sees it. Nothing that it sends is trusted."""

import contextlib
import json
import os
import selectors
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import kerneldiff.worker
from kerneldiff.environments import Installation, Site, fingerprint, tree_key
from kerneldiff.options import Options, machine_memory
from kerneldiff.running import sandbox
from kerneldiff.sources import write_tree
from kerneldiff.support import mark_used
from kerneldiff.worker import wire
from kerneldiff.worker.frames import LENGTH, framed
from kerneldiff.worker.protocol import Call, Outcome
from kerneldiff.worker.supervisor import OUT_OF_MEMORY

WORKER_FOLDER = Path(kerneldiff.worker.__file__).parent
_LONGEST_REPLY = 256 << 20
_MOST_PRINTED = 256 << 20  # In one call.
_KEPT_OUTPUT = 2000
_START_SECONDS = 300.0


class WorkerLost(Exception):
    """The process has ended. `outcome` is what that means for the call in hand."""

    def __init__(self, status: str, message: str, missing_module: str = "") -> None:
        super().__init__(message)
        self.outcome = Outcome(status, message, missing_module=missing_module)


class Worker:
    def __init__(self, site: Site, framework: str, place: Installation, options: Options) -> None:
        self.calls = 0
        self.alive = True
        self._options = options
        self._output = b""
        self._lock = threading.Lock()
        root = write_tree(site.release, options).absolute()
        scratch = Path(tempfile.mkdtemp(prefix="kerneldiff-"))
        their_calls, self._calls = _wide_pipe()
        self._replies, their_replies = _wide_pipe()
        their_lifeline, lifeline = os.pipe()
        self._lifeline = os.fdopen(lifeline, "wb", buffering=0)
        os.set_blocking(self._calls, False)
        pipes = [their_calls, their_replies]
        compile_cache = self._kept(tree_key(site.release), site) or scratch
        binaries = self._kept(fingerprint(site.release.name), site)
        worker_plan = {
            "pipes": pipes,
            "framework": framework,
            "root": str(root),
            "import_roots": [str(root / folder) for folder in site.release.import_roots],
            "site_folders": [str(folder) for folder in place.site_folders],
            "device": options.device,
            "numerics": options.numerics,
            "scratch": str(scratch),
            "binaries": str(binaries or ""),
            "has_binaries": bool(site.release.binaries) and framework != "build",
        }
        boot = str(WORKER_FOLDER / "boot.py")
        flags = ["-s"] if place.own_site else ["-s", "-S"]
        command = [str(place.python), *flags, boot, "serve", json.dumps(worker_plan)]
        if options.sandbox:
            readable = [root, WORKER_FOLDER, *place.readable]
            writable = [scratch, compile_cache, binaries or scratch]
            command = sandbox.confined(command, readable, writable, options.device)
        plan = {
            "command": command,
            "pipes": pipes,
            "lifeline": their_lifeline,
            "scratch": str(scratch),
            "memory": memory_limit(self._options),
            "bytecode": str(options.cache.absolute() / "bytecode-v1"),
        }
        try:
            self._process = subprocess.Popen(
                [str(place.python), "-I", "-S", boot, "supervise", json.dumps(plan)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[*pipes, their_lifeline],
                cwd="/",  # Not where the worker writes: the loader may look for libraries there.
                env=sandbox.clean_variables(scratch, compile_cache, options.device),
                start_new_session=True,
            )
        finally:
            for descriptor in (*pipes, their_lifeline):
                os.close(descriptor)

    def await_start(self) -> None:
        """Raises `WorkerLost` when the framework does not start."""
        try:
            outcome = self._exchange(b"", _START_SECONDS)
        except WorkerLost as lost:
            said = self._output.decode(errors="replace").strip().rpartition("\n")[2][-300:]
            why = f"its environment does not start: {lost}" + (f" ({said})" if said else "")
            raise WorkerLost("unavailable", why) from None
        if outcome.status != "ok":
            self.close()
            raise WorkerLost("unavailable", outcome.message, outcome.missing_module)

    def call(self, call: Call) -> Outcome:
        self.calls += 1
        return self._exchange(framed(wire.encode(call)), self._options.timeout)

    def interrupt(self) -> None:
        """Have the supervisor end it. Any thread may call this."""
        with self._lock, contextlib.suppress(OSError, ValueError), self._lifeline:
            self._lifeline.write(b"x")  # Closing is not enough if this process has forked.

    def close(self) -> int:
        """End it and all that it started. Returns the supervisor's exit status."""
        self.interrupt()
        status = self._process.wait()
        with self._lock:
            if self.alive:
                self.alive = False
                os.close(self._calls)
                os.close(self._replies)
                if self._process.stdout:
                    self._process.stdout.close()
        return status

    def _exchange(self, request: bytes, seconds: float) -> Outcome:
        try:
            outcome, spent = wire.decode_reply(self._transfer(memoryview(request), seconds))
        except wire.WireError as error:
            self.close()
            raise WorkerLost("unavailable", "its process sent a malformed reply") from error
        except BaseException:
            self.close()
            raise
        if spent:
            self.close()
        return outcome

    def _transfer(self, request: memoryview, seconds: float) -> bytes:
        deadline = time.monotonic() + seconds
        reply, printed = bytearray(), 0
        assert self._process.stdout is not None
        output = self._process.stdout.fileno()
        with selectors.DefaultSelector() as selector:
            selector.register(self._replies, selectors.EVENT_READ)
            selector.register(output, selectors.EVENT_READ)
            if request:
                selector.register(self._calls, selectors.EVENT_WRITE)
            while (left := deadline - time.monotonic()) > 0:
                ready = {key.fd for key, _ in selector.select(min(left, 3600))}
                if self._calls in ready:
                    try:
                        request = request[os.write(self._calls, request) :]
                    except BrokenPipeError:
                        request = request[:0]
                    if not request:
                        selector.unregister(self._calls)
                if output in ready:
                    data = os.read(output, 1 << 16)
                    self._output = (self._output + data)[-_KEPT_OUTPUT:]
                    if not data:
                        selector.unregister(output)
                    if (printed := printed + len(data)) > _MOST_PRINTED:
                        raise WorkerLost(
                            "unavailable", f"it printed over {_MOST_PRINTED >> 20} MiB"
                        )
                if self._replies in ready:
                    if not (data := os.read(self._replies, 1 << 20)):
                        raise self._ended()
                    reply += data
                    if _is_whole(reply):
                        return bytes(memoryview(reply)[LENGTH.size :])
        raise WorkerLost("timeout", f"it did not finish in {seconds:g} s")

    def _ended(self) -> WorkerLost:
        status = self.close()
        if status == OUT_OF_MEMORY:
            limit = memory_limit(self._options) / 2**30
            return WorkerLost("unavailable", f"it needs over {limit:.2g} GiB of memory")
        if abs(status) in (signal.SIGKILL, 128 + signal.SIGKILL):
            return WorkerLost("unavailable", "its process was killed, perhaps for want of memory")
        with contextlib.suppress(ValueError):
            return WorkerLost("crashed", f"its process died ({signal.Signals(status - 128).name})")
        return WorkerLost("crashed", f"its process exited with status {status}")

    def _kept(self, owner: str, site: Site) -> Path | None:
        """Compiled accelerator code outlasts the run, in a folder that only its owner sees."""
        if self._options.device == "cpu":
            return None
        folder = self._options.cache.absolute() / "compiled-v1" / f"{owner}-{site.environment.key}"
        folder.mkdir(parents=True, exist_ok=True)
        mark_used(folder)
        return folder


def memory_limit(options: Options) -> int:
    """Bytes for one worker and all that it starts."""
    return int(options.memory * 2**30) if options.memory else machine_memory() // 2


def _wide_pipe() -> tuple[int, int]:
    """For each pipeful of an array, a thread waits for the interpreter's lock again."""
    ends = os.pipe()
    if sys.platform == "linux":
        import fcntl

        # A user's pipes share 64 MiB, beyond which all new ones are tiny.
        with contextlib.suppress(OSError):
            fcntl.fcntl(ends[0], fcntl.F_SETPIPE_SZ, 1 << 19)
    return ends


def _is_whole(reply: bytearray) -> bool:
    if len(reply) < LENGTH.size:
        return False
    size: int = LENGTH.unpack_from(reply)[0]
    if size > _LONGEST_REPLY:
        raise WorkerLost("unavailable", f"its result is over {_LONGEST_REPLY >> 20} MiB")
    return len(reply) >= LENGTH.size + size
