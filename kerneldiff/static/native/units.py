"""A file, cut at its brackets into functions, declarations and macros.

Only the units that differ are parsed. That is quick, and a macro that the parser cannot know
spoils one statement at most, never the rest of the file.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from kerneldiff.sources import Release
from kerneldiff.static.index.split import holds_word
from kerneldiff.static.native.preprocessing import (
    ATTRIBUTE,
    STRING,
    Macro,
    blank,
    closing,
    preprocess,
    without_groups,
    without_strings,
)
from kerneldiff.static.native.vocabulary import dtype_named
from kerneldiff.support import Memo, decode

_TOKEN = re.compile(rf"({STRING}|[\w.]+|\S)", re.DOTALL)
_START = re.compile(r"(?:[\s;]|(?:public|private|protected)\s*:)*")
_STOP = re.compile(r"[({;}]")
_INVOCATION = re.compile(r"[A-Z][A-Z0-9]*(?:_\w+)?\s*(?=\()")
_TEMPLATE = re.compile(r"\btemplate\s*(?=<)")
_DECLTYPE = re.compile(r"\bdecltype\s*(?=\()")
_SCOPE = re.compile(r'(?:^|\s)(?:namespace\b[\w\s:]*|(extern)\s*"\s*"\s*)$')
_CLASS = re.compile(r"\b(?:struct|class|union)\s+(?:[A-Z_]{4,}\s+(?=\w))?(\w*)[^=]*$")
_CALLED = re.compile(r"(operator\s*(?:\(\s*\)|[^\s(][^(]*?)|~?\w+)\s*(?=[(<])")
_DECLARED = re.compile(r"(\w+)\s*(?:\[[^\]]*\]\s*)*(?:[={;,]|$)")
_ON_DEVICE = re.compile(r"__global__|__device__|\b[A-Z_]*(DEVICE|DINLINE|GLOBAL)[A-Z_]*\b")
_DEEPEST = 50


@dataclass(frozen=True, eq=False)
class Unit:
    """`kind` is function, value (also a type's alias, a field or an enum), macro or instance."""

    path: str
    kind: str
    name: str
    owner: str  # The class that holds it.
    line: int  # Of the first line of `text`.
    text: str  # A function's is rewritten as `template<...> void f(...) {...}`.
    head: str = ""  # What stands before a function's parameters.
    has_c_name: bool = False

    @property
    def qualname(self) -> str:
        return f"{self.owner}::{self.name}" if self.owner else self.name

    @property
    def end_line(self) -> int:
        return self.line + self.text.count("\n")

    @property
    def on_device(self) -> bool:
        return _ON_DEVICE.search(self.head) is not None

    @property
    def result(self) -> tuple[str | None, ...]:
        """The dtypes that a function returns or is specialised for."""
        return tuple(filter(None, map(dtype_named, re.findall(r"\w+", self.head))))

    @cached_property
    def tokens(self) -> tuple[str, ...]:
        return tuple(sys.intern(token) for token, _ in _TOKEN.findall(self.text))

    def mentions(self, word: str) -> bool:
        if word not in self.text and word not in self.head:
            return False
        return holds_word(f"{self.head} {self.text}", word)

    @property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"[A-Za-z_]\w*", f"{self.head} {self.text}"))


@dataclass(frozen=True)
class NativeFile:
    units: tuple[Unit, ...] = ()
    directives: tuple[str, ...] = ()
    variants: int = 1
    error: str = ""


_FILES: Memo[tuple[str, str, int], NativeFile] = Memo(3_000)


def native_file(release: Release, path: str, variant: int = 0) -> NativeFile:
    if path not in release.files:
        return NativeFile()
    key = release.files[path], path, variant
    return _FILES.get(key, lambda: cut(path, decode(release.read(path)), variant))


def cut(path: str, text: str, variant: int = 0) -> NativeFile:
    source = preprocess(text, variant)
    cutter = _Cutter(path, source.code, source.macros)
    units = [*cutter.scope(0, len(source.code), "", False), *map(cutter.macro, source.macros)]
    unbalanced = any(cutter.shape.count(a) != cutter.shape.count(b) for a, b in ("()", "{}"))
    error = "its brackets do not match" if unbalanced else cutter.error
    return NativeFile(tuple(units), tuple(source.directives), source.variants, error)


class _Cutter:
    def __init__(self, path: str, code: str, macros: list[Macro]) -> None:
        self.path, self.code, self.shape = path, code, without_strings(code)
        self.macros = macros
        self.error = ""
        self._counted = 0, 1

    def line(self, position: int) -> int:
        """Positions only grow."""
        start, line = self._counted
        self._counted = position, line + self.code.count("\n", start, position)
        return self._counted[1]

    def macro(self, macro: Macro) -> Unit:
        return Unit(self.path, "macro", macro.name, "", macro.line, _macro_text(macro))

    def scope(self, at: int, end: int, owner: str, c_names: bool, depth: int = 0) -> Iterator[Unit]:
        shape = self.shape
        while (start := _START.match(shape, at).end()) < end:  # type: ignore[union-attr]
            if (at := self._invocation_end(start)) > start:
                yield from self._instances(start, at, owner, c_names)
                continue
            while (stop := _STOP.search(shape, at, end)) and stop[0] == "(":
                at = closing(shape, stop.start())
            if not stop or stop[0] != "{":
                at = stop.end() if stop else end
                yield from self._declaration(start, at, owner)
                continue
            brace, at = stop.start(), closing(shape, stop.start())
            head = _plain_head(shape[start:brace])
            bare = _unbracketed(head)
            space, record = _SCOPE.search(head), "(" not in bare and _CLASS.search(bare)
            if depth > _DEEPEST:
                self.error = "it is nested too deeply"
            elif space:
                yield from self.scope(
                    brace + 1, at - 1, owner, bool(space[1]) or c_names, depth + 1
                )
            elif record and not re.search(r"\benum\b", head):
                text = self.code[start:brace].rstrip() + " {};"
                yield Unit(self.path, "value", record[1], record[1], self.line(start), text)
                yield from self.scope(brace + 1, at - 1, record[1] or owner, False, depth + 1)
            elif "(" in head and not re.match(r"(?:(?!operator)[^(])*=", head):
                while (more := re.compile(r"\s*(,[^{;]*)?\{").match(shape, at)) and ":" in head:
                    at = closing(shape, more.end() - 1)  # That was a member's initialiser.
                yield self._function(start, at, head, owner, c_names)
            else:
                at = shape.find(";", at, end) + 1 or end
                yield from self._declaration(start, at, owner)

    def _invocation_end(self, start: int) -> int:
        """For a macro that stands alone, often with no semicolon."""
        if found := _INVOCATION.match(self.shape, start):
            end = closing(self.shape, found.end())
            if re.compile(r"[ \t]*(;|\Z|\n(?!\s*[{:]))").match(self.shape, end):
                return end
        return start

    def _instances(self, start: int, end: int, owner: str, c_names: bool) -> Iterator[Unit]:
        """It takes the names of what it defines, so that their users can be followed."""
        text, line = self.code[start:end], self.line(start)
        name, _, rest = text[:-1].partition("(")
        arguments = [argument.strip() for argument in rest.split(",")]
        earlier = [m for m in self.macros if m.name == name.strip() and m.line < line]
        inner = cut(self.path, earlier[-1].expanded(arguments)).units if earlier else ()
        functions = [unit for unit in inner if unit.kind == "function"]
        for unit in functions:
            exported = c_names or unit.has_c_name
            yield Unit(self.path, "instance", unit.name, owner, line, text, unit.text, exported)
        if not functions:
            exported = re.search("HANDLER|EXPORT", name) is not None
            yield Unit(self.path, "instance", arguments[0], owner, line, text, "", exported)

    def _declaration(self, start: int, end: int, owner: str) -> Iterator[Unit]:
        text, head = self.code[start:end], _plain_head(self.shape[start:end])
        if re.match(r"(extern\s+)?template\s+[^<\s]", text):
            yield Unit(self.path, "instance", "", owner, self.line(start), text)
        elif re.match(r"\s*(using\s+namespace|static_assert|friend|\})", head):
            return
        elif not re.match(r"[^={]*\(", head) and (found := _DECLARED.search(_unbracketed(head))):
            yield Unit(self.path, "value", found[1], owner, self.line(start), text)

    def _function(self, start: int, end: int, head: str, owner: str, c_names: bool) -> Unit:
        name, opening, before = "", head.index("("), ""
        at = 0
        while found := _CALLED.search(head, at):
            at = closing(head, found.end()) if head[found.end()] == "<" else found.end()
            if head[at:].lstrip().startswith("("):
                name, opening = "".join(found[1].split()), head.index("(", at)
                before = _unbracketed(head[: found.start()])
                break
        if re.fullmatch(r"[A-Z]+(_[A-Z0-9]+)+", name) and not before.strip():
            name = "".join(re.findall(r"\w+", head[opening:])[:1])  # A macro writes its head.
        if outside := re.search(r"(\w+)\s*::\s*$", before):
            owner = outside[1]
        written = self.code[start : start + opening]
        template = _TEMPLATE.search(written)
        kept = closing(self.shape[start : start + opening], template.end()) if template else 0
        dropped = written[: template.start()] if template else ""
        constructs = re.match(r"\s*(noexcept\s*)?:", head[closing(head, opening) :])
        text = (
            blank(dropped) + written[len(dropped) : kept] + (" f::f" if constructs else " void f")
        )
        text += "\n" * written.count("\n", kept) + self.code[start + opening : end]
        exported = c_names or re.search(r'extern\s*"C"', written) is not None
        line = self.line(start)
        return Unit(self.path, "function", name, owner, line, text, written[kept:], exported)


def _plain_head(head: str) -> str:
    """Without template parameters and attributes, at the same length."""
    return without_groups(head, _TEMPLATE, ATTRIBUTE, _DECLTYPE)


def _unbracketed(head: str) -> str:
    count = 1
    while count:
        head, count = re.subn(r"<[^<>=]*>", " ", head)
    return head


def _macro_text(macro: Macro) -> str:
    """As a constant or a function, whichever the parser can take it for."""
    body = re.sub(r"\s*?##[ \t]*|#(?=\s*\w)", lambda found: "\n" * found[0].count("\n"), macro.body)
    is_expression = not re.search(r"[;{]", without_strings(body))
    if macro.parameters is None and is_expression:
        return f"auto {macro.name} = {body if body.strip() else 1};"
    parameters = ", ".join(f"auto {name}" for name in macro.parameters or ())
    return f"void f({parameters}) {{ {'return' * (is_expression and bool(body.strip()))} {body}; }}"
