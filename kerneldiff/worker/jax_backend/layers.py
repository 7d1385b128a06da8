"""A layer of any library as a pure function of weights that are seeded by their names."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from ..optimising import run_pair
from ..protocol import OPTIMISE, Call, Invocation, RandomKey
from ..state import arrays_of
from ..values import invoke, method_of, seeded_weight
from .jaxprs import is_float

Named = Mapping[str, Any]
Steps = Sequence[Invocation]  # With their arguments made. The last one's result counts.


@dataclass(frozen=True)
class Layer:
    weights: Named
    apply: Callable[[Named, Steps], tuple[Any, Named]]  # To the result, and the state that changed.


def plain(function: Any) -> Layer:
    return Layer({}, lambda _, steps: (_in_turn(function, steps), {}))


def adapt(built: Any, example: Steps, call: Call) -> Layer:
    """`built` is what a class or a factory returned."""
    if call.method == OPTIMISE:
        return plain(partial(run_pair, built))
    if _is_module_of("flax.linen", built):
        return from_linen(built, example, call)
    if _is_module_of("flax.nnx", built):
        return from_nnx(built, example, call)
    if _is_module_of("equinox", built):
        built = sys.modules["equinox"].nn.inference_mode(built, not call.training)
        weights, rebuild = _seed(built, call, fan_in_last=True)
        return Layer(weights, lambda given, steps: (_in_turn(rebuild(given), steps), {}))
    return _attributes(built, call) if hasattr(built, "__dict__") else plain(built)


def with_streams(arguments: Named) -> Named:
    """Flax NNX takes its randomness as `rngs`, in a wrapper of its own."""
    nnx = sys.modules.get("flax.nnx")
    if nnx is None or not isinstance(arguments.get("rngs"), jax.Array):
        return arguments
    return {**arguments, "rngs": nnx.Rngs(arguments["rngs"])}


def _in_turn(instance: Any, steps: Steps) -> Any:
    return [invoke(method_of(instance, step.method), step.arguments) for step in steps][-1]


def _is_module_of(library: str, built: Any) -> bool:
    return library in sys.modules and isinstance(built, sys.modules[library].Module)


def from_linen(module: Any, example: Steps, call: Call) -> Layer:
    """Linen has no mode of its own: a module takes that as an argument."""
    streams = {"params": jax.random.PRNGKey(0), "dropout": jax.random.PRNGKey(1)}

    def initialise() -> Any:
        return module.init(streams, method=lambda bound: _in_turn(bound, example[-1:]))

    shapes = jax.eval_shape(initialise)
    initial = dict(initialise() if call.own_weights or set(shapes) - {"params"} else shapes)
    weights, rebuild = _seed(initial.pop("params", {}), call)

    def apply(given: Named, steps: Steps) -> tuple[Any, Named]:
        state = initial
        for step in steps:
            result, state = module.apply(
                {**state, "params": rebuild(given)},
                rngs=streams,
                mutable=list(initial),
                method=lambda bound, step=step: _in_turn(bound, [step]),
            )
        return result, _replaced(_leaves(initial), _leaves(state))

    return Layer(weights, apply)


def from_nnx(module: Any, example: Steps, call: Call) -> Layer:
    nnx = sys.modules["flax.nnx"]
    (module.train if call.training else module.eval)()
    graph, params, streams, state = nnx.split(module, nnx.Param, nnx.RngState, ...)
    weights, rebuild = _seed(params, call)

    def apply(given: Named, steps: Steps) -> tuple[Any, Named]:
        fresh = jax.tree_util.tree_map(lambda leaf: leaf, (streams, state))  # It may write to them.
        layer = nnx.merge(graph, rebuild(given), *fresh)
        steps = [Invocation(dict(with_streams(step.arguments)), step.method) for step in steps]
        result = _in_turn(layer, steps)
        after = nnx.split(layer, nnx.Param, nnx.RngState, ...)[-1]
        return result, _replaced(_leaves(state), _leaves(after))

    return Layer(weights, apply)


def _attributes(instance: Any, call: Call) -> Layer:
    """An object of no library's. Its arrays are weights if it drew them."""
    drew = any(isinstance(value, RandomKey) for value in (call.construct or {}).values())
    own = {name: value for name, value in vars(instance).items() if not name.startswith("__")}
    weights, rebuild = _seed(own if drew else {}, call)

    def apply(given: Named, steps: Steps) -> tuple[Any, Named]:
        clone = copy.copy(instance) if weights else instance
        vars(clone).update(rebuild(given))
        before = arrays_of(clone, _is_array)
        result = _in_turn(clone, steps)
        return result, _replaced(before, arrays_of(clone, _is_array))

    return Layer(weights, apply)


def _seed(tree: Any, call: Call, fan_in_last: bool = False) -> tuple[Named, Callable[[Named], Any]]:
    """Weights for the tree's float arrays, and a function that puts such weights in it."""
    leaves, structure = jax.tree_util.tree_flatten_with_path(tree)
    named = [(_name(path), leaf) for path, leaf in leaves]
    weights = {}
    for name, leaf in named:
        if isinstance(leaf, (jax.Array, jax.ShapeDtypeStruct)) and is_float(leaf.dtype):
            fan_in = None if fan_in_last or leaf.ndim < 2 else leaf.size // max(leaf.shape[-1], 1)
            values = leaf if call.own_weights else seeded_weight(name, leaf.shape, fan_in)
            weights[name] = jnp.asarray(values, call.dtype)
    return weights, lambda given: structure.unflatten(given.get(n, leaf) for n, leaf in named)


def _leaves(tree: Any) -> Named:
    leaves = jax.tree_util.tree_flatten_with_path(tree)[0]
    return {_name(path): leaf for path, leaf in leaves if _is_array(leaf)}


def _replaced(before: Named, after: Named) -> Named:
    return {name: array for name, array in after.items() if array is not before.get(name)}


def _is_array(value: Any) -> bool:
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jnp.number)


def _name(path: tuple[Any, ...]) -> str:
    parts = [str(key).strip(".[]'") for key in path]
    boxed = len(parts) > 1 and str(path[-1]) in (".value", ".raw_value")
    return ".".join(parts[:-1] if boxed else parts)
