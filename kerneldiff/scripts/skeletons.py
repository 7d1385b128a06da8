"""`--skeletons`: the start of a probe for each kernel that did not run."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kerneldiff.discovery import NotCallable, framework, is_kernel_body, propose, read_signature
from kerneldiff.engine import FORMAT, Entry, draw, make_call
from kerneldiff.operations import ORDINARY
from kerneldiff.scripts.literals import Speller, is_name
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.support import comment, slug, write_atomically
from kerneldiff.worker.protocol import OPTIMISE, Call, Tensor

if TYPE_CHECKING:
    from kerneldiff.engine import Survey

_TEMPLATE = '''\
{heading}

import numpy as np

FORMAT = {format}


def cases():
    """Keyword arguments for `run`, by the name of the case: NumPy arrays and plain values."""
    rng = np.random.default_rng(0)
    ordinary = {{
{inputs}
    }}
    return {{"ordinary": ordinary}}


def run({parameters}):
    """Runs inside each release's environment. Returns an array, or a dict of arrays."""
{imports}

    return {callee}(
{arguments}
    )


# Optional. With it a difference is judged; without it, it is only reported as changed.
# def expected({parameters}):
#     return ...
'''
_UNKNOWN = "None,  # Fill this in."


def write_skeletons(survey: "Survey", folder: Path) -> None:
    """A file that exists is left alone: someone may have filled it in."""
    wanted: dict[str, tuple[CodeIndex, Definition, str]] = {}
    for code, definition, why in _unrun(survey):
        launcher = _launcher(code, definition)
        wanted.setdefault(launcher.dotted, (code, launcher, why))
    written = 0
    for name, (code, definition, why) in wanted.items():
        if not (file := folder / f"{slug(name, 'probe')}.py").exists():
            write_atomically(file, _skeleton(code, definition, why).encode())
            written += 1
    kept = f"; {len(wanted) - written} that were there are unchanged" * (written < len(wanted))
    survey.notes.append(f"Skeletons of probes written to {folder}: {written}{kept}.")


def _unrun(survey: "Survey") -> Iterator[tuple[CodeIndex, Definition, str]]:
    codes, executed = survey.selection.codes, survey.executed
    for entry, result in survey.entries.items():
        if not result.usual:
            index, definition = entry.latest
            yield codes[index], definition, next(reversed(result.obstacles.values()), "")
    for entry in survey.left_out:
        yield codes[entry.latest[0]], entry.latest[1], "it was over the budget"
    unrun = {
        target.definition.dotted: target.obstacle or "no case took the path to it"
        for target in survey.selection.targets
        if not target.ran(executed)
        and (not target.routes or any(_ran(survey, entry) for entry in target.routes))
    }
    if not any(result.usual for result in survey.results):
        unrun |= survey.selection.uncallable
    for name, why in unrun.items():
        matches = ((c, d) for c in reversed(codes) for d in c.find(name) if d.dotted == name)
        if found := next(matches, None):
            yield *found, why


def _ran(survey: "Survey", entry: Entry) -> bool:
    return entry in survey.entries and bool(survey.entries[entry].usual)


def _launcher(code: CodeIndex, definition: Definition) -> Definition:
    """A kernel's body cannot be called, so its probe calls the nearest function that can be."""
    seen = {definition}
    while isinstance(node := code.node(definition), ast.FunctionDef) and is_kernel_body(node):
        if not (callers := code.callers(definition) - seen):
            break
        seen.add(definition := min(callers))
    return definition


def _skeleton(code: CodeIndex, definition: Definition, why: str) -> str:
    library = framework(code, definition) or "numpy"
    speller, call = Speller(library), _guess(code, definition)
    owner, _, method = definition.qualname.partition(".")
    callee = f"{owner}().{method}" if method else owner
    inputs: dict[str, str] = {}
    arguments: dict[str, str] = {}
    if call is None:
        inputs = dict.fromkeys(_required(code, definition), _UNKNOWN)
        arguments = {name: name for name in inputs}
    for name, value in call.arguments.items() if call else ():
        if isinstance(value, Tensor):
            inputs[name], arguments[name] = f"{_like(value)},", speller.converted(name, value.dtype)
        else:
            arguments[name] = speller.value(value)
    lines = [f"{name}={text}," for name, text in arguments.items()]
    if call and call.construct is not None:
        callee = f"{owner}({speller.keywords(call.construct)})" + f".{method}" * bool(method)
    elif call and method:
        callee = definition.qualname
    elif call and definition.kind == "class":
        callee, lines = f"{callee}.apply", [f"{text}," for text in arguments.values()]
    if is_name(definition.module):
        loading = [f"from {definition.module} import {owner}"]
    else:
        loading = [
            "import importlib",
            f"{owner} = importlib.import_module({definition.module!r}).{owner}",
        ]
    start = {"jax": ["import jax", "import jax.numpy as jnp"], "torch": ["import torch"]}
    imports = [*start.get(library, ()), *speller.imports, *loading]
    imports += ['device = "cuda"  # Without a GPU, kerneldiff stands in for one.'] * (
        library == "torch"
    )
    heading = comment(f"A probe for {definition.dotted} ({definition.path}:{definition.line}).")
    heading += comment(f"It did not run by itself: {why}") if why else []
    heading += comment("The arguments are guesses. Correct them, and pass this file to --probe.")
    return _TEMPLATE.format(
        heading="\n".join(heading),
        format=FORMAT,
        inputs="\n".join(f'        "{name}": {text}' for name, text in inputs.items()),
        parameters=", ".join(inputs),
        imports="\n".join(f"    {line}" for line in imports),
        callee=callee,
        arguments="\n".join(f"        {line}" for line in lines),
    )


def _guess(code: CodeIndex, definition: Definition) -> Call | None:
    try:
        proposals = list(propose(read_signature(code, definition)))
    except NotCallable:
        return None
    sample = min(proposals, key=lambda one: one.tentative)
    signature = sample.signature
    if signature.method == OPTIMISE or signature.reader or signature.target.patches:
        return None  # Not one call.
    if any("." in slot.parameter for slot in sample.slots):
        return None
    inputs = draw(sample, ORDINARY, "float32")
    return make_call(sample, inputs, "float32") if inputs else None


def _required(code: CodeIndex, definition: Definition) -> list[str]:
    node = code.node(definition)
    if not isinstance(node, ast.FunctionDef):
        return []
    given = node.args
    ordered = [*given.posonlyargs, *given.args]
    required = ordered[: len(ordered) - len(given.defaults)]
    required += [
        a for a, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not default
    ]
    return [argument.arg for argument in required if argument.arg not in ("self", "cls")]


def _like(tensor: Tensor) -> str:
    """An expression that draws such an array, and is easy to change."""
    data = tensor.data
    if data.dtype.kind == "b":
        return f"np.ones({data.shape}, bool)"
    if data.dtype.kind != "f" and data.size <= 16:
        return f'np.array({data.tolist()}, "{data.dtype}")'
    if data.dtype.kind != "f":
        return f'rng.integers({data.min()}, {data.max() + 1}, {data.shape}, "{data.dtype}")'
    if data.min() < 0 < data.max():
        return f'rng.normal(0, {data.std():.1g}, {data.shape}).astype("float32")'
    return f'rng.uniform({data.min():.2g}, {data.max():.2g}, {data.shape}).astype("float32")'
