"""The lines that build a layer, an optimiser or another object, as the worker does."""

from kerneldiff.engine import Run
from kerneldiff.scripts.literals import Speller
from kerneldiff.worker.protocol import OPTIMISE, STATE, Call, RandomKey

_JAX_LAYERS = "jax_backend.layers"
_ADAPTERS = {"flax.linen.Module": "from_linen", "flax.nnx.Module": "from_nnx"}


def is_adapted(run: Run) -> bool:
    """Whether it is a JAX object, which the worker makes a function of its weights and steps."""
    call, definition = run.call, run.kernel.definition
    if not (call and definition) or call.construct is None or call.method == OPTIMISE:
        return False
    return call.target.framework == "jax" and definition.kind in ("class", "method")


def callee(call: Call, method: str, name: str, speller: Speller) -> str:
    """A call up to its first argument."""
    if call.construct is None:
        return f"{name}("
    if method == OPTIMISE:
        stepper = "run_optimizer" if speller.framework == "torch" else "run_pair"
        return f"{speller.excerpts.add('optimising', stepper)}(layer, "
    return f"layer.{method}(" if method else "layer("


def step(arguments: str, method: str, speller: Speller) -> str:
    """One call of an adapted object."""
    return f"{speller.excerpts.add('protocol', 'Invocation')}(dict({arguments}), {method!r})"


def state(name: str, run: Run, speller: Speller) -> str:
    """An expression for the output of this name, which the object kept."""
    key = repr(name.removeprefix(STATE))
    if is_adapted(run):
        return f"state[{key}]"
    if speller.framework == "torch":
        return f"{speller.excerpts.add('torch_backend.layers', 'tensors_of')}(layer)[{key}]"
    arrays_of = speller.excerpts.add("state", "arrays_of")
    return f"{arrays_of}(layer, lambda value: hasattr(value, 'dtype'))[{key}]"


def set_up(run: Run, name: str, speller: Speller, example: str) -> list[str]:
    """`example` holds the keywords of a call, which Flax needs to shape its weights."""
    call = run.call
    if not call or call.construct is None:
        return []
    keywords = speller.keywords(call.construct)
    if speller.framework == "torch":
        return _in_torch(call, name, keywords, speller)
    if not is_adapted(run):
        return [f"layer = {name}({keywords})"]
    if "rngs" in call.construct:
        keywords = f"**{speller.excerpts.add(_JAX_LAYERS, 'with_streams')}(dict({keywords}))"
    adapter = speller.excerpts.add(_JAX_LAYERS, _adapter(run))
    settings = f"dtype={call.dtype!r}, training={call.training}, own_weights={call.own_weights}"
    if adapter == "adapt":
        keys = {key: value for key, value in call.construct.items() if isinstance(value, RandomKey)}
        settings += f", method={call.method!r}, construct={keys}"
    speller.need("types")
    return [
        f"settings = types.SimpleNamespace({settings})",
        f"example = [{step(example, call.method, speller)}]",
        f"layer = {adapter}({name}({keywords}), example, settings)",
        "weights = layer.weights",
    ]


def _in_torch(call: Call, name: str, keywords: str, speller: Speller) -> list[str]:
    if call.method == OPTIMISE:
        return [f"layer = lambda weights: {name}(weights, {keywords})"]
    built, quoted = f"{name}({keywords})", speller.excerpts
    if architecture := call.target.patches:
        patched = quoted.add("torch_backend.patching", "patched_model")
        built = f"{patched}({name}, {architecture!r}, dict({keywords}))"
    if call.own_weights:
        built = f"{quoted.add('torch_backend.layers', 'with_own_weights')}(lambda: {built})"
    convert = f"lambda weight: weight.to(device, {speller.dtype(call.dtype)})"
    load = quoted.add("torch_backend.layers", "load_weights")
    return [
        f"layer = {built}",
        "if isinstance(layer, torch.nn.Module):",
        f"    layer.to(device).train({call.training})",
        f"    {load}(layer, {call.own_weights}, {convert})",
    ]


def _adapter(run: Run) -> str:
    """The worker's function for its library, or else the one that tells libraries apart."""
    code, definition = run.kernel.code, run.kernel.definition
    reach = code.reach(definition) if definition else ()
    used = {name for one in reach for name in code.externals(one)}
    found = [adapter for base, adapter in _ADAPTERS.items() if base in used]
    return found[0] if len(found) == 1 else "adapt"
