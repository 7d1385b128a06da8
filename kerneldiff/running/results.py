"""Outcomes on disk, by everything that they depend on."""

import contextlib
import functools
import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakValueDictionary

from kerneldiff.environments import Site, fingerprint
from kerneldiff.errors import CouldNotCheck
from kerneldiff.options import Options
from kerneldiff.running.anchors import Anchors, anchors_of, relocated
from kerneldiff.running.building import compiled_key
from kerneldiff.running.hardware import nvidia_hardware
from kerneldiff.running.process import WORKER_FOLDER
from kerneldiff.support import mark_used, read_checked, write_checked
from kerneldiff.worker import wire
from kerneldiff.worker.protocol import Call, Outcome, Tensor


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

    def of_program(self, outcome: Outcome | None) -> "Key":
        """The key that all code shares which lowers to this outcome's program, if it has one."""
        return (
            Key(self.question, f"program {outcome.program}")
            if outcome and outcome.program
            else self
        )


class Results:
    """A program's numbers are kept once, on disk and in memory, for all the code that gives it."""

    def __init__(self, options: Options) -> None:
        self._folder = options.cache / "results-v1"
        self._options = options
        self._in_use: WeakValueDictionary[object, Tensor] = WeakValueDictionary()

    def key(self, site: Site, code: str, call: Call) -> Key:
        options = self._options
        device = (options.device, options.numerics, options.device != "cpu" and nvidia_hardware())
        inputs = hashlib.sha256(wire.encode(call)).hexdigest()
        worker = worker_digest(call.target.framework)
        # Not part of the code's digest: two releases can lower to one program, and call other code.
        compiled = compiled_key(site.release, options.build)
        return Key(fingerprint(site.environment.key, device, worker, inputs, compiled), code)

    def get(self, site: Site, key: Key) -> Outcome | None:
        first = self._read(key.name)
        outcome = first and relocated(*first, site.release)
        if first and not outcome:
            again = self._read(_name_with_lines(site, key, first[1]))
            outcome = again and relocated(*again, site.release)
        return outcome and self.with_numbers(key, outcome)

    def put(self, site: Site, key: Key, outcome: Outcome) -> Outcome:
        """Gives the outcome to use from now on."""
        if not is_lasting(outcome):
            return outcome
        shared = self.put_numbers(key, outcome)
        stored = replace(outcome, outputs={}, gradients={}) if shared else outcome
        first = self._read(key.name)
        is_respelled = first and not relocated(*first, site.release)
        name = _name_with_lines(site, key, first[1]) if first and is_respelled else key.name
        self._write(name, stored, anchors_of(stored, site.release))
        return self._sharing(key, stored, outcome) if shared else outcome

    def put_numbers(self, key: Key, outcome: Outcome) -> bool:
        """False if they are no program's."""
        if shared := bool(outcome.program and outcome.outputs):
            self._write(key.of_program(outcome).name, outcome, {})
        return shared

    def lacks_numbers(self, key: Key, lowered: Outcome) -> bool:
        return bool(lowered.program) and not self._path(key.of_program(lowered).name).exists()

    def with_numbers(self, key: Key, outcome: Outcome) -> Outcome | None:
        """None if it has a program, and that has not had these inputs."""
        if not outcome.program:
            return outcome
        ran = self._read(key.of_program(outcome).name)
        return ran and self._sharing(key, outcome, ran[0])

    def _sharing(self, key: Key, outcome: Outcome, ran: Outcome) -> Outcome:
        program = key.of_program(outcome)
        outputs, gradients = (
            {
                name: self._in_use.setdefault((program, part, name), one)
                for name, one in tensors.items()
            }
            for part, tensors in enumerate((ran.outputs, ran.gradients))
        )
        if ran.native_libraries:  # Lowering does not execute them.
            outcome = replace(outcome, native_libraries=ran.native_libraries, backend=ran.backend)
        return replace(outcome, outputs=outputs, gradients=gradients, noise=ran.noise)

    def _write(self, name: str, outcome: Outcome, anchors: Anchors) -> None:
        with contextlib.suppress(OSError, CouldNotCheck):  # On a full disk the run goes on.
            write_checked(self._path(name), wire.encode((outcome, anchors)))

    def _read(self, name: str) -> tuple[Outcome, Anchors] | None:
        try:
            entry = wire.decode(read_checked(self._path(name)) or b"")
        except wire.WireError:
            return None
        mark_used(self._path(name))
        return entry if isinstance(entry, tuple) else None

    def _path(self, name: str) -> Path:
        return self._folder / name[:2] / name[2:]


def _name_with_lines(site: Site, key: Key, anchors: Anchors) -> str:
    """For the same code in another layout, where the first outcome's lines cannot be found."""
    return fingerprint(key.name, [site.release.files.get(path) for path in sorted(anchors)])


@functools.cache
def worker_digest(framework: str) -> str:
    files = [*WORKER_FOLDER.glob("*.py"), *WORKER_FOLDER.glob(f"{framework}_backend/**/*.py")]
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in sorted(files))).hexdigest()
