"""Makes the call: to a function, an `autograd.Function` or a layer; forward, then backward."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from ..failures import Unavailable
from ..loading import load
from ..optimising import run_optimizer
from ..outputs import named_outputs
from ..protocol import OPTIMISE, Call, Outcome, Reference, Tensor, cotangent, laid_out
from ..state import arguments_among, as_state, changed
from ..values import Makers, invoke, method_of, parameters_of, realise, seed_python
from . import layers
from .patching import patched_model
from .session import Session
from .tensors import claimed_dtype, from_torch, to_torch, torch_dtype


class Evaluation:
    def __init__(self, target: Any, call: Call, session: Session) -> None:
        self._target, self._call, self._session = target, call, session
        self._makers = Makers(self._tensor, torch_dtype, self._generator, self._reference)
        self._leaves: dict[str, Any] = {}
        self._outputs: dict[str, Any] = {}

    def forward(self) -> Outcome:
        call, target = self._call, self._built()
        initial = layers.state_of(target)
        for earlier in call.before:
            with torch.no_grad():
                _apply(method_of(target, earlier.method), realise(earlier.arguments, self._makers))
        arguments = realise(call.arguments, self._makers)
        for name in call.differentiate:
            if _is_float(arguments.get(name)):
                arguments[name] = self._tracked(name, arguments[name])
        tensors = named_outputs(arguments, layers.is_plain)
        given = _copies(tensors)
        _seed()
        device = "cuda" if self._session.on_gpu else "cpu"
        with torch.autocast(device, torch.bfloat16, call.autocast and not self._session.wide):
            result = _apply(method_of(target, call.method), arguments)
        written = changed(given, _copies(tensors))
        self._outputs = named_outputs(result, torch.is_tensor) or {n: tensors[n] for n in written}
        # Copied now, since a backward kernel may reuse an output's memory.
        outputs = _copies(self._outputs) | as_state(changed(initial, layers.state_of(target)))
        return Outcome("ok", outputs=outputs, overwritten=arguments_among(written))

    def backward(self) -> dict[str, Tensor]:
        """An argument that receives no gradient is left out."""
        seeded = self._call.seeded_outputs
        roots, seeds = [], []
        for place, (name, tensor) in enumerate(self._outputs.items()):
            if _is_float(tensor) and tensor.requires_grad and (seeded is None or name in seeded):
                dtype = str(claimed_dtype(tensor, self._session)).removeprefix("torch.")
                roots.append(tensor)
                layout = self._call.cotangent_layout
                seed = Tensor(cotangent(place, tuple(tensor.shape), layout), dtype)
                seeds.append(self._tensor(laid_out(seed, layout)))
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

    def _built(self) -> Any:
        call = self._call
        if call.method == OPTIMISE:
            settings = realise(call.construct, self._makers)
            return partial(run_optimizer, partial(self._target, **settings))

        def build() -> Any:
            _seed()
            if call.target.patches:
                patch = self._target if call.target.qualname else None
                return patched_model(patch, call.target.patches, call.construct or {})
            return invoke(self._target, realise(call.construct, self._makers))

        built = self._target
        if call.construct is not None:
            built = layers.with_own_weights(build) if call.own_weights else build()
        if isinstance(built, torch.nn.Module):
            self._leaves |= layers.prepare(built, call, self._session)
        _seed()
        return built

    def _tracked(self, name: str, tensor: Any) -> Any:
        """The same memory, but no leaf, since a leaf may not be written into."""
        self._leaves[name] = tensor.contiguous().detach().requires_grad_()
        tracked = self._leaves[name].clone()
        tracked.data = tensor
        return tracked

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


def _copies(tensors: Mapping[str, Any]) -> dict[str, Tensor]:
    return {name: from_torch(tensor) for name, tensor in tensors.items()}


def _seed() -> None:
    torch.manual_seed(0)
    seed_python()
