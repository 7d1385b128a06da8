"""What a release's classes inherit, and what building one takes."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from kerneldiff.discovery import naming
from kerneldiff.discovery.evidence import Evidence, Function, expand, gather, method
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.worker.protocol import Reference

_MOST_ANCESTORS = 12
_ARRAY_TYPES = ("Array", "Tensor", "ndarray")
_IS_ABSTRACT = re.compile(r"NotImplementedError|abstractmethod")


def owner_of(code: CodeIndex, definition: Definition) -> Definition | None:
    """The class of a method."""
    name = definition.qualname.rpartition(".")[0]
    classes = (one for one in code.definitions(definition.path) if one.kind == "class")
    return next((one for one in classes if one.qualname == name), None)


def methods_of(code: CodeIndex, owner: Definition) -> list[Definition]:
    own = code.definitions(owner.path)
    return [one for one in own if one.qualname.rpartition(".")[0] == owner.qualname]


def ancestry(code: CodeIndex, owner: Definition) -> list[Definition | str]:
    """Itself and its bases, the nearest first. Those outside the release are dotted names."""
    found: list[Definition | str] = [owner]
    for one in found:
        if isinstance(one, Definition) and len(found) < _MOST_ANCESTORS:
            for base in getattr(code.node(one), "bases", ()):
                parent = code.resolve(one.path, ast.unparse(base).partition("[")[0])
                if parent and parent not in found:
                    found.append(parent)
    return found


def inherits(code: CodeIndex, owner: Definition, pattern: str) -> bool:
    return any(isinstance(one, str) and re.match(pattern, one) for one in ancestry(code, owner))


def concrete(code: CodeIndex, owner: Definition) -> Definition:
    """For a class that only names an interface: the simplest one beside it that has a body."""
    if construction(code, owner) or not _IS_ABSTRACT.search(ast.unparse(code.node(owner))):
        return owner
    beside = (one for one in code.definitions(owner.path) if one.kind == "class")
    heirs = [one for one in beside if owner in ancestry(code, one)[1:] and code.is_public(one)]

    def effort(heir: Definition) -> tuple[bool, int]:
        given = construction(code, heir).values()
        needed = (one.annotation for one in given if one.default is None)
        return not all(re.search(r"\b(int|float|bool)\b", text) for text in needed), len(given)

    return min(heirs, key=effort, default=owner)


def classes_in(code: CodeIndex, evidence: Evidence) -> Iterator[Definition]:
    """The release's classes that a parameter's annotation names."""
    for name in re.findall(r"[A-Za-z_][\w.]*", evidence.annotation):
        found = code.resolve(evidence.path, name)
        # In a framework's own release, its array type is a class like any other.
        is_array = isinstance(found, Definition) and found.qualname in _ARRAY_TYPES
        if isinstance(found, Definition) and found.kind == "class" and not is_array:
            yield found


def members(code: CodeIndex, owner: Definition) -> tuple[Reference, ...]:
    """Of an enum."""
    if not inherits(code, owner, r"enum\."):
        return ()
    assignments = (s for s in getattr(code.node(owner), "body", ()) if isinstance(s, ast.Assign))
    names = (ast.unparse(one.targets[0]) for one in assignments)
    return tuple(
        Reference(owner.module, f"{owner.qualname}.{name}")
        for name in names
        if name.isidentifier() and not name.startswith("_")
    )


def construction(code: CodeIndex, owner: Definition) -> dict[str, Evidence]:
    """The constructor's parameters, and those that it hands on to its bases."""
    found: dict[str, Evidence] = {}
    lineage = [one for one in ancestry(code, owner) if isinstance(one, Definition)]
    if not method(code, owner, "__init__"):
        for one in reversed(lineage):
            found |= _fields(code, one)
        return found or _of_the_framework(code, owner)
    for one in lineage:
        for node in getattr(code.node(one), "body", ()):
            if isinstance(node, Function) and node.name == "__init__":
                if _is_overload(node):
                    continue
                for name, evidence in gather(code, one.path, node).items():
                    found.setdefault(
                        name, replace(evidence, choices=_choices(code, one, name, evidence))
                    )
                if not (node.args.vararg and node.args.kwarg):
                    return found
    return _of_the_framework(code, owner) | found


def _of_the_framework(code: CodeIndex, owner: Definition) -> dict[str, Evidence]:
    """What a base such as `torch.nn.Linear` requires."""
    outside = (one for one in ancestry(code, owner) if isinstance(one, str))
    names = (name for base in outside for name in naming.look_up(naming.BASES, base) or ())
    return {name: Evidence(annotation="int") for name in names}


def _choices(code: CodeIndex, owner: Definition, name: str, evidence: Evidence) -> list[str]:
    """With the strings that its methods compare the attribute of the same name with."""
    found = list(evidence.choices)
    for node in ast.walk(code.node(owner)):
        match node:
            case ast.Compare(left=ast.Attribute(attr=attribute), comparators=[other]) if (
                attribute == name
            ):
                values = (part.value for part in ast.walk(other) if isinstance(part, ast.Constant))
                found += [value for value in values if isinstance(value, str)]
    return found


def _is_overload(node: Function) -> bool:
    return any(ast.unparse(one).endswith("overload") for one in node.decorator_list)


def _fields(code: CodeIndex, owner: Definition) -> dict[str, Evidence]:
    """Of a dataclass, a named tuple or a Flax module."""
    found = {}
    for item in getattr(code.node(owner), "body", ()):
        if isinstance(item, ast.AnnAssign) and isinstance(item.target, ast.Name):
            annotation = ast.unparse(expand(code, owner.path, item.annotation))
            evidence = Evidence(annotation=annotation, default=item.value, path=owner.path)
            if isinstance(item.value, ast.Call) and ast.unparse(item.value.func).endswith("field"):
                given = {keyword.arg: keyword.value for keyword in item.value.keywords}
                if "init" in given and ast.unparse(given["init"]) == "False":
                    continue
                default = item.value if "default_factory" in given else given.get("default")
                evidence = replace(evidence, default=default)
            if not re.search("ClassVar|KW_ONLY", annotation):
                found[item.target.id] = evidence
    return found
