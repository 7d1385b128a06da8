"""A call as a function of its tensors alone: outputs, and gradients where they are wanted."""

from __future__ import annotations

import pkgutil
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import xla_bridge

from ..failures import Unavailable
from ..loading import load
from ..outputs import named_outputs
from ..protocol import STATE, Call, Invocation, Reference, Sharding, Tensor, cotangent, laid_out
from ..settings import WorkerSettings
from ..state import as_state
from ..values import Makers, invoke, realise, seed_python
from . import layers
from .jaxprs import is_float
from .sharding import shard_map

Named = Mapping[str, Any]
Results = tuple[Named, Named]  # Outputs and gradients.


def as_array(tensor: Tensor) -> Any:
    return tensor.data.astype(jax.dtypes.canonicalize_dtype(_scalar_type(tensor.dtype)))


def evaluation(
    target: Any, call: Call, settings: WorkerSettings
) -> Callable[[Sequence[Any]], Results]:
    def resolve(reference: Reference) -> object:
        if reference.foreign:
            return pkgutil.resolve_name(f"{reference.module}:{reference.qualname}")
        return load(reference.module, reference.qualname, settings)[0]

    def evaluate(arrays: Sequence[Any]) -> Results:
        supply = iter(arrays)
        makers = Makers(lambda _: next(supply), _scalar_type, jax.random.PRNGKey, resolve)
        arguments, construct = realise((call.arguments, call.construct), makers)
        steps = [Invocation(realise(one.arguments, makers), one.method) for one in call.before]
        steps.append(Invocation(arguments, call.method))
        seed_python()
        if construct is None:
            layer = layers.plain(target)
        else:
            layer = layers.adapt(invoke(target, layers.with_streams(construct)), steps, call)
        return _differentiate(layer, steps, call)

    return evaluate


def _scalar_type(name: str) -> Any:
    found = getattr(jnp, "bool_" if name == "bool" else name, None)
    if found is None:
        raise Unavailable(f"this version of JAX has no {name}")
    return found


def _differentiate(layer: layers.Layer, steps: layers.Steps, call: Call) -> Results:
    arguments = steps[-1].arguments

    def apply(weights: Named, given: Named) -> Named:
        return _outputs(*layer.apply(weights, [*steps[:-1], Invocation(dict(given), call.method)]))

    def forward(weights: Named, varied: Named) -> Named:
        given = {**arguments, **varied}
        if call.sharding is None:
            return apply(weights, given)
        return _sharded(apply, weights, given, call.sharding)

    if not call.differentiate:
        return forward(layer.weights, {}), {}
    varied = OrderedDict(
        (name, arguments[name]) for name in call.differentiate if _is_floats(arguments.get(name))
    )
    seeded = call.seeded_outputs

    def split(weights: Named, varied: Named) -> tuple[Named, Named]:
        outputs = forward(weights, varied)
        chosen = {
            name: output
            for name, output in outputs.items()
            if is_float(output.dtype) and (seeded is None or name in seeded)
            if not name.startswith(STATE)
        }
        return chosen, outputs

    chosen, pull_back, outputs = jax.vjp(split, layer.weights, varied, has_aux=True)
    if not chosen:
        return outputs, {}
    cotangents = {
        name: _cotangent(place, output, call.cotangent_layout)
        for place, (name, output) in enumerate(outputs.items())
        if name in chosen
    }
    of_weights, of_arguments = pull_back(cotangents)
    gradients = OrderedDict(named_outputs(of_arguments, _is_array))
    gradients.update((f"self.{name}", gradient) for name, gradient in of_weights.items())
    return outputs, gradients


def _cotangent(place: int, output: Any, layout: str) -> Any:
    seed = laid_out(Tensor(cotangent(place, output.shape, layout), "float32"), layout)
    return jnp.asarray(seed.data.astype(output.dtype))


def _outputs(result: Any, state: Named) -> Named:
    # JAX sorts the keys of a plain dict, and the order decides each output's cotangent.
    outputs = OrderedDict(named_outputs(result, _is_array) | as_state(state))
    if not outputs:
        raise Unavailable("it returns no array")
    return outputs


def _sharded(
    apply: Callable[[Named, Named], Named], weights: Named, arguments: Named, sharding: Sharding
) -> Named:
    devices = xla_bridge.devices()[: sharding.devices]
    if len(devices) < sharding.devices:
        raise Unavailable(f"needs {sharding.devices} devices, and there are {len(devices)}")
    spec = jax.sharding.PartitionSpec
    arrays = {name: value for name, value in arguments.items() if isinstance(value, jax.Array)}
    specs = dict.fromkeys(arrays, spec())
    for name, axis in sharding.split.items():
        specs[name] = spec(*[None] * (axis % arrays[name].ndim), sharding.axis_name)
    return shard_map(  # type: ignore[no-any-return]
        lambda weights, local: apply(weights, {**arguments, **local}),
        jax.sharding.Mesh(np.array(devices), (sharding.axis_name,)),
        in_specs=(spec(), specs),
        out_specs=spec(),
        check=len(devices) > 1,  # Without it, gradients are off by the number of shards.
    )(weights, arrays)


def _is_array(value: Any) -> bool:
    return isinstance(value, (jax.Array, np.ndarray, np.generic)) and (
        jax.dtypes.issubdtype(value.dtype, jnp.number) or value.dtype == bool
    )


def _is_floats(value: Any) -> bool:
    leaves = jax.tree_util.tree_leaves(value)
    return bool(leaves) and all(_is_array(leaf) and is_float(leaf.dtype) for leaf in leaves)
