"""Messages survive the wire, and no bytes from a worker get past it as anything but an outcome."""

import json
import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from kerneldiff.worker import wire
from kerneldiff.worker.protocol import Call, DType, Outcome, Overflow, Target, Tensor

OUTCOME = Outcome(
    "ok",
    outputs={"0": Tensor(np.arange(6, dtype=np.float32).reshape(2, 3), "bfloat16")},
    executed=(("a.py", "f"),),
    overflows=(Overflow("a.py", 3, "exp"),),
    notes=("a note",),
    value={"case": {"x": [1, 2.5, None]}},
)
REPLY = wire.encode((OUTCOME, False))
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
WORDS = st.sampled_from(["array", "tuple", "list", "dict", "Outcome", "Tensor", "float32", "ok"])


def nested(leaves):
    def containers(inner):
        return st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3)

    return st.recursive(leaves, containers, max_leaves=10)


def message(header, body=b""):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + body


def outcome_or_refusal(data):
    try:
        outcome, spent = wire.decode_reply(data)
    except wire.WireError:
        return
    assert (type(outcome), type(spent), type(outcome.message)) == (Outcome, bool, str)
    assert all(tensor.data.dtype.kind in "biufc" for tensor in outcome.outputs.values())
    assert all(type(overflow.line) is int for overflow in outcome.overflows)
    " ".join(outcome.notes).encode()


@settings(max_examples=50)
@given(nested(SCALARS))
def test_plain_values_come_back_equal(value):
    sent = Call(Target("m", "f", "jax"), {"x": value, "both": (value, DType("float16"))})
    assert wire.decode(wire.encode(sent)) == sent


@settings(max_examples=50)
@given(
    arrays.arrays(
        st.sampled_from(["?", "i1", "u8", "<f2", "<f4", ">f4", "f8", "c8"]),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_arrays_come_back_equal_whatever_their_layout(array):
    back = wire.decode(wire.encode(array.T))
    np.testing.assert_array_equal(back, array.T)
    assert (back.shape, back.dtype.name) == (array.T.shape, array.dtype.name)


def test_a_true_reply_is_taken():
    assert wire.encode(wire.decode_reply(REPLY)) == REPLY


@pytest.mark.parametrize(
    "fields",
    [
        {"status": "fine"},
        {"gradient_status": 0},
        {"backend": "other"},
        {"message": None},
        {"message": "\ud800"},
        {"matmul_bits": 10**9},
        {"notes": "text"},
        {"executed": (("a.py",),)},
        {"overflows": (Overflow("a.py", "3", "exp"),)},
        {"outputs": {"0": np.ones(1)}},
        {"outputs": {"0": Tensor([1.0], "float32")}},
        {"value": [Target("m", "f", "jax")]},
    ],
)
def test_an_outcome_with_a_wrong_field_is_refused(fields):
    with pytest.raises(wire.WireError):
        wire.decode_reply(wire.encode((replace(OUTCOME, **fields), False)))


@pytest.mark.parametrize(
    "data",
    [
        b"",
        REPLY[:-1],
        message(["array", "object", [1]], bytes(8)),
        message(["array", "f4,(", [1]], bytes(8)),
        message(["array", "float32", [-1]], bytes(8)),
        message(["array", "float32", [10**30]]),
        message(["array", "float32", [0, 10**30]]),
        message(["eval", {}]),
        message(["dict", [[1, 2]]]),
        struct.pack("<Q", 200_000) + b'["list",[' * 20_000,
    ],
    ids=range(10),
)
def test_malformed_bytes_are_refused(data):
    with pytest.raises(wire.WireError):
        wire.decode(data)


@given(st.integers(0, len(REPLY)), st.integers(0, 4), st.binary(max_size=4))
def test_a_damaged_reply_is_an_outcome_or_refused(start, length, insert):
    outcome_or_refusal(REPLY[:start] + insert + REPLY[start + length :])


@given(st.sampled_from(sorted(vars(OUTCOME))), nested(SCALARS | WORDS))
def test_any_json_in_any_field_is_an_outcome_or_refused(field, node):
    header = ["tuple", [["Outcome", {"status": "ok", field: node}], False]]
    outcome_or_refusal(message(header, bytes(64)))
