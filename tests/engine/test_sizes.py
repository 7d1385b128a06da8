from dataclasses import replace

from kerneldiff.discovery import Sample, Signature, Slot
from kerneldiff.engine.search.sizes import resized
from kerneldiff.model import Origin
from kerneldiff.operations import Kind
from kerneldiff.operations.cross_entropy import CROSS_ENTROPY
from kerneldiff.worker.protocol import Target


def test_an_axis_that_its_operation_ties_does_not_give_way():
    operation = replace(CROSS_ENTROPY, tied=lambda sizes, options: {"C": sizes["T"]})
    signature = Signature(Target("kern", "loss", "torch"), (), False, {}, "")
    slots = (Slot("x", "logits", Kind.LOGITS, ("B", "T", "C")),)
    sample = Sample("", signature, operation, slots, (), {}, {"B": 8})
    assert resized(sample, "T", 4096).sizes == {"T": 4096, "B": 2}


def test_a_real_call_keeps_its_ties_when_it_is_resized():
    operation = replace(CROSS_ENTROPY, tied=lambda sizes, options: {"C": sizes["T"] + 1})
    signature = Signature(Target("kern", "loss", "torch"), (), False, {}, "")
    slots = (Slot("x", "logits", Kind.LOGITS, ("T", "C")),)
    for classes, expected in ((9, 34), (5, 5)):
        sizes = {"T": 8, "C": classes}
        sample = Sample("", signature, operation, slots, (), {}, sizes, origin=Origin.TESTS)
        assert resized(sample, "T", 33).apply(sample).shape(slots[0]) == (33, expected)
