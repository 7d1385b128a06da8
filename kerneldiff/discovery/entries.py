"""Which callables to run: the nearest ones above the changed code that users can call."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import islice

from kerneldiff.discovery import classes, naming
from kerneldiff.discovery.evidence import Function, method
from kerneldiff.discovery.proposals import propose
from kerneldiff.discovery.signatures import CALLS, NotCallable, is_kernel_body, read_signature
from kerneldiff.static import CodeIndex, Definition

_MOST_LEVELS = 8
_MOST_VISITED = 60
_MOST_SIBLINGS = 2
_PART = re.compile(
    r"(^|_)(fwd?|bwd?|forward|backward|kernel|impl|rule_\w+|vjp|jvp|core|inner|body|helper)(_|$)"
)
_ARRAY_CODE = re.compile(
    r"(jax\.(numpy|lax|nn|scipy|experimental\.pallas)|torch|triton\.language)\b"
)
_ARRAY_METHOD = re.compile(
    r"(clamp\w*|clip|exp|log|r?sqrt|tanh|sigmoid|\w*softmax|sum|mean|norm|pow|abs|round|a?max"
    r"|astype|float|half|bfloat16|mul|div|lerp|addc\w+|masked_fill)_?|add_|sub_"
)
_PLUMBING = re.compile(
    r"torch\.(cuda|xpu|npu|version|distributed|backends|device|dtype|Tensor|\w*float\d*|utils|_|__)"
    r"|jax\.numpy\.(dtype|ndarray|\w*float\d*)"
)


@dataclass(frozen=True)
class Candidate:
    definition: Definition
    distance: int  # Calls between it and the code in question.
    public: bool  # Meant for users, and not a part of something else.


class EntryFinder:
    def __init__(self, code: CodeIndex) -> None:
        self.code = code
        self.obstacle = cache(self._obstacle)
        self.computes = cache(self._computes)

    def _obstacle(self, definition: Definition) -> str | None:
        """Why it cannot be called, if it cannot."""
        try:
            next(propose(read_signature(self.code, definition)))
        except NotCallable as error:
            return str(error)
        return None

    def is_public(self, definition: Definition) -> bool:
        code = self.code
        plain_function = definition.kind == "function" and not definition.qualname.startswith("_")
        package = definition.module.partition(".")[0]  # Its name may end in "kernel".
        name = naming.snake_case(definition.qualname)
        is_part = bool(_PART.search(name.replace(package, "") if "_" in package else name))
        if plain_function and code.is_registered(definition):
            return not (is_part and code.callers(definition))
        if is_part or not code.is_public(definition):
            return False
        if definition.kind == "method":
            return not self._serves_its_class(definition)
        if definition.kind != "class" or self.obstacle(definition):
            return True
        # An autograd.Function's own wrapper knows the defaults and the layout.
        wrappers = (c for c in code.callers(definition) if c.path == definition.path)
        return read_signature(code, definition).constructed or not any(
            c.kind == "function" and code.is_public(c) and not self.obstacle(c) for c in wrappers
        )

    def _serves_its_class(self, definition: Definition) -> bool:
        """Whether calling the object runs this method."""
        owner = classes.owner_of(self.code, definition)
        if not owner or self.obstacle(owner):
            return False
        bases = (one for one in classes.ancestry(self.code, owner)[1:] if not isinstance(one, str))
        name = definition.qualname.rpartition(".")[2]
        overrides = any(method(self.code, base, name) for base in bases)
        if overrides or not read_signature(self.code, owner).constructed:
            return True
        own = classes.methods_of(self.code, owner)
        calls = [one for one in own if one.qualname.rpartition(".")[2] in CALLS]
        return not calls or any(definition in self.code.reach(one) for one in calls)

    def _users(self, definition: Definition) -> frozenset[Definition]:
        """An object that cannot be called is used through its methods."""
        callers = self.code.callers(definition)
        if definition.kind == "class" and self.obstacle(definition):
            return callers.union(classes.methods_of(self.code, definition))
        return callers

    def above(self, start: Definition) -> list[Candidate]:
        """The callables that reach it, the nearest first."""
        found: list[Candidate] = []
        level, seen = [start], {start}
        for distance in range(_MOST_LEVELS):
            following = []
            for definition in level:
                public = False
                if not self.obstacle(definition):
                    public = self.is_public(definition)
                    found.append(Candidate(definition, distance, public))
                # One level past a public one is kept as a fall-back, in case that cannot run.
                if not any(one.public and one.distance < distance - 1 for one in found):
                    callers = self._users(definition) - seen
                    following += sorted(callers, key=lambda c: (-closeness(c, start), c))
                    seen |= callers
            level = following[: max(_MOST_VISITED - len(found), 0)]
        return found

    def ways_into(self, method: Definition) -> list[Definition]:
        """Its class, itself, and the public methods beside it that call it."""
        owner = classes.owner_of(self.code, method)
        if not owner:
            return []
        siblings = self.code.callers(method).intersection(classes.methods_of(self.code, owner))
        public = (one for one in sorted(siblings) if not self.obstacle(one) and self.is_public(one))
        return [owner, method, *islice(public, _MOST_SIBLINGS)]

    def _computes(self, definition: Definition) -> bool:
        """Whether it does arithmetic on arrays, rather than arranging for others to."""
        node = self.code.node(definition)
        if not isinstance(node, Function) or node.name in ("__init__", "__post_init__"):
            return False
        if is_kernel_body(node):
            return True
        used = self.code.externals(definition)
        if any(_ARRAY_CODE.match(name) and not _PLUMBING.match(name) for name in used):
            return True
        if any(name.startswith("numpy.") for name in used) and not self.obstacle(definition):
            return True
        operators = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.MatMult, ast.Pow)
        arithmetic = any(isinstance(part, operators) for part in ast.walk(node))
        calls = (part.func for part in ast.walk(node) if isinstance(part, ast.Call))
        arithmetic |= any(_ARRAY_METHOD.fullmatch(getattr(one, "attr", "")) for one in calls)
        if not arithmetic:
            return False
        # A layer's `forward` and an optimiser's `step` are called by way of their class.
        runs_its_class = definition.kind == "method" and node.name in (*CALLS, "step", "backward")
        owner = classes.owner_of(self.code, definition) if runs_its_class else None
        return not self.obstacle(owner or definition)


def closeness(one: Definition, other: Definition) -> int:
    return len(set(one.module.split(".")) & set(other.module.split(".")))


def counterpart(
    definition: Definition, code: CodeIndex, moved: Mapping[str, str]
) -> Definition | None:
    """The same callable in another release, where it may have moved."""
    if found := code.lookup(moved.get(definition.dotted, definition.dotted)):
        return found
    package, name = definition.module, definition.qualname
    if definition.path in code.release.files:  # A package of the same name may hide the file.
        for found in reversed(code.definitions(definition.path)):
            if found.qualname == name:
                return found
    for _ in range(2):  # Its package may export it, from wherever it lives now.
        package = package.rpartition(".")[0]
        found = code.lookup(f"{package}.{name}") if package else None
        if found and found.module.startswith(definition.module.rpartition(".")[0]):
            return found
    if len(code.release.files) == 1:  # Two lone files are the same module, whatever their names.
        return next((d for d in code.find(name) if d.qualname == name), None)
    return None
