"""Each definition against an independent one: SciPy's, JAX's, or another form of the algebra."""

import jax
import numpy as np
import pytest
from autograd import grad
from scipy import linalg, signal, special, stats
from scipy.spatial.distance import jensenshannon

from kerneldiff.operations.base import Problem
from kerneldiff.operations.catalogue import OPERATIONS
from tests.operations import test_quantisation, training_answers

BY_NAME = {operation.name: operation for operation in OPERATIONS}
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape)


X, Y, GAIN, BIAS = normal(2, 5, 12), normal(2, 5, 12), normal(12), normal(12)
Q, K, V = normal(2, 9, 4, 6), normal(2, 9, 2, 6), normal(2, 9, 2, 6)
UNIT_K = K / np.linalg.norm(K, axis=-1, keepdims=True)
GATE, BETA = -np.abs(normal(2, 9, 2, 1)), special.expit(normal(2, 9, 2, 1))
LABELS = rng.integers(0, 12, (2, 5))
MATRIX, TAPS, EXPERTS = normal(12, 12), normal(12, 4), normal(3, 12, 7)
ATTENTION_BIAS, SEGMENTS = normal(2, 4, 9, 9), np.tile(np.arange(9) // 4, (2, 1))
PAGES, TABLE = normal(2, 6, 3, 2, 6), rng.permutation(6).reshape(2, 3)
SIZES, LENGTHS = np.array([2, 0, 3]), np.array([9, 5])
QKV = {"query": Q, "key": K, "value": V}
STEPS, RATES = np.abs(normal(2, 9, 2, 1)), -np.abs(normal(2, 1, 1))


def per_head(function, *arrays):
    batches, _, heads, _ = arrays[0].shape
    rows = [[function(*(x[b, :, h] for x in arrays)) for h in range(heads)] for b in range(batches)]
    return np.swapaxes(np.array(rows), 1, 2)


def decays(gate):
    total = np.cumsum(gate[:, 0])
    return np.tril(np.exp(total[:, None] - total))


def quadratic_form(q, k, v, gate):
    return (q @ k.T * decays(gate)) @ v


def triangular_form(q, k, v, gate, beta):
    system = np.eye(len(q)) + beta * np.tril(k @ k.T * decays(gate), -1)
    return quadratic_form(q, k, linalg.solve_triangular(system, beta * v, lower=True), gate)


def softmax_attention(scores, sinks=None):
    if sinks is not None:
        extra = np.broadcast_to(sinks[:, None, None], (*scores.shape[:3], 1))
        scores = np.concatenate([scores, extra], axis=-1)
    weights = special.softmax(scores, axis=-1)[..., :9]
    return np.einsum("bhts,bshv->bthv", weights, V.repeat(2, axis=2))


def losses(logits):
    return -np.take_along_axis(special.log_softmax(logits, -1), LABELS[..., None], -1)[..., 0]


SCORES = np.einsum("bthk,bshk->bhts", Q, K.repeat(2, axis=2)) / 6**0.5
P_X, P_Y = special.softmax(X, -1), special.softmax(Y, -1)
attend = jax.nn.dot_product_attention

# Operation, arrays, options, the independent answer.
TABLE_OF_ANSWERS = [
    ("softmax", {"x": X}, {}, lambda: P_X),
    ("log-softmax", {"x": X}, {}, lambda: special.log_softmax(X, -1)),
    ("log-sum-exp", {"x": X, "mask": Y > -1}, {}, lambda: special.logsumexp(X, -1, b=Y > -1)),
    (
        "layer norm",
        {"x": X, "gain": GAIN, "bias": BIAS},
        {"epsilon": 0.0},
        lambda: stats.zscore(X, -1) * GAIN + BIAS,
    ),
    (
        "RMS norm",
        {"x": X},
        {"epsilon": 0.0},
        lambda: X / stats.pmean(np.abs(X), 2, axis=-1, keepdims=True),
    ),
    ("L2 norm", {"x": X}, {"epsilon": 0.0}, lambda: X / linalg.norm(X, axis=-1, keepdims=True)),
    (
        "group norm",
        {"x": X},
        {"epsilon": 0.0, "groups": 3},
        lambda: stats.zscore(X.reshape(2, 5, 3, 4), axis=(1, 3)),
    ),
    ("cross entropy", {"logits": X, "labels": LABELS}, {"reduction": "none"}, lambda: losses(X)),
    (
        "linear cross entropy",
        {"x": X, "weight": MATRIX, "labels": LABELS},
        {"reduction": "mean"},
        lambda: losses(X @ MATRIX).mean(),
    ),
    ("KL divergence", {"student": X, "teacher": Y}, {}, lambda: stats.entropy(P_Y, P_X, axis=-1)),
    (
        "KL divergence",
        {"student": 3 * X, "teacher": 3 * Y},
        {"temperature": 3.0, "direction": "reverse"},
        lambda: 9 * stats.entropy(P_X, P_Y, axis=-1),
    ),
    (
        "Jensen-Shannon divergence",
        {"student": X, "teacher": Y},
        {},
        lambda: jensenshannon(P_X, P_Y, axis=-1) ** 2,
    ),
    ("GELU", {"x": X}, {}, lambda: X * special.ndtr(X)),
    ("SiLU", {"x": X}, {}, lambda: X * special.expit(X)),
    ("sigmoid", {"x": X}, {}, lambda: special.expit(X)),
    ("log-sigmoid", {"x": X}, {}, lambda: special.log_expit(X)),
    ("softplus", {"x": X}, {}, lambda: special.softplus(X)),
    ("Mish", {"x": X}, {}, lambda: jax.nn.mish(X)),
    ("ELU", {"x": X}, {}, lambda: jax.nn.elu(X)),
    ("SwiGLU", {"x": X, "other": Y}, {}, lambda: jax.nn.silu(X) * Y),
    ("GeGLU", {"x": X, "other": Y}, {}, lambda: jax.nn.gelu(X, approximate=False) * Y),
    ("GLU", {"x": X}, {}, lambda: jax.nn.glu(np.roll(X, 6, -1))),
    (
        "causal convolution",
        {"x": X, "weight": TAPS},
        {},
        lambda: np.stack([signal.lfilter(TAPS[d, ::-1], 1, X[..., d]) for d in range(12)], -1),
    ),
    (
        "grouped matmul",
        {"rows": X[0], "matrices": EXPERTS, "sizes": SIZES},
        {},
        lambda: jax.lax.ragged_dot(X[0], EXPERTS, SIZES),
    ),
    (
        "softmax attention",
        QKV | {"bias": ATTENTION_BIAS},
        {"causal": True, "window": (3, 0)},
        lambda: attend(Q, K, V, ATTENTION_BIAS, is_causal=True, local_window_size=(3, 0)),
    ),
    (
        "softmax attention",
        QKV | {"segments": SEGMENTS},
        {},
        lambda: attend(Q, K, V, mask=SEGMENTS[:, None, :, None] == SEGMENTS[:, None, None]),
    ),
    (
        "softmax attention",
        QKV | {"sinks": BIAS[:4]},
        {"soft cap": 2.0},
        lambda: softmax_attention(2 * np.tanh(SCORES / 2), BIAS[:4]),
    ),
    (
        "paged attention",
        {"query": Q, "key": PAGES[0], "value": PAGES[1], "pages": TABLE, "lengths": LENGTHS},
        {},
        lambda: attend(
            Q,
            *(pages[TABLE].reshape(2, 9, 2, 6) for pages in PAGES),
            key_value_seq_lengths=LENGTHS.astype(np.int32),
        ),
    ),
    (
        "gated linear attention",
        {"query": V, "key": K, "value": V, "gate": GATE},
        {"scale": 1.0},
        lambda: per_head(quadratic_form, V, K, V, GATE),
    ),
    (
        "delta rule",
        {"query": K, "key": UNIT_K, "value": V, "gate": GATE, "beta": BETA},
        {"scale": 1.0},
        lambda: per_head(triangular_form, K, UNIT_K, V, GATE, BETA),
    ),
    (
        "state-space scan",
        {"x": V, "dt": STEPS, "A": RATES, "B": K, "C": UNIT_K},
        {},
        lambda: per_head(quadratic_form, UNIT_K, K, STEPS * V, STEPS * RATES[..., 0]),
    ),
    (
        "decoding over packed keys",
        {"query": Q[:, :1], "key": K[:1], "value": V[:1], "key offsets": np.array([0, 6, 9])},
        {"causal": True, "window": (3, 0)},
        lambda: jax.numpy.concatenate(
            [attend(Q[:1, :1], K[:1, 2:6], V[:1, 2:6]), attend(Q[1:, :1], K[:1, 6:], V[:1, 6:])]
        ),
    ),
    (
        "gated layer norm",
        {"x": X, "gate": Y, "gain": GAIN, "projection": MATRIX, "projection bias": BIAS},
        {"epsilon": 0.0, "activation": "sigmoid"},
        lambda: (stats.zscore(X, -1) * GAIN * special.expit(Y)) @ MATRIX + BIAS,
    ),
    (
        "gated RMS norm",
        {"x": X, "gate": Y},
        {"epsilon": 0.0, "norm first": False},
        lambda: (
            12**0.5 * (gated := X * jax.nn.silu(Y)) / linalg.norm(gated, axis=-1, keepdims=True)
        ),
    ),
    (
        "total variation distance",
        {"student": X, "teacher": Y},
        {"reduction": "batchmean"},
        lambda: np.mean(1 - np.minimum(P_X, P_Y).sum(-1)),
    ),
    (
        "cross entropy with soft labels",
        {"logits": X, "targets": P_Y},
        {},
        lambda: stats.entropy(P_Y, axis=-1) + stats.entropy(P_Y, P_X, axis=-1),
    ),
    (
        "binary cross entropy",
        {"logits": X, "targets": Y > 0},
        {},
        lambda: -stats.bernoulli.logpmf(1 * (Y > 0), special.expit(X)),
    ),
    *training_answers.ANSWERS,
]
each_answer = pytest.mark.parametrize(
    ("name", "arrays", "options", "independent"),
    TABLE_OF_ANSWERS,
    ids=[row[0] for row in TABLE_OF_ANSWERS],
)


def first_output(name, arrays, options):
    return next(iter(BY_NAME[name].define(Problem(arrays, options)).values()))


def test_every_operation_has_an_independent_answer():
    assert {row[0] for row in TABLE_OF_ANSWERS} | test_quantisation.NAMES == BY_NAME.keys()


@each_answer
def test_it_agrees_with_an_independent_definition(name, arrays, options, independent):
    ours, theirs = first_output(name, arrays, options), independent()
    tolerance = 2e-5 if isinstance(theirs, jax.Array) else 1e-11  # JAX computes in float32.
    np.testing.assert_allclose(np.ravel(ours), np.ravel(theirs), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "arrays", "options"),
    [row[:3] for row in TABLE_OF_ANSWERS if BY_NAME[row[0]].inputs[0].gradient],
)
def test_its_gradients_are_its_slopes(name, arrays, options):
    directions = np.random.default_rng(1)
    weights = directions.standard_normal(np.shape(first_output(name, arrays, options)))
    fixed = {spec.role for spec in BY_NAME[name].inputs if not spec.gradient}
    for role, array in arrays.items():
        if array.dtype.kind == "f" and role not in fixed:

            def total(x, role=role):
                return (first_output(name, arrays | {role: x}, options) * weights).sum()

            step = 1e-6 * directions.standard_normal(array.shape)
            rise = (total(array + step) - total(array - step)) / 2
            assert np.sum(grad(total)(array) * step) == pytest.approx(rise, rel=1e-5), role


@pytest.mark.parametrize(
    ("name", "arrays", "options", "undecided"),
    [
        ("top-k and top-p", {"x": [[[3.0, 1, 1, 0]]]}, {"k": 2}, [False, True, True, False]),
        ("top-k and top-p", {"x": np.log([[[0.5, 0.3, 0.2]]])}, {"p": 0.8}, [False, False, True]),
        (
            "expert routing",
            {"logits": [[2.0, 1, 1], [2, 1, 0]]},
            {"k": 2},
            [True, True, False, False],
        ),
        (
            "Lion step",
            {"parameter": [1.0, 1], "gradient": [-9.0, 1], "first": [1.0, 1]},
            {},
            [True, False],
        ),
    ],
)
def test_it_has_no_answer_where_rounding_decides(name, arrays, options, undecided):
    arrays = {role: np.asarray(values) for role, values in arrays.items()}
    assert np.isnan(first_output(name, arrays, options)).ravel().tolist() == undecided
