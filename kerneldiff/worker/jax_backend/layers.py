"""A layer of any library as a pure function of weights that are seeded by their names."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from ..failures import Unavailable
from ..values import invoke, seeded_weight
from .jaxprs import is_float

Named = Mapping[str, Any]


@dataclass(frozen=True)
class Layer:
    weights: Named
    apply: Callable[[Named, Named], Any]  # Weights and arguments to the result.


def plain(function: Any) -> Layer:
    if not callable(function):
        raise Unavailable(f"a {type(function).__name__} cannot be called")
    return Layer({}, lambda _, arguments: invoke(function, arguments))


def adapt(built: Any, example: Named, dtype: str, drew_weights: bool) -> Layer:
    """`built` is what a class or a factory returned, and `example` its arguments."""
    if _is_module_of("flax.linen", built):
        return _linen(built, example, dtype)
    if _is_module_of("flax.nnx", built):
        return _nnx(built, dtype)
    if _is_module_of("equinox", built):
        weights, rebuild = _seed(built, dtype, fan_in_last=True)
        return Layer(weights, lambda given, arguments: invoke(rebuild(given), arguments))
    if drew_weights and callable(built) and hasattr(built, "__dict__"):
        return _attributes(built, dtype)
    return plain(built)


def with_streams(arguments: Named) -> Named:
    """Flax NNX takes its randomness as `rngs`, in a wrapper of its own."""
    nnx = sys.modules.get("flax.nnx")
    if nnx is None or not isinstance(arguments.get("rngs"), jax.Array):
        return arguments
    return {**arguments, "rngs": nnx.Rngs(arguments["rngs"])}


def _is_module_of(library: str, built: Any) -> bool:
    return library in sys.modules and isinstance(built, sys.modules[library].Module)


def _linen(module: Any, example: Named, dtype: str) -> Layer:
    streams = {"params": jax.random.PRNGKey(0), "dropout": jax.random.PRNGKey(1)}

    def initialise() -> Any:
        return module.init(streams, method=lambda bound: invoke(bound, example))

    shapes = jax.eval_shape(initialise)
    state = dict(initialise()) if set(shapes) - {"params"} else {}
    weights, rebuild = _seed(shapes.get("params", {}), dtype)

    def apply(given: Named, arguments: Named) -> Any:
        return module.apply(
            {**state, "params": rebuild(given)},
            rngs=streams,
            mutable=list(set(state) - {"params"}),
            method=lambda bound: invoke(bound, arguments),
        )[0]

    return Layer(weights, apply)


def _nnx(module: Any, dtype: str) -> Layer:
    nnx = sys.modules["flax.nnx"]
    graph, params, state = nnx.split(module, nnx.Param, ...)
    weights, rebuild = _seed(params, dtype)

    def apply(given: Named, arguments: Named) -> Any:
        fresh = jax.tree_util.tree_map(lambda leaf: leaf, state)  # The layer may write to it.
        return invoke(nnx.merge(graph, rebuild(given), fresh), with_streams(arguments))

    return Layer(weights, apply)


def _attributes(instance: Any, dtype: str) -> Layer:
    own = {name: value for name, value in vars(instance).items() if not name.startswith("__")}
    weights, rebuild = _seed(own, dtype)
    if not weights:
        return plain(instance)

    def apply(given: Named, arguments: Named) -> Any:
        clone = copy.copy(instance)
        vars(clone).update(rebuild(given))
        return invoke(clone, arguments)

    return Layer(weights, apply)


def _seed(tree: Any, dtype: str, fan_in_last: bool = False) -> tuple[Named, Callable[[Named], Any]]:
    """Weights for the tree's float arrays, and a function that puts such weights in it."""
    leaves, structure = jax.tree_util.tree_flatten_with_path(tree)
    named = [(_name(path), leaf) for path, leaf in leaves]
    weights = {}
    for name, leaf in named:
        if isinstance(leaf, (jax.Array, jax.ShapeDtypeStruct)) and is_float(leaf.dtype):
            fan_in = None if fan_in_last or leaf.ndim < 2 else leaf.size // max(leaf.shape[-1], 1)
            weights[name] = jnp.asarray(seeded_weight(name, leaf.shape, fan_in), dtype)
    return weights, lambda given: structure.unflatten(given.get(n, leaf) for n, leaf in named)


def _name(path: tuple[Any, ...]) -> str:
    parts = [str(key).strip(".[]'") for key in path]
    boxed = len(parts) > 1 and str(path[-1]) in (".value", ".raw_value")
    return ".".join(parts[:-1] if boxed else parts)
