"""A definition's answers, computed once for all the releases and entry points that share them."""

import hashlib
import threading
from functools import cache
from pathlib import Path

import numpy as np

from kerneldiff import operations
from kerneldiff.discovery import Sample
from kerneldiff.engine.oracles import definition
from kerneldiff.engine.oracles.definition import DefinitionMatch, Key, Seeds
from kerneldiff.engine.samples.drawing import Inputs, digest
from kerneldiff.model import Pass
from kerneldiff.options import Options
from kerneldiff.support import cache_key, mark_used, read_checked, write_checked
from kerneldiff.worker import wire
from kerneldiff.worker.protocol import Array

_TURNS = [threading.Lock() for _ in range(256)]  # By key: a second thread waits for the answer.


@cache
def _source_digest() -> str:
    files = [*sorted(Path(operations.__file__).parent.glob("*.py")), Path(definition.__file__)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def answer(
    options: Options,
    sample: Sample,
    inputs: Inputs,
    found: DefinitionMatch,
    seeds: Seeds,
    gradients: tuple[str, ...],
    precision: type = np.float64,
) -> dict[Key, Array]:
    assert sample.operation
    slots = [(slot.parameter, slot.role, slot.kind, slot.axes) for slot in sample.slots]
    question = (slots, sample.options(), found.conventions, found.outputs, seeds, gradients)
    asked = repr((sample.operation.name, question, sample.cotangent_layout, precision.__name__))
    key = cache_key(_source_digest(), asked, digest(inputs))
    path = options.cache / "answers-v1" / key[:2] / key
    if (stored := _read(path)) is not None:
        return stored
    with _TURNS[int(key[:2], 16)]:
        if (stored := _read(path)) is not None:
            return stored
        results = definition.evaluate(sample, inputs, found, seeds, gradients, precision)
        body = wire.encode([(str(which), name, array) for (which, name), array in results.items()])
        write_checked(path, body)
    return results


def _read(path: Path) -> dict[Key, Array] | None:
    if (body := read_checked(path)) is None:
        return None
    mark_used(path)
    return {(Pass(which), name): array for which, name, array in wire.decode(body)}
