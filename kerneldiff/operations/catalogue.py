"""Every operation, those with the more particular names and inputs first."""

from kerneldiff.operations import (
    attention,
    cross_entropy,
    dequantisation,
    divergence,
    experts,
    normalisation,
    optimisers,
    preference,
    quantisation,
    softmax,
)
from kerneldiff.operations.activation import ACTIVATIONS
from kerneldiff.operations.convolution import CAUSAL_CONVOLUTION
from kerneldiff.operations.delta_rule import DELTA_RULE
from kerneldiff.operations.grouped_matmul import GROUPED_MATMUL
from kerneldiff.operations.linear_attention import LINEAR_ATTENTION
from kerneldiff.operations.rotary import ROTARY
from kerneldiff.operations.sampling import TOP_K_TOP_P
from kerneldiff.operations.state_space import STATE_SPACE

OPERATIONS = (
    DELTA_RULE,
    LINEAR_ATTENTION,
    STATE_SPACE,
    attention.PAGED_ATTENTION,
    attention.PACKED_DECODING,
    attention.ATTENTION,
    ROTARY,
    preference.DPO,
    preference.LINEAR_DPO,
    preference.GRPO,
    preference.GRPO_OF_LOGITS,
    preference.LINEAR_GRPO,
    cross_entropy.BINARY_CROSS_ENTROPY,
    cross_entropy.LINEAR_CROSS_ENTROPY,
    cross_entropy.CROSS_ENTROPY,
    cross_entropy.SOFT_CROSS_ENTROPY,
    divergence.TOTAL_VARIATION,
    divergence.JENSEN_SHANNON,
    divergence.KL_DIVERGENCE,
    experts.MIXTURE_OF_EXPERTS,
    experts.ROUTING,
    TOP_K_TOP_P,
    softmax.LOGSUMEXP,
    softmax.LOG_SOFTMAX,
    softmax.SOFTMAX,
    normalisation.GROUP_NORM,
    normalisation.GATED_RMS_NORM,
    normalisation.GATED_LAYER_NORM,
    normalisation.RMS_NORM,
    normalisation.L2_NORM,
    normalisation.LAYER_NORM,
    CAUSAL_CONVOLUTION,
    GROUPED_MATMUL,
    optimisers.ADAM,
    optimisers.LION,
    optimisers.NEWTON_SCHULZ,
    *ACTIVATIONS,
    dequantisation.FLOAT8_MATMUL,
    dequantisation.SCALED_MATMUL,
    dequantisation.WEIGHT_ONLY_MATMUL,
    dequantisation.MX_DEQUANTISATION,
    dequantisation.PACKED_DEQUANTISATION,
    dequantisation.FLOAT8_DEQUANTISATION,
    dequantisation.DEQUANTISATION,
    quantisation.FLOAT8_SCALE_CHOICE,
    quantisation.SCALE_CHOICE,
    quantisation.QUANTISATION,
)
