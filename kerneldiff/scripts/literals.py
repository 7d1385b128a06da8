"""Arrays and other arguments as short Python expressions."""

import base64
import keyword
import math
import textwrap
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from kerneldiff.engine import rounded
from kerneldiff.scripts.excerpts import Excerpts
from kerneldiff.support import WIDTH
from kerneldiff.worker.protocol import (
    Array,
    Build,
    DType,
    Namespace,
    RandomKey,
    Reference,
    Tensor,
    Value,
)

_MOST_SPELLED = 300  # Numbers in one array; a larger one is compressed.
_SEEDED = {
    "torch": "torch.Generator(device).manual_seed",
    "jax": "jax.random.PRNGKey",
    "numpy": "np.random.default_rng",
}


def numbers(values: Array, digits: int) -> str:
    return f"[{', '.join(_number(float(f'{value:.{digits}g}')) for value in values)}]"


def _number(value: float) -> str:
    if math.isfinite(value):
        return min(
            repr(value), f"{value:.17g}", f"{value:g}", key=lambda t: (float(t) != value, len(t))
        )
    return "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf"


def pattern_of(data: Array) -> Array:
    """The smallest corner that gives the whole when it is repeated."""
    for axis, length in enumerate(data.shape):
        rows = np.moveaxis(data, axis, 0)
        periods = range(1, min(length // 2, 16) + 1)
        repeats = (p for p in periods if np.array_equal(rows[p:], rows[:-p], equal_nan=True))
        data = np.moveaxis(rows[: next(repeats, length)], 0, axis)
    return data


def is_name(text: str) -> bool:
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in text.split("."))


def wrapped(line: str) -> list[str]:
    """Only for code whose spaces lie inside brackets and outside strings."""
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    return textwrap.wrap(
        line, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


@dataclass
class Speller:
    """For one framework. Collects the imports that its expressions need."""

    framework: str
    imports: dict[str, None] = field(default_factory=dict)
    excerpts: Excerpts = field(default_factory=Excerpts)

    def need(self, *modules: str) -> None:
        self.imports |= dict.fromkeys(f"import {module}" for module in modules)

    def value(self, value: Value) -> str:
        match value:
            case Tensor():
                return self.laid_out(self.array(value), value)
            case DType(name):
                return self.dtype(name)
            case RandomKey(seed):
                return f"{_SEEDED[self.framework]}({seed})"
            case Reference():
                return self.reference(value)
            case Build(of, arguments):
                return f"{self.reference(of)}({self.keywords(arguments)})"
            case Namespace(attributes):
                self.need("types")
                return f"types.SimpleNamespace({self.keywords(attributes)})"
            case tuple():
                return f"({', '.join(map(self.value, value))}{',' * (len(value) == 1)})"
            case list():
                return f"[{', '.join(map(self.value, value))}]"
            case dict():
                return f"{{{', '.join(f'{k!r}: {self.value(v)}' for k, v in value.items())}}}"
            case float() if not math.isfinite(value):
                return _number(value)
        return repr(value)

    def keywords(self, arguments: Mapping[str, Value]) -> str:
        return ", ".join(f"{name}={self.value(value)}" for name, value in arguments.items())

    def dtype(self, name: str) -> str:
        if self.framework == "torch":
            return f"torch.{name}"
        return f"{self._arrays}.{'bool_' if name == 'bool' else name}"

    def converted(self, array: str, dtype: str) -> str:
        if self.framework == "torch":
            return f"torch.tensor({array}, dtype={self.dtype(dtype)}, device=device)"
        return f"{self._arrays}.array({array}, {self.dtype(dtype)})"

    @property
    def _arrays(self) -> str:
        return "jnp" if self.framework == "jax" else "np"

    def laid_out(self, array: str, like: Tensor) -> str:
        """Converted, with the tensor's dtype and strides."""
        shape, strides = like.data.shape, like.strides
        if strides is None or self.framework == "jax":
            return self.converted(array, like.dtype)
        memory_of = self.excerpts.add("values", "memory_of")
        memory = self.converted(f"{memory_of}(np.array({array}), {strides})", like.dtype)
        if self.framework == "torch":
            return f"{memory}.as_strided({shape}, {strides})"
        steps = tuple(step * like.data.itemsize for step in strides)
        return f"np.lib.stride_tricks.as_strided({memory}, {shape}, {steps})"

    def reference(self, reference: Reference) -> str:
        self.need("pkgutil")
        return f"pkgutil.resolve_name({f'{reference.module}:{reference.qualname}'!r})"

    def array(self, tensor: Tensor) -> str:
        data = tensor.data
        pattern = pattern_of(data)
        if pattern.size == 1 < data.size:
            return f"np.full({data.shape}, {_element(pattern.item(), tensor.dtype)})"
        if pattern.size > _MOST_SPELLED:
            text = self._compressed(pattern)
        else:
            text = _nested(pattern, tensor.dtype)
        if pattern.shape == data.shape:
            return text
        pairs = list(zip(data.shape, pattern.shape, strict=True))
        times = tuple(math.ceil(whole / part) for whole, part in pairs)
        cut = ", ".join(f":{whole}" for whole, _ in pairs)
        return f"np.tile({text}, {times})" + f"[{cut}]" * any(w % p for w, p in pairs)

    def _compressed(self, data: Array) -> str:
        self.need("base64", "zlib")
        text = base64.b64encode(zlib.compress(data.tobytes(), 9)).decode()
        pieces = " ".join(f'"{text[i : i + 88]}"' for i in range(0, len(text), 88))
        raw = f"zlib.decompress(base64.b64decode( {pieces} ))"
        return f'np.frombuffer({raw}, "{data.dtype.str}").reshape({data.shape})'


def _nested(data: Array, dtype: str) -> str:
    if data.ndim == 0:
        return _element(data.item(), dtype)
    return _list(_nested(np.asarray(row), dtype) for row in data)


def _list(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def _element(value: float, dtype: str) -> str:
    """With the fewest digits that give it back in the dtype."""
    if not isinstance(value, float):
        return repr(value)
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return _number(next((x for x in candidates if rounded(np.array(x), dtype) == value), value))
