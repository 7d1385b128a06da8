"""Outcomes on disk, by everything that they depend on."""

import contextlib
import functools
import hashlib
import zlib
from pathlib import Path

from kerneldiff.options import Options
from kerneldiff.running.environment import Site, fingerprint
from kerneldiff.running.process import WORKER_FOLDER
from kerneldiff.sources.storage import write_atomically
from kerneldiff.worker import wire
from kerneldiff.worker.protocol import Call, Outcome


def is_lasting(outcome: Outcome) -> bool:
    """Whether the outcome is the code's own, and not this machine's or this moment's."""
    return outcome.status not in ("timeout", "unavailable")


class Results:
    def __init__(self, options: Options) -> None:
        self._folder = options.cache / "results-v1"
        self._options = options

    def key(self, site: Site, code: str, call: Call) -> str:
        options = self._options
        device = (options.device, options.numerics, options.device != "cpu" and _hardware())
        inputs = hashlib.sha256(wire.encode(call)).hexdigest()
        worker = _worker_digest(call.target.framework)
        return fingerprint(code, site.environment.key, device, worker, inputs)

    def get(self, site: Site, key: str) -> Outcome | None:
        outcome = self._read(key)
        if outcome and outcome.overflows:
            return self._read(_key_with_lines(site, key, outcome))
        return outcome

    def put(self, site: Site, key: str, outcome: Outcome) -> None:
        if not is_lasting(outcome):
            return
        data = wire.encode(outcome)
        keys = [key, _key_with_lines(site, key, outcome)] if outcome.overflows else [key]
        with contextlib.suppress(OSError):  # On a full disk the run goes on without.
            for name in keys:
                write_atomically(self._path(name), _checksum(data) + data)

    def _read(self, key: str) -> Outcome | None:
        try:
            entry = self._path(key).read_bytes()
            outcome = wire.decode(entry[4:]) if entry[:4] == _checksum(entry[4:]) else None
        except (OSError, wire.WireError):
            return None
        return outcome if isinstance(outcome, Outcome) else None

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / key[2:]


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def _key_with_lines(site: Site, key: str, outcome: Outcome) -> str:
    """The digest of code is blind to line numbers, and an overflow has one."""
    return fingerprint(key, [site.release.files.get(found.path) for found in outcome.overflows])


@functools.cache
def _worker_digest(framework: str) -> str:
    files = [*WORKER_FOLDER.glob("*.py"), *WORKER_FOLDER.glob(f"{framework}_backend/**/*.py")]
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in sorted(files))).hexdigest()


@functools.cache
def _hardware() -> list[str]:
    """NVIDIA's driver and models, since a cache may be copied to another machine."""
    driver = Path("/proc/driver/nvidia")
    lines = set()
    for file in (driver / "version", *driver.glob("gpus/*/information")):
        with contextlib.suppress(OSError):
            lines.add(file.read_text(errors="replace").partition("\n")[0])
    return sorted(lines)
