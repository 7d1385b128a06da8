"""Makes the call: to a function, an `autograd.Function` or a layer; forward, then backward."""

from __future__ import annotations

import inspect
import math
import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ..failures import Unavailable
from ..loading import load
from ..outputs import named_outputs
from ..protocol import Call, Reference, Tensor, cotangent
from ..values import Makers, invoke, parameters_of, realise, seeded_weight
from .session import Session
from .tensors import claimed_dtype, from_torch, to_torch, torch_dtype


class Evaluation:
    def __init__(self, target: Any, call: Call, session: Session) -> None:
        self._target, self._call, self._session = target, call, session
        self._makers = Makers(self._tensor, torch_dtype, self._generator, self._reference)
        self._leaves: dict[str, Any] = {}
        self._outputs: dict[str, Any] = {}

    def forward(self) -> dict[str, Tensor]:
        call, target = self._call, self._target
        torch.manual_seed(0)
        if call.construct is not None:
            target = invoke(target, realise(call.construct, self._makers))
        if isinstance(target, torch.nn.Module):
            target.eval()  # Some layers override it, and return nothing.
            self._seed(target)
        arguments = realise(call.arguments, self._makers)
        for name in call.differentiate:
            if _is_float(arguments.get(name)):
                self._leaves[name] = arguments[name].requires_grad_()
                arguments[name] = arguments[name].clone()  # A leaf may not be written into.
        torch.manual_seed(0)
        self._outputs = named_outputs(_apply(target, arguments), torch.is_tensor) or {
            name: arguments[name]
            for name, given in call.arguments.items()
            if isinstance(given, Tensor) and _differs(arguments[name], given)
        }
        # Copied now, since a backward kernel may reuse an output's memory.
        return {name: from_torch(tensor) for name, tensor in self._outputs.items()}

    def backward(self) -> dict[str, Tensor]:
        """An argument that receives no gradient is left out."""
        seeded = self._call.seeded_outputs
        roots, seeds = [], []
        for place, (name, tensor) in enumerate(self._outputs.items()):
            if _is_float(tensor) and tensor.requires_grad and (seeded is None or name in seeded):
                dtype = str(claimed_dtype(tensor, self._session)).removeprefix("torch.")
                roots.append(tensor)
                seeds.append(self._tensor(Tensor(cotangent(place, tuple(tensor.shape)), dtype)))
        if not roots:
            raise Unavailable("the result is not differentiable")
        # The public `backward` imports SymPy, only to compare shapes.
        torch.autograd._engine_run_backward(
            tuple(roots),
            tuple(seeds),
            False,
            False,
            (),
            allow_unreachable=True,
            accumulate_grad=True,
        )
        return {n: from_torch(t.grad) for n, t in self._leaves.items() if t.grad is not None}

    def _seed(self, layer: Any) -> None:
        dtype = self._call.dtype
        for name, weight in layer.named_parameters():
            if weight.is_floating_point():
                shape = tuple(weight.shape)
                data = seeded_weight(name, shape, fan_in=math.prod(shape[1:]))
                weight.data = self._tensor(Tensor(data, dtype))
                if weight.requires_grad and self._call.differentiate:
                    self._leaves[f"self.{name}"] = weight
                else:
                    weight.requires_grad_(False)
        # Tables that a layer derives for itself keep their type, as when a checkpoint is loaded.
        saved = layer.state_dict().keys()
        for name, buffer in layer.named_buffers():
            if name in saved and buffer.is_floating_point():
                rounded = from_torch(buffer, rounded_to=torch_dtype(dtype))
                buffer.data = self._tensor(rounded)
        if self._session.on_gpu:
            layer.cuda()

    def _tensor(self, value: Tensor) -> Any:
        return to_torch(value, self._session)

    def _generator(self, seed: int) -> Any:
        return torch.Generator("cuda" if self._session.on_gpu else "cpu").manual_seed(seed)

    def _reference(self, reference: Reference) -> Any:
        if reference.module.partition(".")[0] in ("torch", "triton"):
            return pkgutil.resolve_name(f"{reference.module}:{reference.qualname}")
        return load(reference.module, reference.qualname, self._session.settings)[0]


def _apply(target: Any, arguments: Mapping[str, Any]) -> Any:
    owner: Any = getattr(target, "__self__", target) if _is_named(target, "apply") else target
    if isinstance(owner, torch.autograd.function.FunctionMeta):
        return owner.apply(*_in_order(owner, arguments))
    return invoke(
        target, arguments, target.forward if isinstance(target, torch.nn.Module) else None
    )


def _is_named(target: Any, name: str) -> bool:
    return inspect.ismethod(target) and target.__name__ == name


def _in_order(function: Any, arguments: Mapping[str, Any]) -> list[Any]:
    """Every parameter of `forward`, since `backward` returns a gradient for each."""
    parameters = parameters_of(function.forward)
    if function.setup_context is torch.autograd.Function.setup_context:
        parameters = parameters[1:]  # The context.
    is_open = not parameters or any(p.kind >= p.VAR_POSITIONAL for p in parameters)
    if is_open and not arguments.keys() <= {parameter.name for parameter in parameters}:
        return list(arguments.values())  # A decorator hides the names.
    bound = inspect.Signature(parameters).bind(**arguments)
    bound.apply_defaults()
    return list(bound.args)


def _is_float(value: Any) -> bool:
    return bool(torch.is_tensor(value) and value.is_floating_point())


def _differs(tensor: Any, given: Tensor) -> bool:
    return not np.array_equal(from_torch(tensor).data, given.data, equal_nan=True)
