"""What an input array holds, and what ordinary values of that kind look like."""

from collections.abc import Mapping
from enum import StrEnum

import numpy as np

from kerneldiff.operations.maths import log_softmax
from kerneldiff.worker.protocol import Array


class Kind(StrEnum):
    ACTIVATION = "activation"
    QUERY = "query"
    KEY = "key"
    VALUE = "value"
    LOGITS = "logits"
    LOG_PROBABILITIES = "log-probabilities"
    PROBABILITIES = "probabilities"
    LOG_LIKELIHOOD = "log-likelihood"  # Of one token or answer, not of every class.
    LOG_DECAY = "log-decay"
    DECAY = "decay"  # A multiplier in (0, 1].
    FRACTION = "fraction"  # Such as the delta rule's beta.
    INPUT_GATE = "input gate"  # Before its sigmoid or exponential, like the next.
    FORGET_GATE = "forget gate"
    STEP = "step"  # A state-space model's dt.
    RATE = "rate"  # A state-space model's A.
    STATE = "state"
    GAIN = "gain"
    MATRIX = "matrix"
    BIAS = "bias"
    POSITIVE = "positive"
    COSINE = "cosine"
    SINE = "sine"
    BINARY = "binary"  # Labels of 0 and 1, as floats.
    MASK = "mask"
    LABELS = "labels"
    SEGMENTS = "segments"
    OFFSETS = "offsets"  # Cumulative sequence lengths.
    LENGTHS = "lengths"
    STARTS = "starts"
    PAGES = "pages"
    POSITIONS = "positions"
    GROUP_SIZES = "group sizes"
    COUNT = "count"  # How many sequences there are.
    PHASES = "phases"  # Where the decode, prefill and mixed sequences of a batch end.
    INDICES = "indices"
    EXPERTS = "experts"  # Those that a token is sent to.
    INT8 = "int8 codes"
    E4M3 = "float8 e4m3 codes"
    E5M2 = "float8 e5m2 codes"
    NIBBLES = "packed four-bit codes"
    SCALE = "scales"
    EXPONENT = "scales as exponents"
    ZERO_POINT = "zero points"


DISTRIBUTIONS = (Kind.LOGITS, Kind.LOG_PROBABILITIES, Kind.PROBABILITIES)
SIGNALS = (Kind.ACTIVATION, Kind.QUERY, Kind.KEY, Kind.VALUE, *DISTRIBUTIONS)
WEIGHTS = (Kind.GAIN, Kind.MATRIX, Kind.BIAS)
DECAYS = (Kind.LOG_DECAY, Kind.DECAY)
INTEGERS = (
    Kind.LABELS,
    Kind.SEGMENTS,
    Kind.OFFSETS,
    Kind.LENGTHS,
    Kind.STARTS,
    Kind.PAGES,
    Kind.POSITIONS,
    Kind.GROUP_SIZES,
    Kind.COUNT,
    Kind.PHASES,
    Kind.INDICES,
    Kind.EXPERTS,
)
CODES = {
    Kind.INT8: "int8",
    Kind.E4M3: "float8_e4m3fn",
    Kind.E5M2: "float8_e5m2",
    Kind.NIBBLES: "uint8",
}
# These keep their own format, whatever the dtype under test.
FORMATS = CODES | {Kind.SCALE: "float32", Kind.EXPONENT: "uint8", Kind.ZERO_POINT: "int32"}
# These have no gradient.
CONSTANTS = (*INTEGERS, *FORMATS, Kind.MASK, Kind.BINARY, Kind.COSINE, Kind.SINE)


def ordinary(
    kind: Kind, shape: tuple[int, ...], sizes: Mapping[str, int], rng: np.random.Generator
) -> Array:
    """Benign values. Distributions are drawn as logits and decays as logarithms: see `encode`."""
    if kind in INTEGERS:
        return _integers(kind, shape, sizes, rng)
    normal = np.asarray(rng.standard_normal(shape))
    values: Array
    match kind:
        case Kind.LOG_DECAY | Kind.DECAY:
            values = -0.05 * np.abs(normal)
        case Kind.LOG_LIKELIHOOD:
            values = -np.exp(1 + 0.5 * normal)
        case Kind.INT8:
            values = np.clip(np.round(40 * normal), -127, 127)
        case Kind.E4M3 | Kind.E5M2:
            values = np.clip(100 * normal, -448, 448)
        case Kind.NIBBLES:
            values = rng.integers(0, 256, shape)
        case Kind.SCALE:
            values = 0.02 * np.exp(0.3 * normal)
        case Kind.EXPONENT:
            values = rng.integers(122, 128, shape)
        case Kind.ZERO_POINT:
            values = rng.integers(1, 8, shape)
        case Kind.FRACTION:
            values = 1 / (1 + np.exp(-normal))
        case Kind.FORGET_GATE:
            values = 4 + 0.5 * normal
        case Kind.STEP:
            values = 0.02 + 0.1 * np.abs(normal)
        case Kind.RATE:
            values = -np.exp(0.5 * normal)
        case Kind.GAIN | Kind.POSITIVE:
            values = np.exp(0.3 * normal)
        case Kind.MATRIX:
            values = normal / np.sqrt(min(shape[-2:], default=1))
        case Kind.BIAS | Kind.STATE:
            values = 0.3 * normal
        case Kind.COSINE | Kind.SINE:
            # Not seeded by role: a cosine and its sine must share their angles.
            angles = np.random.default_rng(0).uniform(0, 2 * np.pi, shape)
            if len(shape) > 2 and shape[0] == sizes["B"]:
                angles[1:] = angles[0]  # The rows of a plain batch share their positions.
            values = np.cos(angles) if kind is Kind.COSINE else np.sin(angles)
        case Kind.BINARY:
            values = 1.0 * (normal > 0)
        case Kind.MASK:
            values = np.array(normal > -0.7, dtype=np.float64)
            values[..., :1] = 1  # Leaves no row empty, even under a causal mask.
        case _:
            values = normal
    return np.array(values, dtype=np.float64)


def encode(kind: Kind, values: Array) -> Array:
    """From the space in which stress is applied to the one that the callable takes."""
    if kind in (Kind.LOG_PROBABILITIES, Kind.PROBABILITIES):
        values = log_softmax(values)
    return np.exp(values) if kind in (Kind.PROBABILITIES, Kind.DECAY) else values


def _integers(
    kind: Kind, shape: tuple[int, ...], sizes: Mapping[str, int], rng: np.random.Generator
) -> Array:
    """Drawn so that offsets, lengths and page tables agree with each other."""
    count, last = int(np.prod(shape)), shape[-1] if shape else 1
    tokens, keys = sizes["T"], sizes["S"]
    match kind:
        case Kind.LABELS:
            values = rng.integers(0, sizes["C"], count)
            values[1:4] = values[count // 2]  # Contrastive losses need equal labels.
            values[0], values[-1] = 0, sizes["C"] - 1
        case Kind.SEGMENTS:
            values = np.resize(np.arange(last) >= _cuts(last, 2)[1], count)
        case Kind.OFFSETS:
            values = np.resize(_cuts(tokens, max(last - 1, 1)), count)
        case Kind.GROUP_SIZES:
            values = np.resize(np.diff(_cuts(tokens, last)), count)
        case Kind.LENGTHS:
            values = np.resize([keys, keys - 3 * keys // 10], count)
        case Kind.STARTS:
            values = np.resize([0, keys // 16], count)
        case Kind.PAGES:
            values = np.resize(rng.permutation(sizes["P"]), count)
        case Kind.POSITIONS:
            values = np.resize(np.arange(last), count)
        case Kind.EXPERTS:
            ranked = np.argsort(rng.random((count // last, sizes["E"])), axis=-1)
            values = ranked[:, np.arange(last) % sizes["E"]]
        case Kind.COUNT:
            values = np.full(count, sizes["Q"])
        case Kind.PHASES:
            values = np.resize([0, 0, sizes["Q"]], count)
        case _:
            values = np.arange(count) % 2
    return np.array(values, dtype=np.int64).reshape(shape)


def _cuts(total: int, parts: int) -> Array:
    """Boundaries of unequal parts, none of them on a block's edge."""
    return np.asarray(np.round(total * np.linspace(0, 1, parts + 1) ** 0.73), dtype=np.int64)
