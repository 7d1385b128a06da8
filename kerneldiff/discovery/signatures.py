"""Everything that calling a function, `autograd.Function`, layer or factory takes."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from kerneldiff.discovery import parameters
from kerneldiff.discovery.evidence import Evidence, Function, expand, gather, method
from kerneldiff.discovery.parameters import Nature, Parameter
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.worker.protocol import Reference, Target

CONSTRUCTOR = "self."
_FRAMEWORKS = {
    "jax": {"jax", "flax", "equinox", "chex", "haiku", "jax_triton"},
    "torch": {"torch", "triton"},
}


class NotCallable(Exception):
    """Says why a definition cannot be an entry point."""


@dataclass(frozen=True)
class Signature:
    target: Target
    parameters: tuple[Parameter, ...]
    constructed: bool
    configs: Mapping[str, Reference | None]  # None: a plain namespace will do.
    docstring: str

    def parameter(self, name: str) -> Parameter | None:
        return next((parameter for parameter in self.parameters if parameter.name == name), None)


def framework_among(packages: Collection[str]) -> list[str]:
    return [name for name, modules in _FRAMEWORKS.items() if not modules.isdisjoint(packages)]


def framework(code: CodeIndex, definition: Definition) -> str | None:
    """The framework of its file, or failing that of the files that it reaches."""

    def among(paths: set[str]) -> str | None:
        imported = code.imported_packages(paths) | {definition.module.partition(".")[0]}
        found = framework_among(imported)
        if len(found) > 1 and "torch" in imported:
            used = {name.partition(".")[0] for name in code.externals(definition)}
            return "jax" if used & _FRAMEWORKS["jax"] else "torch"
        return found[0] if found else None

    return among({definition.path}) or among({one.path for one in code.reach(definition)})


@lru_cache(maxsize=1024)
def read_signature(code: CodeIndex, definition: Definition) -> Signature:
    node, path = code.node(definition), definition.path
    construction: dict[str, Evidence] | None = None
    fixed: set[str | None] = set()
    if definition.kind == "alias":
        path, node, fixed = _aliased(code, definition)
    if isinstance(node, ast.ClassDef):
        called = method(code, definition, "forward", "__call__")
        if called is None:
            raise NotCallable("the class has no forward or __call__")
        if not _is_autograd_function(called[1]):
            construction = _construction(code, definition, node)
        path, function = called[0].path, called[1]
    elif isinstance(node, Function) and definition.kind != "method":
        function = node
        if product := _product(node):
            construction, function = gather(code, path, node), product
    else:
        raise NotCallable("it is not a function or a layer")
    if is_kernel_body(function):
        raise NotCallable("it is a kernel's body, which only its launcher can call")
    if (name := framework(code, definition)) is None:
        raise NotCallable("it uses neither JAX nor PyTorch")

    given = {key: value for key, value in gather(code, path, function).items() if key not in fixed}
    given |= {CONSTRUCTOR + key: value for key, value in (construction or {}).items()}
    found, configs = [], {}
    for key, evidence in given.items():
        default = evidence.default and expand(code, path, evidence.default)
        parameter = parameters.infer(key, replace(evidence, default=default))
        config, fields = _config(code, definition, parameter, evidence)
        if fields:
            configs[key] = config
        found += [replace(parameter, nature=Nature.CONFIG) if fields else parameter, *fields]
    if not any(parameter.may_be_array for parameter in found):
        raise NotCallable("it takes no array")
    return Signature(
        Target(definition.module, definition.qualname, name, definition.path),
        tuple(found),
        construction is not None,
        configs,
        ast.get_docstring(node) or ast.get_docstring(function) or "",
    )


def is_kernel_body(function: Function) -> bool:
    names = [argument.arg for argument in function.args.args]
    decorators = " ".join(map(ast.unparse, function.decorator_list))
    launched = re.search(r"triton\.(jit|autotune|heuristics)|cute\.|gluon", decorators)
    return bool(launched) or any(name.endswith(("_ref", "_refs", "_ptr")) for name in names)


def _is_autograd_function(forward: Function) -> bool:
    return not forward.args.args or forward.args.args[0].arg != "self"


def _aliased(code: CodeIndex, alias: Definition) -> tuple[str, ast.stmt, set[str | None]]:
    """`fast = jit(slow)` and `causal = partial(attend, causal=True)`."""
    value = getattr(code.node(alias), "value", None)
    if isinstance(value, ast.Call) and len(value.args) == 1:
        wrapped = code.resolve(alias.path, ast.unparse(value.args[0]))
        if isinstance(wrapped, Definition) and wrapped.kind == "function":
            return wrapped.path, code.node(wrapped), {keyword.arg for keyword in value.keywords}
    raise NotCallable("it is another name for something else")


def _product(function: Function) -> Function | None:
    """The inner function that a factory returns."""
    inner = {node.name: node for node in function.body if isinstance(node, Function)}
    match function.body[-1]:
        case ast.Return(value=ast.Name(id=name)) if name in inner:
            return inner[name]
    return None


def _construction(code: CodeIndex, owner: Definition, node: ast.ClassDef) -> dict[str, Evidence]:
    if initialiser := method(code, owner, "__init__"):
        return gather(code, initialiser[0].path, initialiser[1])
    return dict(_fields(node))


def _fields(node: ast.ClassDef) -> Iterator[tuple[str, Evidence]]:
    """Of a dataclass, a named tuple or a Flax module."""
    for item in node.body:
        if isinstance(item, ast.AnnAssign) and isinstance(item.target, ast.Name):
            annotation = ast.unparse(item.annotation)
            if not re.search("ClassVar|KW_ONLY", annotation):
                yield item.target.id, Evidence(annotation=annotation, default=item.value)


def _config(
    code: CodeIndex, owner: Definition, parameter: Parameter, evidence: Evidence
) -> tuple[Reference | None, list[Parameter]]:
    """A config object's class and fields, where we need one or can set block sizes with it."""
    if parameter.nature not in (Nature.CONFIG, Nature.OTHER):
        return None, []
    for name in re.findall(r"[A-Za-z_][\w.]*", parameter.annotation):
        found = code.resolve(owner.path, name)
        if isinstance(found, Definition) and isinstance(node := code.node(found), ast.ClassDef):
            fields = [parameters.infer(f"{parameter.name}.{k}", v) for k, v in _fields(node)]
            if fields and (parameter.required or any(field.is_block for field in fields)):
                return Reference(found.module, found.qualname), fields
    if parameter.nature is not Nature.CONFIG or not parameter.required:
        return None, []
    read = ast.unparse(code.node(owner))
    names = [*evidence.attributes, *re.findall(rf"self\.{parameter.key}\.(\w+)", read)]
    return None, [
        parameters.infer(f"{parameter.name}.{n}", Evidence()) for n in dict.fromkeys(names)
    ]
