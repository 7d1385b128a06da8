"""`--build`: a release's extensions, compiled by a worker in the sandbox, and kept."""

import functools
import os
import threading
from dataclasses import replace

from kerneldiff.environments import Installation, Site, fingerprint
from kerneldiff.errors import CouldNotCheck
from kerneldiff.options import Options
from kerneldiff.running.hardware import nvidia_hardware
from kerneldiff.running.process import Worker, WorkerLost, memory_limit
from kerneldiff.sources import Release, build_inputs, build_system, is_buildable
from kerneldiff.support import mark_used, read_checked, safe_path, write_checked
from kerneldiff.worker import wire
from kerneldiff.worker.protocol import BINARY, Call, Outcome, Target

_LONGEST_BUILD = 4 * 3600.0  # Seconds.
_BYTES_FOR_A_COMPILER = 4 << 30


@functools.lru_cache(maxsize=64)
def compiled_key(release: Release, build: bool) -> str:
    """Stands for the compiled code that a release runs with; empty if it has none."""
    if build and is_buildable(release):
        return fingerprint("built", build_inputs(release))
    return fingerprint(sorted(release.binaries.items())) if release.binaries else ""


_CORES_FOR_TWO = 8


class ExtensionBuilder:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._locks: dict[str, threading.Lock] = {}
        # An extension has few files, so on a large machine one build leaves most cores idle.
        self._turns = threading.Semaphore(2 if (os.cpu_count() or 1) >= _CORES_FOR_TWO else 1)
        self._binaries: dict[str, Release | str] = {}
        self._workers: list[Worker] = []
        self._closed = False

    def built(self, site: Site, place: Installation) -> Site:
        """With its binaries. Raises `CouldNotCheck` if the build fails."""
        release, options = site.release, self._options
        if not (options.build and is_buildable(release)):
            return site
        device = options.device, options.device != "cpu" and nvidia_hardware()
        key = fingerprint(compiled_key(release, True), site.environment.key, device)
        if key not in self._binaries:
            with self._locks.setdefault(key, threading.Lock()), self._turns:
                if key not in self._binaries:
                    self._binaries[key] = self._obtain(site, place, key)
        if isinstance(binaries := self._binaries[key], str):
            raise CouldNotCheck(f"--build failed: {binaries}")
        return replace(site, release=release.including(binaries.files, binaries.load))

    def _obtain(self, site: Site, place: Installation, key: str) -> Release | str:
        """The binaries alone, or why there are none."""
        release, entry = site.release, self._options.cache / "builds-v1" / key
        stored = read_checked(entry)
        outcome = wire.decode(stored) if stored else self._build(site, place)
        in_place = not build_system(release).backend
        binaries = {
            path if in_place else release.path_for(path): tensor.data.tobytes()
            for path, tensor in outcome.outputs.items()
            if BINARY.search(path) and safe_path(path) == path
        }
        if not binaries:
            return str(outcome.message or "it made no binary")
        if not stored:
            write_checked(entry, wire.encode(outcome))
        mark_used(entry)
        return replace(release, files={}).with_files(binaries, release.version)

    def close(self) -> None:
        self._closed = True
        for worker in list(self._workers):
            worker.interrupt()

    def _build(self, site: Site, place: Installation) -> Outcome:
        release = site.release
        self._options.progress(f"Building {release.name} {release.version}")
        options = replace(self._options, timeout=_LONGEST_BUILD)
        fitting = max(memory_limit(options) // _BYTES_FOR_A_COMPILER, 1)
        arguments = {
            "jobs": min(os.cpu_count() or 1, fitting),
            "backend": build_system(release).backend,
        }
        worker = Worker(site, "build", place, options)
        self._workers.append(worker)
        try:
            if self._closed:
                return Outcome("unavailable", "the run was stopped")
            worker.await_start()
            return worker.call(Call(Target("", "", "build"), arguments))
        except WorkerLost as lost:
            return lost.outcome
        finally:
            self._workers.remove(worker)
            worker.close()
