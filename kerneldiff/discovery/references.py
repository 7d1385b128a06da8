"""The plain implementation that a package ships beside a kernel."""

import re
from functools import lru_cache

from kerneldiff.discovery import naming
from kerneldiff.static import CodeIndex, Definition

PLAIN = re.compile(r"(^|[._])(ref|reference|naive|native|xla|torch|eager)([._]|$)")
_HOW = re.compile(
    r"|ref|reference|naive|native|xla|torch|eager|triton|pallas|mosaic|tpu|gpu|cuda|fused|chunk"
    r"|chunked|chunkwise|recurrent|parallel|fwd|forward|fn|function|kernel|impl|autograd"
)


def _subject(definition: Definition) -> frozenset[str]:
    """The words of its name that say what it computes, not how."""
    words = naming.snake_case(definition.qualname).split("_")
    return frozenset(word for word in words if not _HOW.fullmatch(word))


@lru_cache(maxsize=512)
def bundled_reference(code: CodeIndex, kernel: Definition) -> Definition | None:
    subject = _subject(kernel)
    if not subject or PLAIN.search(naming.snake_case(kernel.qualname)):
        return None

    def marks(definition: Definition) -> set[str]:
        local = naming.snake_case(definition.dotted.partition(".")[2] or definition.dotted)
        return {found[2] for found in PLAIN.finditer(local)}

    candidates = [
        found
        for found in code.find(max(sorted(subject), key=len))
        if found.kind == "function" and _subject(found) == subject and marks(found) - marks(kernel)
    ]
    near = set(kernel.module.split("."))
    return max(candidates, key=lambda one: len(near & set(one.module.split("."))), default=None)
