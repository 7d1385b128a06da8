"""PyTorch operations in float64.

Every float is held in float64 but goes on claiming the type that it would have had, so a
release's checks and branches on dtypes go as they do natively, and only the rounding is gone.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any

import torch

from ..failures import Unavailable
from .session import Session
from .tensors import NARROW, claim, claimed_dtype

_FLOATS = (*NARROW, torch.float64)
_WRITES = re.compile(r"\w*[^_]_|__(set|i)\w+")
DRAWS = re.compile(
    r"randn?(_like)?|normal|(kaiming_)?(uniform|normal)_|(exponential|cauchy|log_normal)_"
)
_NAMED_CASTS = {
    "float": torch.float32,
    "half": torch.float16,
    "bfloat16": torch.bfloat16,
    "double": torch.float64,
}


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (tuple, list)):
        for item in value:
            yield from tensors_in(item)


def run_wide(
    session: Session, function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    given = (*args, *kwargs.values())
    floats = [t for t in tensors_in(given) if t.dtype in _FLOATS]
    named = next((item for item in given if isinstance(item, torch.dtype)), None)
    if name == "view" and named is not None:
        return _reinterpret(session, args[0], named)
    if DRAWS.fullmatch(name) and not any(t.requires_grad and name == "normal" for t in floats):
        return _draw(session, function, name, args, kwargs)
    if name in _NAMED_CASTS:
        function, named = torch.Tensor.double, _NAMED_CASTS[name]
    elif name in ("to", "type_as") and named is None:
        model = next(tensors_in(given[1:]), args[0])
        named = claimed_dtype(model, session)

    writes = "out" in kwargs or bool(_WRITES.fullmatch(name))
    result = function(
        *(_widen(item, tensors=place > 0 or not writes) for place, item in enumerate(args)),
        **{key: _widen(item, tensors=key != "out") for key, item in kwargs.items()},
    )
    is_unchanged = named in _FLOATS and floats and result is floats[0] and not writes
    if is_unchanged and claimed_dtype(result, session) != named:
        result = result.clone()  # A real cast copies, and the release may write into that.
    for tensor in tensors_in(result):
        if tensor.dtype == torch.float64 and not any(tensor is other for other in floats):
            claim(tensor, named if named in _FLOATS else _promoted(floats, session))
    return result


def _draw(
    session: Session, function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """In the native run's type, because another type gets other numbers from the same seed."""

    def narrow(item: Any) -> Any:
        is_float = isinstance(item, torch.Tensor) and item.dtype in _FLOATS
        return item.detach().to(claimed_dtype(item, session)) if is_float else item

    torch.set_default_dtype(torch.float32)
    try:
        drawn = function(*map(narrow, args), **{key: narrow(v) for key, v in kwargs.items()})
    finally:
        torch.set_default_dtype(torch.float64)
    filled = (
        next(tensors_in((*args, *kwargs.values()))) if name.endswith("_") else kwargs.get("out")
    )
    if filled is None:
        return claim(drawn.detach().double().requires_grad_(drawn.requires_grad), drawn.dtype)
    filled.detach().copy_(drawn)
    return filled


def _widen(item: Any, tensors: bool) -> Any:
    if isinstance(item, torch.dtype):
        return torch.float64 if item in NARROW else item
    if tensors and isinstance(item, torch.Tensor) and item.dtype in NARROW:
        return claim(item.double(), item.dtype)  # Made on import, or from NumPy.
    return item


def _promoted(floats: list[Any], session: Session) -> Any:
    deciding = [tensor for tensor in floats if tensor.dim()] or floats
    claims = {claimed_dtype(tensor, session) for tensor in deciding} or {torch.float32}
    return functools.reduce(torch.promote_types, claims)


def _reinterpret(session: Session, tensor: Any, dtype: Any) -> Any:
    if claimed_dtype(tensor, session) == dtype:
        return tensor
    if tensor.dtype in _FLOATS or dtype in _FLOATS:
        raise Unavailable("it reinterprets the bits of floats")
    return tensor.view(dtype)
