"""The Python code that calls compiled code by name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import filterfalse

from kerneldiff.static.expressions.vocabulary import ARRAY_LIBRARIES
from kerneldiff.static.index.code import CodeIndex
from kerneldiff.static.index.facts import SELF, facts
from kerneldiff.static.index.graph import reachable
from kerneldiff.static.index.names import Symbol
from kerneldiff.static.index.paths import is_test_path

_MOST_ENTRIES = 12
_TELLING = 8  # A string or a method's name this long is no coincidence.
_MARKED_WORD = re.compile(rb"""[.:"']([A-Za-z_][A-Za-z0-9_]*+)""")
_FOREIGN = re.compile(rb"\.ops\b|ctypes|ffi|cpp_ext|load_inline|RawKernel|RawModule|getattr\(")


class Callers:
    def __init__(self, code: CodeIndex, words: Iterable[str]) -> None:
        """`words` are those of the compiled code."""
        self._code, self._words = code, words
        self._found = cache(lambda name: list(self._find(name)))
        self._loads_code = cache(lambda path: bool(_FOREIGN.search(code.release.read(path))))

    def of(self, names: Iterable[str]) -> Iterator[Symbol]:
        """It looks for no more than are asked for."""
        seen = set()
        for name in sorted(names):
            for symbol in self._found(name):
                if symbol not in seen:
                    seen.add(symbol)
                    yield symbol

    def entries(self, callers: list[Symbol]) -> tuple[str, ...]:
        """The nearest public callables, up to the first beyond the file of thin wrappers."""
        code, homes = self._code, {symbol.path for symbol in callers}

        def is_entry(one: Symbol) -> bool:
            known = code.graph.is_registered(one) or code.graph.is_public(one)
            return known and bool(code.definition(one)) and one.binding.name != "_"

        def step(one: Symbol) -> Iterable[Symbol]:
            return () if is_entry(one) and one.path not in homes else code.graph.users(one)

        found: list[Symbol] = []
        classes = set()
        for one in filter(is_entry, reachable(callers, step)):
            classes.add(one.binding.owner)  # A method says more than its class.
            found = [entry for entry in (*found, one) if entry.binding not in classes]
            if len(found) == _MOST_ENTRIES:
                break
        return tuple(map(code.names.dotted, found))

    @cached_property
    def _by_word(self) -> dict[str, list[str]]:
        """Files by the attributes that they take and the strings that they hold."""
        found, wanted = defaultdict(list), {word.encode() for word in self._words}
        for path in filterfalse(is_test_path, self._code.names.paths):
            data = self._code.release.read(path)
            words = set(_MARKED_WORD.findall(data))
            imported = re.findall(rb"import +(\([^)]*\)|.*)", data)
            words.update(re.findall(rb"\w+", b" ".join(imported)))
            known = words & wanted
            if b"getattr(" in data:
                known.update(word for word in words if word.endswith(b"_"))
            for word in known:
                found[word.decode()].append(path)
        return found

    def _find(self, name: str) -> Iterator[Symbol]:
        # As in `getattr(library, f"quantize_{dtype}")`.
        stems = [name[: found.end()] for found in re.finditer("_", name) if found.end() > _TELLING]
        for word in (name, *stems):
            for path in self._by_word.get(word, ()):
                for symbol in self._code.graph.holding(path, {word}):
                    if symbol.binding.kind != "class" and self._names_it(symbol, word, name):
                        yield symbol

    def _names_it(self, symbol: Symbol, word: str, name: str) -> bool:
        said = facts(symbol.binding)
        telling = len(word) >= _TELLING and self._loads_code(symbol.path)
        if word != name:
            return word in said.words and "getattr(" in symbol.binding.text
        if telling and (name in said.methods or re.search(_quoted(name), symbol.binding.text)):
            return True
        for reference in said.references:
            if name in reference.name.split(".")[reference.origin == SELF :]:
                targets = self._code.names.targets(symbol, reference)
                if not targets or any(_is_foreign(found, rest, name) for found, rest in targets):
                    return "." in reference.name or bool(targets)
        return False


def _quoted(name: str) -> str:
    """The argument of a call that looks the name up."""
    lookups = r"getattr|ffi_call|register\w*_target|Kernel|get_function"
    return rf"""({lookups})\([^()]*["']{name}["']"""


def _is_foreign(found: Symbol | None, rest: str, name: str) -> bool:
    """An attribute of a loaded library, or of a module that has no source here."""
    parts = rest.split(".")
    if name not in parts:
        return False
    if found:
        return found.binding.kind == "value"
    return parts[0] not in ARRAY_LIBRARIES or (parts[1:2] == ["ops"] and "aten" not in parts)
