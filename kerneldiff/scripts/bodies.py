"""Puts a script together."""

import itertools
import re
from collections.abc import Iterator, Sequence

from kerneldiff.engine import Measurement
from kerneldiff.scripts import preambles
from kerneldiff.scripts.calls import Caller, access, indented, is_free
from kerneldiff.scripts.evidence import Demonstration
from kerneldiff.scripts.literals import Speller, is_name
from kerneldiff.scripts.probing import probe_call, probe_source

_DEFINES = re.compile(r"(?m)^(def |class |@)")


def bodies(original: Measurement, evidence: Demonstration) -> Iterator[str]:
    """Each way to write all that follows the heading, the plainest first."""
    call = evidence.witness.ran.call
    assert call
    target, runs = call.target, [run for run in (evidence.bad, evidence.good) if run]
    starts = preambles.frameworks(target.framework, runs)
    if target.probe is not None:
        futures, source = probe_source(target.probe)
        check = _probe_check(original, evidence)
        yield from (_joined([futures, [start], [source], *check]) for start in starts)
        return
    name, dot, attribute = target.qualname.partition(".")
    name = name if is_name(name) and is_free(name) else "kernel"
    speller = Speller(target.framework)
    *blocks, last = Caller(evidence, speller, name + dot + attribute).blocks()
    blocks.append([*last, *evidence.assertion])
    for loading, start in itertools.product(preambles.imports(name, runs), starts):
        imports = ["import numpy as np", *speller.imports, *speller.excerpts.imports]
        top = [start, *(one for one in dict.fromkeys(imports) if one not in start.split("\n"))]
        copied = ([text] for text in speller.excerpts.definitions.values())
        yield _joined([preambles.environment(runs), [*top, loading], *copied, *blocks])


def _probe_check(original: Measurement, evidence: Demonstration) -> list[list[str]]:
    """In a function, apart from the probe's own names."""
    witness = evidence.witness
    answer = access(witness.key[1], len(witness.ran.outcome.outputs) == 1)
    lines = ["import numpy as np", *probe_call(original, witness), f"actual = {answer}"]
    lines.append('actual = np.array(getattr(actual, "tolist", lambda: actual)(), np.float64)')
    return [["def reproduce():", *indented([*lines, *evidence.assertion])], ["reproduce()"]]


def _joined(blocks: Sequence[Sequence[str]]) -> str:
    """Two blank lines around a function, and one between other blocks."""
    texts = [text for block in blocks if (text := "\n".join(block).strip("\n"))]
    joined = texts[0]
    for before, text in itertools.pairwise(texts):
        apart = _DEFINES.match(text) is not None or _DEFINES.search(before) is not None
        joined += "\n" * (2 + apart) + text
    return f"{joined}\n"
