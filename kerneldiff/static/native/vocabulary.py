"""C++'s and CUDA's names for the operations and dtypes that the rules know."""

import re
from functools import lru_cache

from kerneldiff.static.expressions.vocabulary import words

_DTYPES = {
    "float32": "float float2 float4 float32_t Float tfloat32_t",
    "float64": "double double2 float64_t",
    "float16": "half half2 __half __half2 Half half_t float16_t _Float16 __fp16 fp16_t",
    "bfloat16": """nv_bfloat16 __nv_bfloat16 nv_bfloat162 __nv_bfloat162 BFloat16 bfloat16_t bf16_t
        bfloat16 bfloat162 hip_bfloat16 __hip_bfloat16 __hip_bfloat162 __bf16""",
    "float8_e4m3fn": "__nv_fp8_e4m3 Float8_e4m3fn float_e4m3_t __hip_fp8_e4m3",
    "float8_e5m2": "__nv_fp8_e5m2 Float8_e5m2 float_e5m2_t __hip_fp8_e5m2",
    "int64": "long longlong longint longlongint ll ptrdiff_t ssize_t intptr_t Py_ssize_t",
    "uint64": "size_t unsignedlong unsignedlonglong unsignedlonglongint ull uintptr_t",
    "int32": "int signed signedint",
    "uint32": "unsigned unsignedint uint",
    "int16": "short shortint",
    "uint16": "unsignedshort ushort",
    "int8": "char signedchar",
    "uint8": "unsignedchar",
    "bool": "bool",
}
_DTYPE_OF = {name: dtype for dtype, names in _DTYPES.items() for name in names.split()}
_DTYPE_OF |= {f"{u}int{n}_t": f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)}

LIMITS = {"INFINITY": "inf", "HUGE_VALF": "inf", "CUDART_INF_F": "inf", "NAN": "nan"}
LIMITS |= {"FLT_MAX": "3.4028235e+38", "FLT_MIN": "1.1754944e-38", "FLT_EPSILON": "1.1920929e-07"}
LIMITS |= {"DBL_MAX": "1.7976931348623157e+308", "DBL_EPSILON": "2.220446049250313e-16"}
LIMITS |= {"true": "True", "false": "False", "nullptr": "None", "NULL": "None"}
THREAD_POSITIONS = words("threadIdx blockIdx blockDim gridDim")
OPERATORS = {"&&": "And", "and": "And", "||": "Or", "or": "Or", "!": "Not", "not": "Not"}
OPERATORS |= {"not_eq": "!=", "bitand": "&", "bitor": "|", "xor": "^"}
OPERATORS |= {"~": "BitInvert", "compl": "BitInvert"}

_MATHS = (
    r"(?:log|exp)(?:2|10|1p|m1)?|r?sqrt|a?(?:sin|cos|tan)h?|erfc?|pow|floor|ceil|round|rint|trunc"
    r"|fma|abs|max|min|isnan|isinf|isfinite"
)
MATHS = re.compile(rf"(?:f|h2?|__h)?({_MATHS})[f2]?")
FAST = re.compile(rf"__({_MATHS}|fdivide)f|fast_({_MATHS})")
ARITHMETIC = re.compile(r"__[fdh](add|sub|mul|div|rcp|r?sqrt|ma)[f2]?(?:_(r[nzud]))?")
CONVERSION = re.compile(r"__[a-z]+?(?:16)?2?2([a-z]+(?:16)?)2?(?:_(r[nzud]))?")
SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "fdivide": "/", "pow": "**", "ma": "fma"}
SIGNS |= {"max": "maximum", "min": "minimum"}
SYNONYMS = {"const_data_ptr": "data_ptr", "mutable_data_ptr": "data_ptr"}
ATOMIC = re.compile(r"(?:gpu|unsafe)?[aA]tomic(Add|Sub|Max|Min)(?:_block|_system|NoReturn)?")
BARRIER = re.compile(r"__sync(threads|warp)|__threadfence\w*|\w*_s_barrier|(cluster_)?sync")

ASSERTION = re.compile(r"assert|\w*(TORCH|TVM_FFI|FLASHINFER|XLA)_I?CHECK\w*|\w*_ASSERT\w*")
COMPARED = {"_EQ": "==", "_NE": "!=", "_LT": "<", "_LE": "<=", "_GT": ">", "_GE": ">="}
STATUS_CHECK = re.compile(r"\w*CHECK\w*|check_?\w*(?i:status|error)s?|\w+_(CALL|TRY|RETURN\w*)")
PLUMBING = re.compile(
    r"(cuda|hip)(?!Mem(set|cpy)|Launch|blas)[A-Z]\w*|\w*printf|print|f?puts|fflush|print_\w+|nvtx\w+"
    r"|\w*(WARN|LOG)(ING|_ONCE|_INFO|_DEBUG)?|\w*LAUNCH_CHECK|\w*STATIC_ASSERT\w*|RECORD_FUNCTION"
    r"|(get_?[cC]urrent_?\w*[sS]tream)|\w*(CUDA|Device|HIP)Guard\w*|CHECK_(DEVICE|CUDA|CPU)\w*"
    r"|\w*SetAttribute\w*|\w*SET_MaxDynamicSharedMemorySize"
)
TALKS = re.compile(r"\b(cout|cerr|clog)\b")


def dtype_named(text: str) -> str | None:
    """`float16` for `const at::Half`."""
    return _DTYPE_OF.get(type_name(text))


@lru_cache(maxsize=5_000)
def type_name(text: str) -> str:
    plain = re.sub(r"\b(const|volatile|typename|struct|__restrict__)\b|[\s*&]", "", text)
    return plain.rpartition("::")[2]
