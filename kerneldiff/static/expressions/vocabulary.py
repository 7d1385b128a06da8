"""One name for each operation and dtype, whichever library spells it."""

import re
from functools import lru_cache


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ARRAY_LIBRARIES = words(
    "jax torch triton numpy scipy flax chex einops cupy cuda cutlass tilelang helion jax_triton mlx"
)

SYNONYMS = {
    **dict.fromkeys(["clamp", "clampf", "hardtanh"], "clip"),
    **dict.fromkeys(["astype", "convert_element_type"], "cast"),
    **dict.fromkeys(["fmax", "clamp_min"], "maximum"),
    **dict.fromkeys(["fmin", "clamp_max"], "minimum"),
    **dict.fromkeys(["mul", "multiply"], "*"),
    **dict.fromkeys(["div", "divide", "true_divide", "truediv"], "/"),
    **dict.fromkeys(["sub", "subtract"], "-"),
    **dict.fromkeys(["pow", "power"], "**"),
    **dict.fromkeys(["cat", "concat"], "concatenate"),
    **dict.fromkeys(["range", "static_range", "range_constexpr"], "builtins.range"),
    **dict.fromkeys(["select", "if_then_else"], "where"),
    **dict.fromkeys(["sync_threads", "sync_warp", "thread_barrier", "debug_barrier"], "barrier"),
    **dict.fromkeys(["thread_idx", "block_idx", "bid", "get_thread_binding"], "program_id"),
    **dict.fromkeys(["ceildiv", "ceil_div"], "cdiv"),
    **{f"__{name}": f"fast_{name}" for name in ("exp", "exp10", "log", "log2", "sin", "cos")},
    "rcp_approx": "fast_reciprocal",
    "add": "+",
    "amax": "max",
    "amin": "min",
    "logsigmoid": "log_sigmoid",
    "absolute": "abs",
}
KEYWORD_SYNONYMS = {"dim": "axis", "keepdim": "keepdims", "keep_dims": "keepdims"}
KEYWORD_SYNONYMS |= {"a_min": "min", "a_max": "max", "new_dtype": "dtype"}
KEYWORD_SYNONYMS |= {"extra_mask": "mask", "padding_mode": "padding_option"}

# Where one kernel language means something else by a name than the array libraries do.
DIALECTS = {
    ("tilelang", "max"): "maximum",
    ("tilelang", "min"): "minimum",
    ("tilelang", "reduce_max"): "max",
    ("tilelang", "reduce_sum"): "sum",
    ("cutlass", "max"): "maximum",
    ("cutlass", "min"): "minimum",
}

# The keywords that the arguments after the first stand for.
PARAMETERS = {
    "clip": ("min", "max"),
    "load": ("mask", "other"),
    **dict.fromkeys(["alloc_fragment", "alloc_shared", "alloc_local"], ("dtype",)),
    **dict.fromkeys(["tril", "triu"], ("diagonal",)),
    **dict.fromkeys(["sum", "mean", "max", "min", "cumsum", "softmax", "logsumexp"], ("axis",)),
}
CASTS_GIVEN_A_DTYPE = frozenset(["to", "type", "asarray", "array", "as_tensor"])
CAST_METHODS = {"float": "float32", "half": "float16", "double": "float64"}
CAST_METHODS |= {"long": "int64", "int": "int32", "bfloat16": "bfloat16"}

# Seen on a local, these mark it as an array.
ARRAY_METHODS = words(
    """astype clamp clamp_ clip clamp_min clamp_max exp exp_ log1p sqrt rsqrt sigmoid softmax cumsum
    masked_fill masked_fill_ matmul mean sum pow tril triu unsqueeze transpose permute reshape
    nan_to_num logsumexp log_softmax amax amin addcmul_ mul_ add_ div_ sub_ float half bfloat16
    type_as gather scatter_ abs norm var tanh swapaxes"""
)
# These move values about, or ask about them, and compute nothing.
LAYOUT = words(
    """contiguous clone copy detach reshape view unsqueeze squeeze expand expand_as expand_dims
    broadcast_to flatten ravel unflatten to cpu cuda numpy item tolist asarray array tensor
    as_tensor from_numpy device_put with_sharding_constraint stop_gradient multiple_of
    max_contiguous"""
)
COMPUTING = re.compile(
    r"(log|exp)(2|10|1p|m1)?|r?sqrt|abs|sign|square|reciprocal|(a|arc)?(sin|cos|tan)h?|erf\w*"
    r"|\w*(sigmoid|softmax|softplus|sumexp|addexp|elu|silu|norm|cumsum|cumprod|matmul|conv\dd)"
    r"|sum|mean|var|std|prod|p?max|p?min|maximum|minimum|argmax|argmin|psum\w*|pmean|all_gather"
    r"|dot\w*|b?mm|\w*add\w*mm|addc\w+|lerp|einsum|outer|linear|solve\w*|\w+_solve|inv|cholesky"
    r"|where|clip|masked_fill|tri[lu]|eye|arange|\w*iota|floor|ceil|round|cdiv|remainder|fma"
    r"|load|store|atomic_\w+|gather|scatter\w*|take\w*|index_\w+|dynamic_\w*slice\w*|ds|dslice"
    r"|pad|roll|flip|sort|argsort|topk|top_k|one_hot|\w*scan|fori_loop|make_block_ptr|advance"
    r"|trans|transpose|swapaxes|permute|nan_to_num|\w+_attention|\w*cross_entropy\w*"
    r"|gemm\w*|\w*mma\w*|reduce\w*|warp_reduction\w*|shuffle_\w+|fast_\w+"
)
OPERATORS = words("+ - * / // % ** @ << >> neg")
COMPARISONS = words("< <= == !=")
COMMUTATIVE = words("+ * & | ^ == != maximum minimum")

_DTYPE = re.compile(r"(b?float|u?int|complex)(\d+)\w*|bool_?")
_DTYPE_SYNONYMS = CAST_METHODS | {"float_": "float64", "short": "int16", "bool_": "bool"}
_PRECISIONS = {"default": 1, "fastest": 1, "bfloat16": 1, "medium": 1, "tf32": 2, "high": 3}
_PRECISIONS |= {"tensorfloat32": 2, "bf16x3": 2, "tf32x3": 3, "bf16x6": 3}
_PRECISIONS |= {"highest": 4, "float32": 4, "ieee": 4, "true": 2, "false": 4}


@lru_cache(maxsize=10_000)
def dtype_name(name: str) -> str | None:
    """`float32` for `torch.float` or `jax.numpy.float32`; None if the name is no dtype."""
    library, _, last = name.rpartition(".")
    last = last.lower()
    if library and library != "builtins":
        last = _DTYPE_SYNONYMS.get(last, last)
    return last if _DTYPE.fullmatch(last) else None


def dtype_bits(dtype: str) -> int | None:
    found = _DTYPE.fullmatch(dtype)
    return int(found[2]) if found and found[2] else None


def precision_level(name: str) -> int | None:
    """Higher is more exact. True and False are those of `allow_tf32`."""
    return _PRECISIONS.get(name.lower())
