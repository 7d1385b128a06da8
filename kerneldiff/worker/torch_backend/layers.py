"""A layer's weights and state."""

from __future__ import annotations

import math
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..protocol import Call, Tensor
from ..state import arrays_of, is_state
from ..values import seeded_weight
from .session import Session
from .tensors import from_torch, to_torch, torch_dtype
from .widening import DRAWS, tensors_in


class _SeededDraws(TorchFunctionMode):  # type: ignore[misc]
    """Seeds each random draw: by the weight that it fills, if known, or else by its shape."""

    def __init__(self, names: Mapping[int, str]) -> None:
        super().__init__()
        self.drawn: list[Any] = []
        self._names = names
        self._counts: Counter[str] = Counter()

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if not DRAWS.fullmatch(getattr(function, "__name__", "")):
            return function(*args, **kwargs or {})
        name = self._names.get(len(self.drawn), "")
        self._counts[name] += 1
        torch.manual_seed(zlib.crc32(f"{name} {self._counts[name]}".encode()))
        self.drawn.append(function(*args, **kwargs or {}))
        return self.drawn[-1]


def with_own_weights(build: Callable[[], Any]) -> Any:
    """Built twice, so that a weight's values depend on its name, and not on what came before it."""
    with _SeededDraws({}) as first:
        layer = build()
    if not isinstance(layer, torch.nn.Module):
        return layer
    owners = {weight.untyped_storage().data_ptr(): n for n, weight in tensors_of(layer).items()}
    names = {
        place: owners.get(tensor.untyped_storage().data_ptr(), str(tuple(tensor.shape)))
        for place, drawn in enumerate(first.drawn)
        for tensor in tensors_in(drawn)
    }
    with _SeededDraws(names):
        return build()


def prepare(layer: Any, call: Call, session: Session) -> dict[str, Any]:
    """Sets its mode and weights. Gives the weights whose gradients are wanted."""
    layer.train(call.training)  # Some layers override it, and return nothing.
    dtype = torch_dtype(call.dtype)
    load_weights(layer, call.own_weights, lambda one: to_torch(from_torch(one, dtype), session))
    leaves = {}
    for name, weight in layer.named_parameters():
        if weight.requires_grad and call.differentiate:
            leaves[f"self.{name}"] = weight
        else:
            weight.requires_grad_(False)
    if session.on_gpu:
        layer.cuda()
    return leaves


def load_weights(layer: Any, keep: bool, convert: Callable[[Any], Any]) -> None:
    """Seeds them by name, unless it is to `keep` its own."""
    for name, weight in layer.named_parameters():
        if weight.is_floating_point():
            shape = tuple(weight.shape)
            seeded = None if keep else seeded_weight(name, shape, math.prod(shape[1:]))
            weight.data = convert(weight.data if keep else torch.from_numpy(seeded))
    # Tables that a layer derives for itself keep their type, as when a checkpoint is loaded.
    saved = layer.state_dict().keys()
    for name, buffer in layer.named_buffers():
        if name in saved and buffer.is_floating_point():
            buffer.data = convert(buffer)


def state_of(instance: Any) -> dict[str, Tensor]:
    return {name: from_torch(tensor) for name, tensor in tensors_of(instance).items()}


def is_plain(value: Any) -> bool:
    """A tensor whose values can be read."""
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        return False
    return value.layout == torch.strided and not (value.is_meta or value.is_quantized)


def tensors_of(instance: Any) -> dict[str, Any]:
    if not isinstance(instance, torch.nn.Module):
        return arrays_of(instance, is_plain)
    found = {}
    for prefix, part in instance.named_modules():
        unsaved = part._non_persistent_buffers_set
        own = {**part._parameters, **part._buffers, **arrays_of(part, is_plain)}
        for name, tensor in own.items():
            if is_plain(tensor) and (name not in unsaved or is_state(name)):
                found[f"{prefix}.{name}".removeprefix(".")] = tensor
    return found
