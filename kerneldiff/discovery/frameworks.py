"""Which array library a callable is written for."""

import ast
import re
from collections.abc import Collection

from kerneldiff.static import CodeIndex, Definition

_FRAMEWORKS = {
    "jax": {"jax", "flax", "equinox", "chex", "haiku", "jax_triton"},
    "torch": {"torch", "triton"},
}


def framework_among(packages: Collection[str]) -> list[str]:
    return [name for name, modules in _FRAMEWORKS.items() if not modules.isdisjoint(packages)]


def framework(code: CodeIndex, definition: Definition) -> str | None:
    """The framework of its file, or failing that of the files that it reaches, or else NumPy."""

    def among(paths: set[str]) -> str | None:
        imported = code.imported_packages(paths) | {definition.module.partition(".")[0]}
        found = framework_among(imported)
        if len(found) > 1 and "torch" in imported:
            used = {name.partition(".")[0] for name in code.externals(definition)}
            return "jax" if used & _FRAMEWORKS["jax"] else "torch"
        return found[0] if found else None

    if _takes_only_numpy(code, definition):
        return "numpy"
    if own := among({definition.path}):
        return own
    reach = code.reach(definition)
    if reached := among({one.path for one in reach}):
        return reached
    used = (name for one in reach for name in code.externals(one))
    annotated = ".ndarray" in ast.unparse(code.node(definition))
    return "numpy" if annotated or any(name.startswith("numpy.") for name in used) else None


def _takes_only_numpy(code: CodeIndex, definition: Definition) -> bool:
    """Such a function may loop over elements, which takes minutes on a framework's arrays."""
    node = code.node(definition)
    stated = ast.unparse(node.args) if isinstance(node, ast.FunctionDef) else ""
    if not re.search(r"\b(np|numpy)\.ndarray", stated) or re.search("Array|Tensor|jnp", stated):
        return False
    used = (name for one in code.reach(definition) for name in code.externals(one))
    return not framework_among({name.partition(".")[0] for name in used})
