"""The inputs that training produces are what they claim to be, and stay valid."""

import numpy as np
import pytest
from scipy import special

from kerneldiff.operations import Draft, Field, Kind, encode
from kerneldiff.operations.training import TRAINING_CASES

CASES = {case.title: case for case in TRAINING_CASES}
normal = np.random.default_rng(0).standard_normal
LABELS = np.array([3, 0, 7, 7])


def bent(title, *inputs):
    fields = [Field(role, kind, tuple(axes), values.copy()) for role, kind, axes, values in inputs]
    CASES[title].bend(
        Draft(fields, {}, "float32", np.random.default_rng(0)), CASES[title].magnitude
    )
    return [encode(field.kind, field.values) for field in fields]


def of_targets(logits):
    return special.softmax(logits, axis=-1)[np.arange(4), LABELS]


def test_confident_targets():
    given = ("logits", Kind.LOGITS, "TC", normal((4, 50))), ("labels", Kind.LABELS, "T", LABELS)
    assert of_targets(bent("confident targets", *given)[0]) == pytest.approx(0.999, abs=7e-4)


def test_confident_targets_behind_a_linear_layer():
    x, weight, _ = bent(
        "rows that predict their targets",
        ("x", Kind.ACTIVATION, "TD", normal((4, 64))),
        ("weight", Kind.MATRIX, "DC", normal((64, 50)) / 8),
        ("labels", Kind.LABELS, "T", LABELS),
    )
    assert (of_targets(x @ weight) > 0.9).all()


def test_only_the_target_becomes_one_hot():
    given = [(role, Kind.PROBABILITIES, "TC", normal((4, 9))) for role in ("student", "teacher")]
    student, teacher = bent("one-hot distributions", *given)
    assert (student > 0).all()
    np.testing.assert_array_equal(np.sort(teacher), np.tile(np.eye(9)[-1], (4, 1)))


def test_rows_get_their_own_angles():
    angles = np.tile(normal((5, 4)), (2, 1, 1))
    given = ("cos", Kind.COSINE, "BTK", np.cos(angles)), ("sin", Kind.SINE, "BTK", np.sin(angles))
    cos, sin = bent("positions that differ across the batch", *given)
    assert (cos[0] != cos[1]).all()
    np.testing.assert_allclose(np.hypot(cos, sin), 1)


def test_packed_documents():
    offsets, segments = bent(
        "packed documents",
        ("offsets", Kind.OFFSETS, "Q", np.array([0, 7, 9, 10])),
        ("segments", Kind.SEGMENTS, "BT", np.ones((2, 64), int)),
    )
    assert offsets.tolist() == [0, 1, 3, 10]
    assert (segments[0] != segments[1]).any()
    assert set(np.diff(segments).ravel()) == {0, 1}
