"""Every operation, those with the more particular names and inputs first."""

from kerneldiff.operations import attention, cross_entropy, divergence, normalisation, softmax
from kerneldiff.operations.activation import ACTIVATIONS
from kerneldiff.operations.convolution import CAUSAL_CONVOLUTION
from kerneldiff.operations.delta_rule import DELTA_RULE
from kerneldiff.operations.grouped_matmul import GROUPED_MATMUL
from kerneldiff.operations.linear_attention import LINEAR_ATTENTION
from kerneldiff.operations.state_space import STATE_SPACE

OPERATIONS = (
    DELTA_RULE,
    LINEAR_ATTENTION,
    STATE_SPACE,
    attention.PAGED_ATTENTION,
    attention.ATTENTION,
    cross_entropy.LINEAR_CROSS_ENTROPY,
    cross_entropy.CROSS_ENTROPY,
    divergence.JENSEN_SHANNON,
    divergence.KL_DIVERGENCE,
    softmax.LOGSUMEXP,
    softmax.LOG_SOFTMAX,
    softmax.SOFTMAX,
    normalisation.GROUP_NORM,
    normalisation.RMS_NORM,
    normalisation.L2_NORM,
    normalisation.LAYER_NORM,
    CAUSAL_CONVOLUTION,
    GROUPED_MATMUL,
    *ACTIVATIONS,
)
