from dataclasses import replace

from kerneldiff.discovery import Sample, Signature, Slot
from kerneldiff.engine.search.sizes import resized
from kerneldiff.operations import Kind
from kerneldiff.operations.cross_entropy import CROSS_ENTROPY
from kerneldiff.worker.protocol import Target


def test_an_axis_that_its_operation_ties_does_not_give_way():
    operation = replace(CROSS_ENTROPY, tied=lambda sizes, options: {"C": sizes["T"]})
    signature = Signature(Target("kern", "loss", "torch"), (), False, {}, "")
    slots = (Slot("x", "logits", Kind.LOGITS, ("B", "T", "C")),)
    sample = Sample("", signature, operation, slots, (), {}, {"B": 8})
    assert resized(sample, "T", 4096).sizes == {"T": 4096, "B": 2}
