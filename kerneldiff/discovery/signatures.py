"""Everything that calling a function, method, layer, factory, optimiser or patch takes."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from kerneldiff.discovery import classes, naming
from kerneldiff.discovery.evidence import Evidence, Function, gather, method
from kerneldiff.discovery.frameworks import framework
from kerneldiff.discovery.objects import ParameterReader
from kerneldiff.discovery.optimisers import optimiser_settings
from kerneldiff.discovery.parameters import Nature, Parameter, infer
from kerneldiff.discovery.patches import patch_settings, patched_architecture
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.worker.protocol import OPTIMISE, Reference, Target

CONSTRUCTOR = "self."
CALLS = ("forward", "__call__")
_FETCHES = re.compile(
    r"(urllib\.request|requests|socket|huggingface_hub|torch\.hub|transformers\.utils\.hub)\b"
)
_FEEDERS = (*CALLS, "update", "observe", "fit")
_RUN_BY_THE_FRAMEWORK = re.compile(r"__\w+__|forward|backward|setup(_context)?|jvp|vmap|symbolic")


class NotCallable(Exception):
    """Says why a definition cannot be an entry point."""


@dataclass(frozen=True)
class Signature:
    target: Target
    parameters: tuple[Parameter, ...]
    constructed: bool
    configs: Mapping[str, Reference | None]  # None: a plain namespace will do.
    docstring: str
    method: str = ""  # Of the constructed object: the one that takes the arguments.
    reader: str = ""  # A method without arguments, which then gives the result.

    def parameter(self, name: str) -> Parameter | None:
        return next((parameter for parameter in self.parameters if parameter.name == name), None)


@dataclass(frozen=True)
class _Callee:
    imported: Definition
    arguments: Mapping[str, Evidence]
    settings: Mapping[str, Evidence] | None = None  # What building it takes, if it is built.
    function: Function | None = field(default=None, repr=False)
    method: str = ""
    reader: str = ""
    patches: str = ""


@lru_cache(maxsize=1024)
def read_signature(code: CodeIndex, definition: Definition, or_else: str = "") -> Signature:
    """`or_else` is the framework for code that names none, such as plain arithmetic."""
    callee = _callee(code, definition)
    if callee.function and is_kernel_body(callee.function):
        raise NotCallable("it is a kernel's body, which only its launcher can call")
    if any(_FETCHES.match(name) for name in code.externals(definition)):
        raise NotCallable("it uses the network")
    library = "torch" if callee.patches else framework(code, callee.imported) or or_else
    if not library:
        raise NotCallable("it uses none of JAX, PyTorch and NumPy")
    if library == "numpy" and code.options.probes:
        raise NotCallable("NumPy code is left to the probes")
    reader = ParameterReader(code, callee.imported)
    for name, evidence in callee.arguments.items():
        reader.read(name, evidence)
    for name, evidence in (callee.settings or {}).items():
        reader.read(CONSTRUCTOR + name, evidence)
    if not any(parameter.may_be_array for parameter in reader.parameters):
        raise NotCallable("it takes no array")
    nodes = (code.node(definition), callee.function)
    texts = (ast.get_docstring(one) for one in nodes if isinstance(one, Function | ast.ClassDef))
    target = Target(definition.module, callee.imported.qualname, library, definition.path)
    return Signature(
        replace(target, patches=callee.patches),
        tuple(reader.parameters),
        callee.settings is not None,
        reader.configs,
        next(filter(None, texts), ""),
        callee.method,
        callee.reader,
    )


def is_kernel_body(function: Function) -> bool:
    names = [argument.arg for argument in function.args.args]
    decorators = " ".join(map(ast.unparse, function.decorator_list))
    launched = re.search(r"triton\.(jit|autotune|heuristics)|cute\.|gluon", decorators)
    return bool(launched) or any(name.endswith(("_ref", "_refs", "_ptr")) for name in names)


def _callee(code: CodeIndex, definition: Definition) -> _Callee:
    node, path = code.node(definition), definition.path
    if (settings := optimiser_settings(code, definition)) is not None:
        arrays = {name: Evidence(annotation="Array") for name in ("gradients", "params")}
        return _Callee(definition, arrays, settings, method=OPTIMISE)
    if definition.kind == "alias":
        return _aliased(code, definition)
    if isinstance(node, ast.ClassDef):
        return _layer(code, definition)
    if not isinstance(node, Function):
        raise NotCallable("it is not a function or a layer")
    if architecture := patched_architecture(code, definition):
        arrays = {name: Evidence(annotation="Tensor") for name in ("hidden_states", "labels")}
        settings = patch_settings(code, definition, node)
        return _Callee(definition, arrays, settings, patches=architecture)
    if definition.kind == "method":
        return _method(code, definition, node)
    if [argument.arg for argument in node.args.args[:1]] == ["self"]:
        raise NotCallable("it is written to replace a method of some other class")
    if product := _product(node):
        return _Callee(definition, gather(code, path, product), gather(code, path, node), product)
    settings = gather(code, path, node)
    if not _takes_array(settings, masks=False) and (made := _made(code, path, node)):
        arguments = {k: one for k, one in made.arguments.items() if k not in settings}
        return replace(made, imported=definition, arguments=arguments, settings=settings)
    return _Callee(definition, settings, function=node)


def _made(code: CodeIndex, path: str, factory: Function) -> _Callee | None:
    """The callable object that a factory returns."""
    match factory.body[-1]:
        case ast.Return(value=ast.Call(func=kind)):
            found = code.resolve(path, ast.unparse(kind))
            if isinstance(found, Definition) and method(code, found, *CALLS):
                return _layer(code, found)
    return None


def _layer(code: CodeIndex, owner: Definition) -> _Callee:
    called = method(code, owner, *CALLS)
    if called is None:
        raise NotCallable("the class has no forward or __call__")
    function = called[1]
    is_layer = bool(function.args.args) and function.args.args[0].arg == "self"
    settings = classes.construction(code, owner) if is_layer else None
    arguments = gather(code, called[0].path, function) or _forwarded(code, called[0].path, function)
    return _Callee(owner, arguments, settings, function)


def _forwarded(code: CodeIndex, path: str, function: Function) -> dict[str, Evidence]:
    """For `return f(self.table, *args, **kwargs)`: what is left of `f`'s positional parameters."""
    match function.body[-1]:
        case ast.Return(value=ast.Call(func=callee, args=[*own, ast.Starred()])):
            found = code.resolve(path, ast.unparse(callee))
            if isinstance(found, Definition) and isinstance(node := code.node(found), Function):
                open_ = [argument.arg for argument in node.args.args[len(own) :]]
                return {k: one for k, one in gather(code, found.path, node).items() if k in open_}
    return {}


def _method(code: CodeIndex, definition: Definition, node: Function) -> _Callee:
    owner = classes.owner_of(code, definition)
    decorators = " ".join(map(ast.unparse, node.decorator_list))
    if not owner or _RUN_BY_THE_FRAMEWORK.fullmatch(node.name):
        raise NotCallable("only its class is called")
    if re.search("property|setter|abstract", decorators):
        raise NotCallable("it is a property, or abstract")
    arguments = gather(code, definition.path, node)
    if re.search("staticmethod|classmethod", decorators):
        if not _takes_array(arguments):
            raise NotCallable("it takes no array")
        return _Callee(definition, arguments, function=node)
    if optimiser_settings(code, owner) is not None:
        raise NotCallable("only its class is called")
    settings = classes.construction(code, owner)
    if _takes_array(arguments):
        return _Callee(owner, arguments, settings, node, node.name)
    # It may compute with what the object has been shown, as a metric or an observer does.
    returns = (one.value for one in ast.walk(node) if isinstance(one, ast.Return))
    computes = any(isinstance(one, ast.BinOp) for one in ast.walk(node)) and any(returns)
    feeder = method(code, owner, *_FEEDERS)
    if not (computes and feeder) or any(one.default is None for one in arguments.values()):
        raise NotCallable("it takes no array")
    fed, name = gather(code, feeder[0].path, feeder[1]), feeder[1].name
    return _Callee(owner, fed, settings, node, "" if name in CALLS else name, node.name)


def _takes_array(arguments: Mapping[str, Evidence], masks: bool = True) -> bool:
    """Plainly so: most methods that might, such as `load(path)`, do not."""
    parameters = (infer(name, evidence) for name, evidence in arguments.items())
    parameters = (one for one in parameters if masks or "mask" not in one.key)
    return any(
        one.nature is Nature.ARRAY or (one.may_be_array and naming.array_kind(one.key))
        for one in parameters
    )


def _aliased(code: CodeIndex, alias: Definition) -> _Callee:
    """`fast = jit(slow)`, `causal = partial(attend, causal=True)`, and one inside the other."""
    value = getattr(code.node(alias), "value", None)
    named: set[str | None] = set()
    leading = 0
    while isinstance(value, ast.Call) and value.args:
        named |= {keyword.arg for keyword in value.keywords}
        if ast.unparse(value.func).lower().endswith("partial"):
            leading += len(value.args) - 1
        elif len(value.args) > 1:
            break
        value = value.args[0]
    wrapped = code.resolve(alias.path, ast.unparse(value)) if value else None
    if not (isinstance(wrapped, Definition) and wrapped.kind in ("function", "alias")):
        raise NotCallable("it is another name for something else")
    if wrapped.kind == "alias" and (wrapped.path != alias.path or wrapped.line >= alias.line):
        raise NotCallable("it is another name for something else")  # They might form a ring.
    callee = _callee(code, wrapped)

    def free(given: Mapping[str, Evidence]) -> dict[str, Evidence]:
        return {name: one for name, one in list(given.items())[leading:] if name not in named}

    if callee.settings is not None:
        return replace(callee, imported=alias, settings=free(callee.settings))
    return replace(callee, imported=alias, arguments=free(callee.arguments))


def _product(function: Function) -> Function | None:
    """The inner function that a factory returns."""
    inner = {node.name: node for node in function.body if isinstance(node, Function)}
    match function.body[-1]:
        case ast.Return(value=ast.Name(id=name)) if name in inner:
            return inner[name]
    return None
