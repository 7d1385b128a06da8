"""Recognises functions that put a release's kernels into one of `transformers`' models."""

import ast
import re

from kerneldiff.discovery import classes
from kerneldiff.discovery.evidence import Evidence, Function, gather
from kerneldiff.static import CodeIndex, Definition

_MODELLING = re.compile(r"transformers\.models\.(\w+)")
_PLAINEST = "llama"  # For a loader that takes any architecture.


def patched_architecture(code: CodeIndex, definition: Definition) -> str:
    """Empty unless it assigns to a model's module or class, or is a loader that may."""
    node = code.node(definition)
    if not isinstance(node, Function) or definition.module.startswith("transformers."):
        return ""
    if node.name == "from_config" and (owner := classes.owner_of(code, definition)):
        return _PLAINEST * classes.inherits(code, owner, r"transformers\..*AutoModelForCausalLM")
    if len(node.args.args) > len(node.args.defaults):
        return ""
    local = {
        alias.asname or alias.name: f"{getattr(one, 'module', '')}.{alias.name}"
        for one in ast.walk(node)
        if isinstance(one, ast.Import | ast.ImportFrom)
        for alias in one.names
    }
    for one in ast.walk(node):
        if isinstance(one, ast.Attribute) and isinstance(one.ctx, ast.Store):
            first, _, rest = ast.unparse(one).partition(".")
            origin = local.get(first) or code.resolve(definition.path, first)
            if found := _MODELLING.search(f"{origin}.{rest}"):
                return found[1]
    return ""


def patch_settings(code: CodeIndex, definition: Definition, node: Function) -> dict[str, Evidence]:
    """Its options. The worker supplies a configuration, and a model where `model` is set."""
    settings = dict(gather(code, definition.path, node))
    settings.pop("config", None)
    if "model" in settings:
        settings["model"] = Evidence(annotation="bool", default=ast.Constant(False))
    return settings
