"""Parameters that take objects: enums, config and mask objects, and lists of arrays."""

import ast
import re
from dataclasses import dataclass, field, replace

from kerneldiff.discovery import classes
from kerneldiff.discovery.evidence import Evidence, expand
from kerneldiff.discovery.optimisers import inner_optimiser
from kerneldiff.discovery.parameters import Nature, Parameter, infer
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.worker.protocol import Reference

SEQUENCE = Reference("builtins", "list")  # As a config's class: its fields are a list's items.
_SEVERAL = re.compile(r"(?:\w+\.)*(?:[Ll]ist|Sequence|Iterable|[Tt]uple)\[(.*)\]")
_PLAIN = re.compile(r"\b(int|float|bool|str|Callable)\b|Tensor|Array|(?i:dtype)")
_DEEPEST = 3  # Dots in a field's name.


@dataclass
class ParameterReader:
    """Collects a callable's parameters, each followed by the fields of the object that it takes."""

    code: CodeIndex
    owner: Definition
    parameters: list[Parameter] = field(default_factory=list)
    configs: dict[str, Reference | None] = field(default_factory=dict)

    def read(self, name: str, evidence: Evidence) -> None:
        default = evidence.default and expand(self.code, evidence.path, evidence.default)
        parameter = infer(name, replace(evidence, default=default))
        if enum := self._enum(parameter, evidence):
            self.parameters.append(enum)
        elif name.count(".") < _DEEPEST and (found := self._object(parameter, evidence)):
            self.configs[name], fields = found
            self.parameters.append(replace(parameter, nature=Nature.CONFIG))
            for key, theirs in fields.items():
                self.read(f"{name}.{key}", theirs)
        else:
            self.parameters.append(parameter)

    def _enum(self, parameter: Parameter, evidence: Evidence) -> Parameter | None:
        if parameter.default is not None:
            return None
        kind, _, member = parameter.default_text.rpartition(".")
        named = replace(evidence, annotation=f"{evidence.annotation} {kind}")
        for found in classes.classes_in(self.code, named):
            if members := classes.members(self.code, found):
                default = next((m for m in members if m.qualname.endswith(f".{member}")), None)
                return replace(parameter, nature=Nature.TEXT, choices=members, default=default)
        return None

    def _object(
        self, parameter: Parameter, evidence: Evidence
    ) -> tuple[Reference | None, dict[str, Evidence]] | None:
        """Its class and fields, where we need one or can set block sizes with it."""
        several = _SEVERAL.fullmatch(parameter.annotation)
        arrays = re.findall("Tensor|Array|ndarray", several[1]) if several else []
        if arrays and parameter.required:
            count = max(len(arrays), 2)
            return SEQUENCE, {str(n): Evidence(annotation="Array") for n in range(count)}
        if several or _PLAIN.search(parameter.annotation):
            return None
        if parameter.required and (plain := inner_optimiser(self.code, parameter.annotation)):
            return plain, {"learning_rate": Evidence(annotation="float")}
        needed = parameter.required and not (parameter.takes_none and "." in parameter.name)
        for found in classes.classes_in(self.code, evidence):
            if classes.inherits(self.code, found, ".*Protocol"):
                break
            found = classes.concrete(self.code, found)
            fields = classes.construction(self.code, found)
            if needed or any(infer(key, one).is_block for key, one in fields.items()):
                return Reference(found.module, found.qualname), fields
        if parameter.nature is not Nature.CONFIG or not parameter.required:
            return None
        text = ast.unparse(self.code.node(self.owner))
        names = [*evidence.attributes, *re.findall(rf"self\.{parameter.key}\.(\w+)", text)]
        return (None, {name: Evidence() for name in names}) if names else None
