"""Traces a jaxpr anew, one plain operation at a time, whatever it is nested in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import lax
from jax._src import config
from jax._src.state import discharge

from .jaxprs import bind, inner_jaxprs, is_literal, opened
from .pallas import as_plain_jax
from .sharding import shard_map, specs_of

Values = Sequence[Any]

# Gradients are already spelled out in the jaxpr, so their rules are of no more use.
_CALLS = frozenset(
    [
        "pjit",
        "jit",
        "closed_call",
        "core_call",
        "eval_jaxpr",
        "remat2",
        "checkpoint",
        "custom_jvp_call",
        "custom_vjp_call",
        "custom_vjp_call_jaxpr",
        "custom_vmap_call",
        "custom_partitioning",
        "custom_dce",
        "composite",
        "remat_opt",
        "xla_metadata_call",
        "compute_on",
    ]
)
# Bookkeeping of the replication check, which the original program has passed.
_VARYING = frozenset({"pvary", "pbroadcast"})
_SUMS = frozenset({"psum2", "psum_invariant"})


class Reinterpreter:
    """Subclasses say what a constant and an operation become.

    `state` is a value of fixed shape that is carried through loops and branches.
    """

    def __init__(self) -> None:
        self.state: Any = ()
        self.enclosing: list[Any] = []  # The equations that hold the current one, outermost first.
        self._x64 = bool(jax.config.jax_enable_x64)  # As the release left it.

    def constant(self, value: Any, aval: Any) -> Any:
        return value

    def operation(self, equation: Any, operands: Values) -> Values:
        return bind(equation.primitive, operands, equation.params)

    def run(self, closed: Any, arguments: Values, constants: Values | None = None) -> list[Any]:
        jaxpr, own = opened(closed)
        if constants is None:
            constants = [
                self.constant(c, v.aval) for c, v in zip(own, jaxpr.constvars, strict=False)
            ]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

        def read(atom: Any) -> Any:
            return self.constant(atom.val, atom.aval) if is_literal(atom) else values[atom]

        for equation in jaxpr.eqns:
            results = self._equation(equation, [read(atom) for atom in equation.invars])
            values.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _equation(self, equation: Any, operands: Values) -> Values:
        name, params = equation.primitive.name, equation.params
        if name in _VARYING and "source" not in params:
            return operands
        if name in _SUMS:
            return [lax.psum(operand, params["axes"]) for operand in operands]
        rule = _RULES.get("call" if name in _CALLS else name)
        if rule is None:
            return self.operation(equation, operands)
        self.enclosing.append(equation)
        try:
            return rule(self, equation, operands)
        finally:
            self.enclosing.pop()

    def _carrying(self, state: Any, jaxpr: Any, arguments: Values) -> tuple[Any, list[Any]]:
        self.state = state
        results = self.run(jaxpr, arguments)
        return self.state, results

    def _call(self, equation: Any, operands: Values) -> Values:
        return self.run(next(inner_jaxprs(equation.params)), operands)

    def _scan(self, equation: Any, operands: Values) -> Values:
        params = equation.params
        if "ft_in" in params:
            fixed, carried, _ = (
                len(list(part)) for part in params["ft_in"].update(operands).unpack()
            )
        else:
            fixed, carried = params["num_consts"], params["num_carry"]

        def step(carry: Any, items: Values) -> Any:
            arguments = [*operands[:fixed], *carry[1], *items]
            state, results = self._carrying(carry[0], params["jaxpr"], arguments)
            return (state, results[:carried]), results[carried:]

        (self.state, last), stacked = lax.scan(
            step,
            (self.state, list(operands[fixed : fixed + carried])),
            list(operands[fixed + carried :]),
            length=params["length"],
            reverse=params["reverse"],
        )
        return [*last, *stacked]

    def _while(self, equation: Any, operands: Values) -> Values:
        params = equation.params
        first, last = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]

        def proceed(carry: Any) -> Any:
            arguments = [*operands[:first], *carry[1]]
            return self._carrying(carry[0], params["cond_jaxpr"], arguments)[1][0]

        def step(carry: Any) -> Any:
            arguments = [*operands[first:last], *carry[1]]
            state, results = self._carrying(carry[0], params["body_jaxpr"], arguments)
            if params["cond_jaxpr"].out_avals[0].shape:  # Under `vmap`, each lane stops by itself.
                active = proceed(carry)
                results = [
                    lax.select(
                        lax.broadcast_in_dim(active, new.shape, range(active.ndim)), new, old
                    )
                    for new, old in zip(results, carry[1], strict=True)
                ]
            return state, results

        start = self.state, list(operands[last:])
        self.state, results = lax.while_loop(lambda c: jax.numpy.any(proceed(c)), step, start)
        return list(results)

    def _cond(self, equation: Any, operands: Values) -> Values:
        def branch(jaxpr: Any) -> Callable[[Any], Any]:
            return lambda state: self._carrying(state, jaxpr, operands[1:])

        branches = equation.params["branches"]
        platforms = equation.params.get("branches_platforms")
        if platforms:  # The branches for other platforms may not lower here.
            here = jax.default_backend().replace("gpu", "cuda")
            chosen = (b for b, p in zip(branches, platforms, strict=True) if p is None or here in p)
            return self.run(next(chosen), operands[1:])
        self.state, results = lax.switch(operands[0], [branch(b) for b in branches], self.state)
        return list(results)

    def _linear_solve(self, equation: Any, operands: Values) -> Values:
        lengths = equation.params["const_lengths"]
        start = lengths.matvec + lengths.vecmat
        arguments = [*operands[start : start + lengths.solve], *operands[sum(lengths) :]]
        return self.run(equation.params["jaxprs"].solve, arguments)

    def _shard_map(self, equation: Any, operands: Values) -> Values:
        params = equation.params
        mesh, whole = params["mesh"], jax.sharding.PartitionSpec()

        def on_each(state: Any, arguments: Values) -> Any:
            state, results = self._carrying(state, params["jaxpr"], arguments)
            return lax.pmax(state, tuple(mesh.axis_names)), tuple(results)

        inward, outward = (whole, specs_of(params, "in")), (whole, specs_of(params, "out"))
        mapped = shard_map(on_each, mesh, inward, outward, check=False)
        self.state, results = mapped(self.state, tuple(operands))
        return list(results)

    def _launch(self, equation: Any, operands: Values) -> Values:
        return self._expanded(as_plain_jax(equation), equation, operands)

    def _run_state(self, equation: Any, operands: Values) -> Values:
        def discharged(*arguments: Any) -> Any:
            return discharge._run_state_impl(*arguments, **equation.params)

        return self._expanded(discharged, equation, operands)

    def _expanded(self, function: Any, equation: Any, operands: Values) -> Values:
        shapes = [jax.ShapeDtypeStruct(v.aval.shape, v.aval.dtype) for v in equation.invars]
        with config.enable_x64(self._x64):
            jaxpr = jax.make_jaxpr(function)(*shapes)
        return self.run(jaxpr, operands)


_RULES: dict[str, Callable[[Reinterpreter, Any, Values], Values]] = {
    "call": Reinterpreter._call,
    "scan": Reinterpreter._scan,
    "while": Reinterpreter._while,
    "cond": Reinterpreter._cond,
    "custom_linear_solve": Reinterpreter._linear_solve,
    "shard_map": Reinterpreter._shard_map,
    "pallas_call": Reinterpreter._launch,
    "mpmd_map": Reinterpreter._launch,
    "run_state": Reinterpreter._run_state,
}
