"""Outcomes on disk, by everything that they depend on."""

import contextlib
import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path

from kerneldiff.errors import CouldNotCheck
from kerneldiff.options import Options
from kerneldiff.running.environment import Site, fingerprint
from kerneldiff.running.process import WORKER_FOLDER
from kerneldiff.sources.storage import mark_used, read_checked, write_checked
from kerneldiff.worker import wire
from kerneldiff.worker.protocol import Call, Outcome


def is_lasting(outcome: Outcome) -> bool:
    """Whether the outcome is the code's own, and not this machine's or this moment's."""
    return outcome.status not in ("timeout", "unavailable")


@dataclass(frozen=True)
class Key:
    question: str  # The call, and where it runs.
    code: str

    @property
    def name(self) -> str:
        return fingerprint(self.question, self.code)


class Results:
    def __init__(self, options: Options) -> None:
        self._folder = options.cache / "results-v1"
        self._options = options

    def key(self, site: Site, code: str, call: Call) -> Key:
        options = self._options
        device = (options.device, options.numerics, options.device != "cpu" and _hardware())
        inputs = hashlib.sha256(wire.encode(call)).hexdigest()
        worker = worker_digest(call.target.framework)
        return Key(fingerprint(site.environment.key, device, worker, inputs), code)

    def get(self, site: Site, key: Key) -> Outcome | None:
        outcome = self._read(key.name)
        if outcome and outcome.overflows:
            return self._read(_name_with_lines(site, key, outcome))
        return outcome

    def put(self, site: Site, key: Key, outcome: Outcome) -> None:
        if is_lasting(outcome):
            self._write(key.name, outcome)
            if outcome.overflows:
                self._write(_name_with_lines(site, key, outcome), outcome)

    def programs(self, key: Key) -> dict[str, str]:
        """The programs that have answered this question, each with a code that lowers to it."""
        index = self._read(key.question)
        return index.value if index else {}

    def add_program(self, key: Key, program: str) -> None:
        if program not in (known := self.programs(key)):
            self._write(key.question, Outcome("ok", value=known | {program: key.code}))

    def _write(self, name: str, outcome: Outcome) -> None:
        with contextlib.suppress(OSError, CouldNotCheck):  # On a full disk the run goes on.
            write_checked(self._path(name), wire.encode(outcome))

    def _read(self, name: str) -> Outcome | None:
        try:
            outcome = wire.decode(read_checked(self._path(name)) or b"")
        except wire.WireError:
            return None
        mark_used(self._path(name))
        return outcome if isinstance(outcome, Outcome) else None

    def _path(self, name: str) -> Path:
        return self._folder / name[:2] / name[2:]


def _name_with_lines(site: Site, key: Key, outcome: Outcome) -> str:
    """The digest of code is blind to line numbers, and an overflow has one."""
    return fingerprint(
        key.name, [site.release.files.get(found.path) for found in outcome.overflows]
    )


@functools.cache
def worker_digest(framework: str) -> str:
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
