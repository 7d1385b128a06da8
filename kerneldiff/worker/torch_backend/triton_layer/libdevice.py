"""CUDA's maths library in NumPy. Each function computes in float64; the caller rounds."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ...failures import Unavailable
from ...protocol import Array


def _special(name: str) -> Callable[[Array], Any]:
    return lambda x: getattr(torch.special, name)(torch.from_numpy(x)).numpy()


def _round_away(x: Array) -> Any:
    return np.trunc(x + np.copysign(0.5, x))


_SAME_NAME = (
    "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh floor ceil trunc "
    "rint fabs abs fmod fmax fmin hypot copysign signbit isnan isinf isfinite add"
)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    **{name: _special(name) for name in ("erf", "erfc", "erfcx", "erfinv")},
    **dict.fromkeys(("nearbyint", "llrint", "float2int"), np.rint),
    **dict.fromkeys(("round", "llround"), _round_away),
    **dict.fromkeys(("pow", "powi"), np.power),
    **dict.fromkeys(("div", "divide"), np.divide),
    **dict.fromkeys(("ldexp", "scalbn"), lambda x, n: x * np.exp2(n)),
    "lgamma": _special("gammaln"),
    "normcdf": _special("ndtr"),
    "normcdfinv": _special("ndtri"),
    "finite": np.isfinite,
    "sub": np.subtract,
    "mul": np.multiply,
    "fma": lambda x, y, z: x * y + z,
    "rcp": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp10": lambda x: 10**x,
    "sinpi": lambda x: np.sin(np.pi * x),
    "cospi": lambda x: np.cos(np.pi * x),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
}


def plain_name(symbol: str) -> str:
    """`__nv_fast_expf` is exp, and `__nv_fdiv_rn` is div."""
    name = re.sub(r"^__nv_(fast_)?|_rn$", "", symbol)
    spellings = (name, re.sub("[fd]$", "", name), re.sub("^[fd]|f$", "", name))
    return next((spelling for spelling in spellings if spelling in _FUNCTIONS), name)


def function(name: str) -> Callable[..., Array]:
    if name not in _FUNCTIONS:
        raise Unavailable(f"the interpreter lacks the device function {name}")
    return lambda *args: np.asarray(_FUNCTIONS[name](*(x.astype(np.float64) for x in args)))
