"""The lines that call an entry point as the worker did, and leave its answer in `actual`."""

import ast
import re
from collections.abc import Sequence

from packaging.version import Version

from kerneldiff.engine import Run
from kerneldiff.model import Pass
from kerneldiff.scripts import layers, preambles
from kerneldiff.scripts.evidence import Demonstration
from kerneldiff.scripts.literals import Speller, wrapped
from kerneldiff.worker.protocol import STATE, Call, Tensor, cotangent, laid_out

_TAKEN = """
    actual base64 before bound call device example inspect jax jnp layer loss mesh np os output
    outputs P pkgutil pl result settings specs state sys torch total triton types wanted weights
    zlib isinstance vars hasattr tuple list dict copy math random re cotangent invoke adapt
    plain Layer
"""
_DRAWS = re.compile(r"(?i)rand|dropout|normal_|uniform|bernoulli|multinomial")


def access(name: str, lone: bool) -> str:
    """An expression for the part of `result` that the worker knows by this name."""
    if lone and name == "0":
        return "(result[0] if isinstance(result, (tuple, list)) else result)"
    text = "result"
    for key in name.split("."):
        field = f"({text} if hasattr({text}, 'keys') else vars({text}))[{key!r}]"
        text = f"{text}[{key}]" if key.isdecimal() else field
    return text


def is_free(name: str) -> bool:
    return name not in _TAKEN.split()


def indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class Caller:
    def __init__(self, evidence: Demonstration, speller: Speller, name: str) -> None:
        """`name` is what the script has imported the entry point as."""
        self._evidence, self._speller, self._name = evidence, speller, name
        self._torch = speller.framework == "torch"
        # A release that refuses the call does not show what it would return.
        runs = [run for run in (evidence.bad, evidence.good) if run]
        self._run, *self._others = sorted(runs, key=lambda r: evidence.witness.key not in r.results)
        assert self._run.call
        self._call: Call = self._run.call
        self._variables = {
            parameter: parameter + "_" * (parameter == name or not is_free(parameter))
            for parameter, value in self._call.arguments.items()
            if isinstance(value, Tensor)
        }

    def blocks(self) -> list[list[str]]:
        inputs = [
            line
            for parameter, variable in self._variables.items()
            for line in wrapped(f"{variable} = {self._value(parameter)}")
        ]
        example = ", ".join(self._parts(self._run))
        built = layers.set_up(self._run, self._name, self._speller, example)
        blocks = [inputs, [*self._seeding * bool(built), *built], self._earlier(), self._seeding]
        body = self._body()
        result = "result, state" if layers.is_adapted(self._run) else "result"
        if body[0].startswith("return ") and not self._call.sharding:
            calling = [body[0].replace("return", f"{result} =", 1), *body[1:]]
        else:
            calling = [f"{result} = call({self._arguments})"]
            blocks.append([f"def call({self._arguments}):", *indented(body)])
            blocks += [self._sharded()] if self._call.sharding else []
        if self._call.autocast:
            calling = ["with torch.autocast(device, torch.bfloat16):", *indented(calling)]
        which, name = self._run.results[self._evidence.witness.key]
        if watched := self._variables.get(self._evidence.watched):
            copy = f"{self._actual(watched).replace('actual', 'before', 1)}.copy()"
            return [*blocks, [copy, *calling, self._actual(watched)]]
        if self._evidence.of_dtype:
            dtype = f'actual = str({self._output(name)}.dtype).rpartition(".")[2]'
            return [*blocks, [*calling, dtype]]
        if which is Pass.FORWARD:
            return [*blocks, [*calling, self._actual(self._output(name))]]
        return [*blocks, *self._gradient(name, calling)]

    @property
    def _seeding(self) -> list[str]:
        if self._speller.framework == "jax" or not _DRAWS.search(preambles.text_of(self._run)):
            return []
        seed_python = self._speller.excerpts.add("values", "seed_python")
        return [*["torch.manual_seed(0)"] * self._torch, f"{seed_python}()"]

    def _earlier(self) -> list[str]:
        """The calls that come first. Those of an adapted object are part of the last one."""
        if not self._call.before or layers.is_adapted(self._run):
            return []
        lines = []
        for one in self._call.before:
            parts = [f"{name}={self._speller.value(v)}" for name, v in one.arguments.items()]
            lines += self._plain_call(self._run, one.method, parts, "")
        return [*self._seeding, "with torch.no_grad():", *indented(lines)] if self._torch else lines

    @property
    def _arguments(self) -> str:
        return ", ".join([*self._variables.values(), *["weights"] * layers.is_adapted(self._run)])

    def _value(self, parameter: str) -> str:
        text = self._speller.value(self._call.arguments[parameter])
        backward = self._evidence.witness.key[0] is Pass.BACKWARD
        wanted = self._torch and backward and parameter in self._call.differentiate
        return f"{text}.requires_grad_()" if wanted else text

    def _body(self) -> list[str]:
        """Where the releases name their parameters differently, it asks which one it has."""
        own = self._invocation(self._run)
        other = next(iter(self._others), None)
        if not (other and other.call) or (theirs := self._invocation(other)) == own:
            return own
        ours, others = _parameters(self._run), _parameters(other)
        if not (telling := sorted(ours ^ others)) or self._call.construct is not None:
            return own
        self._speller.need("inspect")
        first, second = (own, theirs) if telling[0] in ours else (theirs, own)
        function = f"{self._name}.forward" if _is_autograd_function(self._run) else self._name
        test = f"if {telling[0]!r} in inspect.signature({function}).parameters:"
        return [test, *indented(first), *second]

    def _parts(self, run: Run) -> list[str]:
        assert run.call
        variables = dict(zip(run.inputs or (), self._slots(), strict=False))
        given = {
            parameter: variables.get(parameter) or self._speller.value(value)
            for parameter, value in run.call.arguments.items()
        }
        if self._torch and self._evidence.witness.key[0] is Pass.BACKWARD:
            # A leaf may not be written into. But a copy would lose an unusual layout.
            dense = [p for p, one in run.call.arguments.items() if not getattr(one, "strides", ())]
            given |= {p: f"{given[p]}.clone()" for p in run.call.differentiate if p in dense}
        leading = [given.pop(parameter) for parameter in _positional(run)]
        return [*leading, *(f"{parameter}={text}" for parameter, text in given.items())]

    def _invocation(self, run: Run) -> list[str]:
        assert run.call
        parts = self._parts(run)
        if not layers.is_adapted(run):
            return self._plain_call(run, run.call.method, parts, "return ")
        steps = [(self._speller.keywords(one.arguments), one.method) for one in run.call.before]
        steps.append((", ".join(parts), run.call.method))
        spelled = (f"    {layers.step(*step, self._speller)}," for step in steps)
        return ["return layer.apply(weights, [", *spelled, "])"]

    def _plain_call(self, run: Run, method: str, parts: list[str], start: str) -> list[str]:
        assert run.call
        if _is_autograd_function(run):
            self._speller.need("inspect")
            return [
                *_listed(f"bound = inspect.signature({self._name}.forward).bind(None, ", parts),
                "bound.apply_defaults()",
                f"{start}{self._name}.apply(*bound.args[1:])",
            ]
        callee = layers.callee(run.call, method, self._name, self._speller)
        if _spreads(run):
            invoke, function = self._speller.excerpts.add("values", "invoke"), callee.rstrip("(")
            named = f"getattr({function}, 'forward', None)"
            return [f"{start}{invoke}({function}, dict({', '.join(parts)}), {named})"]
        return _listed(start + callee, parts)

    def _slots(self) -> list[str]:
        return [self._variables.get(parameter, "") for parameter in self._run.inputs or ()]

    def _sharded(self) -> list[str]:
        sharding = self._call.sharding
        assert sharding
        specs = [
            f"P({'None, ' * sharding.split[p]}{sharding.axis_name!r})"
            if p in sharding.split
            else "P()"
            for p in self._variables
        ] + ["P()"] * layers.is_adapted(self._run)
        modern = _has_shard_map(self._run)
        self._speller.imports["from jax.sharding import Mesh, PartitionSpec as P"] = None
        source = "jax" if modern else "jax.experimental.shard_map"
        self._speller.imports[f"from {source} import shard_map"] = None
        return [
            f"mesh = Mesh(np.array(jax.devices()[:{sharding.devices}]), ({sharding.axis_name!r},))",
            f"specs = ({', '.join(specs)},)",
            "call = jax.jit(shard_map(call, mesh=mesh, in_specs=specs, out_specs=P()))",
        ]

    def _output(self, name: str) -> str:
        """A call that returns no array is known by the arguments that it writes into."""
        if name.startswith(STATE):
            return layers.state(name, self._run, self._speller)
        if name in self._variables and name in self._run.outcome.overwritten:
            return self._variables[name]
        return access(name, len(self._returned) == 1)

    @property
    def _returned(self) -> dict[str, Tensor]:
        return {k: v for k, v in self._run.outcome.outputs.items() if not k.startswith(STATE)}

    def _actual(self, text: str) -> str:
        if self._torch:
            return f"actual = {text}.detach().cpu().double().numpy()"
        return f"actual = np.array({_bare(text)}, np.float64)"

    def _gradient(self, name: str, calling: list[str]) -> list[list[str]]:
        seeded = self._call.seeded_outputs
        pairs = [
            (_bare(self._output(output)), self._cotangent(place, tensor))
            for place, (output, tensor) in enumerate(self._returned.items())
            if tensor.data.dtype.kind == "f" and (seeded is None or output in seeded)
        ]
        weight = name.removeprefix("self.") if name.startswith("self.") else None
        if self._torch:
            leaf = f"layer.get_parameter({weight!r})" if weight else self._variables[name]
            outputs = ["outputs = [", *(f"    ({output}, {seed})," for output, seed in pairs), "]"]
            backward = "torch.autograd.backward(*zip(*(p for p in outputs if p[0].requires_grad)))"
            return [[*calling, *outputs, backward, self._actual(f"{leaf}.grad")]]
        loss = [*calling, "total = 0"]
        for output, seed in pairs:
            loss += [f"output = {output}", f"total += (output * {seed}).sum()"]
        varied = "weights" if weight else self._variables[name]
        gradient = f"jax.grad(loss)({varied})" + (f"[{weight!r}]" if weight else "")
        return [
            [f"def loss({varied}):", *indented([*loss, "return total"])],
            [self._actual(gradient)],
        ]

    def _cotangent(self, place: int, output: Tensor) -> str:
        shape, layout = output.data.shape, self._call.cotangent_layout
        given = f"{place}, {shape}" + f", {layout!r}" * bool(layout)
        text = f"{self._speller.excerpts.add('protocol', 'cotangent')}({given})"
        seed = Tensor(cotangent(place, shape, layout), output.dtype if self._torch else "float32")
        return self._speller.laid_out(text, laid_out(seed, layout))


def _bare(text: str) -> str:
    return text[1:-1] if text.startswith("(result[0] if") else text


def _listed(start: str, parts: Sequence[str]) -> list[str]:
    line = f"{start}{', '.join(parts)})"
    return [line] if len(line) < 92 else [start.rstrip(), *(f"    {p}," for p in parts), ")"]


def _parameters(run: Run) -> set[str]:
    assert run.bound.sample
    return {one.name for one in run.bound.sample.signature.parameters if "." not in one.name}


def _spreads(run: Run) -> bool:
    """Whether a recorded call may have passed something through `*args`."""
    assert run.bound.sample and run.call
    names = (one.name for one in run.bound.sample.signature.parameters if one.variadic)
    return any(isinstance(run.call.arguments.get(name), tuple | list) for name in names)


def _positional(run: Run) -> list[str]:
    """Wrappers such as `jit(static_argnums=...)` and `vmap` treat a keyword differently."""
    kernel, names = run.kernel, []
    assert kernel.definition and run.call
    node = kernel.code.node(kernel.definition)
    if isinstance(node, ast.FunctionDef) and run.call.construct is None and not _spreads(run):
        every = [*node.args.posonlyargs, *node.args.args]
        count = max(len(every) - len(node.args.defaults), len(node.args.posonlyargs))
        names = [argument.arg for argument in every[:count]]
    return names if set(names) <= run.call.arguments.keys() else []


def _is_autograd_function(run: Run) -> bool:
    definition = run.kernel.definition
    return bool(
        definition and run.call and definition.kind == "class" and run.call.construct is None
    )


def _has_shard_map(run: Run) -> bool:
    version = run.kernel.site.environment.versions.get("jax", "1.0")
    return Version(version) >= Version("0.6.1")
