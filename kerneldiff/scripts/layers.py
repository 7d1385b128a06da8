"""The lines that build a layer or call a factory, with the weights that the worker seeds."""

from kerneldiff.engine import Run
from kerneldiff.scripts.literals import Speller

_SEEDED = """\
def seeded(name, shape, fan_in):
    stream = np.random.RandomState(zlib.crc32(name.encode()))
    if len(shape) < 2:
        return stream.randint(32, 97, size=shape) / 64
    return stream.randint(-112, 113, size=shape) / 64 * 2.0 ** -round(np.log2(fan_in) / 2)"""
_TORCH = """\
if isinstance(layer, torch.nn.Module):
    for name, weight in layer.eval().to(device).named_parameters():
        values = seeded(name, tuple(weight.shape), np.prod(weight.shape[1:]))
        weight.data = {values}"""
_JAX = """\
leaves, structure = jax.tree_util.tree_flatten_with_path({tree})
leaves = {{".".join(str(key).strip(".[]'") for key in path): leaf for path, leaf in leaves}}
leaves = {{name.removesuffix(".value"): leaf for name, leaf in leaves.items()}}
weights = {{
    name: {values}
    for name, leaf in leaves.items()
    if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jnp.floating)
}}"""
_REBUILT = "structure.unflatten((leaves | weights).values())"
# For each library: the tree that holds its weights, and the start of a call with other weights.
_LIBRARIES = {
    "flax.linen": (
        'layer.init(jax.random.PRNGKey(0), {arguments}).get("params", {{}})',
        f'layer.apply({{"params": {_REBUILT}}}, ',
    ),
    "flax.nnx": (
        "nnx.state(layer, nnx.Param)",
        f"nnx.merge(nnx.graphdef(layer), {_REBUILT}, nnx.split(layer, nnx.Param, ...)[2])(",
    ),
    "equinox": ("layer", f"{_REBUILT}("),
}


def has_weights(run: Run) -> bool:
    """Whether they are passed to each call, as JAX needs."""
    return _library(run) is not None


def callee(run: Run, name: str) -> str:
    """A call up to its first argument."""
    if library := _library(run):
        return _LIBRARIES[library][1]
    return "layer(" if run.call and run.call.construct is not None else f"{name}("


def set_up(run: Run, name: str, speller: Speller, arguments: str) -> list[list[str]]:
    """`arguments` are those of a call, which Flax needs to shape its weights."""
    assert run.call
    construct, library = run.call.construct, _library(run)
    if construct is None:
        return []
    built = f"layer = {name}({speller.keywords(construct)})"
    if speller.framework == "torch":
        weights = _TORCH.format(values=speller.converted("values", run.call.dtype))
    elif library:
        if library == "flax.nnx":
            speller.imports["from flax import nnx"] = None
            built = built.replace("rngs=jax.random.PRNGKey(0)", "rngs=nnx.Rngs(0)")
        fan_in = "leaf.shape[-1:]" if library == "equinox" else "leaf.shape[:-1]"
        values = speller.converted(f"seeded(name, leaf.shape, np.prod({fan_in}))", run.call.dtype)
        tree = _LIBRARIES[library][0].format(arguments=arguments)
        weights = _JAX.format(tree=tree, values=values)
    else:
        return [[built]]
    speller.need("zlib")
    return [_SEEDED.split("\n"), [built, *weights.split("\n")]]


def _library(run: Run) -> str | None:
    kernel, call = run.kernel, run.call
    if not (kernel.definition and call and call.construct is not None):
        return None
    used = {
        name for one in kernel.code.reach(kernel.definition) for name in kernel.code.externals(one)
    }
    return next((library for library in _LIBRARIES if f"{library}.Module" in used), None)
