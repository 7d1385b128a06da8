"""The files other than Python that a run can read, and the code that may load each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath

from kerneldiff.static.index.facts import facts
from kerneldiff.static.index.names import Names, Symbol
from kerneldiff.static.index.paths import is_native_path, is_test_path, is_usable_path
from kerneldiff.static.index.split import holds_word

# Ways to reach compiled code without importing it.
_FOREIGN = re.compile(
    r"torch\.ops\.(?!aten|prims?\b|higher_order|_?c10d|inductor)|ctypes\.|cffi\.|.*cpp_extension\.load"
    r"|jax\.(extend\.)?ffi\.|cupy\.Raw|tvm_ffi\.|numpy\.ctypeslib\."
)
_FOREIGN_WORDS = ("torch.ops", "ctypes", "cffi", "cpp_extension", "ffi.", "RawKernel", "RawModule")
_LOADS = re.compile(r"__file__|resources\b|get_data\(")  # How code finds the files beside it.
_SIGNS_OF_LOADING = ("__file__", "resources", "get_data(")  # Far quicker to look for.
_ENDING = re.compile(r"""\.\w++["']""")
_LAST_WORD = re.compile(r"""(?<=["'/])[\w-]+["']""")


class Resources:
    def __init__(self, names: Names) -> None:
        self._names, self._release = names, names.release

    @cached_property
    def usable(self) -> frozenset[str]:
        return frozenset(filter(is_usable_path, self._release.files))

    @cached_property
    def _native(self) -> frozenset[str]:
        return frozenset(filter(is_native_path, self.usable))

    @cached_property
    def _named(self) -> dict[str, list[str]]:
        """Files by their name, their stem and their folder."""
        found = defaultdict(list)
        for path in self.usable:
            for word in _spellings(path):
                found[word].append(path)
        return found

    @cached_property
    def _extensions(self) -> frozenset[str]:
        """The last parts of the names of the release's compiled modules, built or not."""
        built = (path for path in self._native if path.endswith((".so", ".pyd", ".pyx")))
        names = {PurePosixPath(path).name.partition(".")[0] for path in built}
        for path in self._native:
            if not path.endswith((".so", ".pyd")):
                data = self._release.read(path)
                names |= {name.decode() for name in re.findall(rb"_MODULE\(\s*(\w+)", data)}
        if self._native and "setup.py" in self._release.files:
            setup = self._release.text("setup.py")
            names |= set(
                re.findall(r"""Extension\(\s*(?:name\s*=\s*)?f?["'][^"']*?(\w+)["']""", setup)
            )
        return frozenset(names)

    def loaded_by(self, symbol: Symbol) -> set[str]:
        """What this one statement may load. Any compiled code may be behind a call of some."""
        if not self.usable or symbol.binding.kind == "import":
            return set()
        found = set(self._by_name(symbol))
        if self._native and self._calls_compiled_code(symbol):
            found |= self._native
        return found

    def _by_name(self, symbol: Symbol) -> Iterator[str]:
        folder = symbol.path.rpartition("/")[0]
        for word in facts(symbol.binding).words:
            name = word.rstrip("/").rpartition("/")[2]
            if name in self._named:
                if "." in name or self._finds_files(symbol.path):
                    yield from self._named[name]
            elif suffix := re.search(r"\.\w+$", name):  # The end of a name that is worked out.
                alike = self._named.get(f"*{suffix[0]}", ())
                yield from (path for path in alike if path.startswith(folder))

    def _finds_files(self, path: str) -> bool:
        """Elsewhere a bare word that is also a file's stem or folder is so by chance."""
        return any(_LOADS.search(one.text) for one in self._names.scope(path).bindings)

    def _calls_compiled_code(self, symbol: Symbol) -> bool:
        for reference in facts(symbol.binding).references:
            for found, rest in self._names.targets(symbol, reference):
                if not found and (_FOREIGN.match(rest) or self._extensions & set(rest.split("."))):
                    return True
        return False

    def possible_loaders(self, paths: list[str]) -> Iterator[tuple[str, set[str]]]:
        """The Python files that may load any of these, each with the words to look for."""
        places = [PurePosixPath(path) for path in paths]
        endings = {place.suffix + quote for place in places for quote in "\"'"}
        bare = {
            word for place in places for word in (place.name.partition(".")[0], place.parent.name)
        }
        compiled = {*_FOREIGN_WORDS, *self._extensions} if self._native & {*paths} else set()
        for file in self._names.paths:
            if is_test_path(file):
                continue
            text = self._release.text(file)
            words = endings.intersection(_ENDING.findall(text))
            if any(sign in text for sign in _SIGNS_OF_LOADING) and _LOADS.search(text):
                words |= {word for word in _LAST_WORD.findall(text) if word[:-1] in bare}
            if held := {word for word in compiled if holds_word(text, word)}:
                words |= held | self._imported_as(file)
            if words:
                yield file, words

    def _imported_as(self, file: str) -> set[str]:
        """A file's own names for compiled modules and for what it takes from them."""
        imports = (b for b in self._names.scope(file).bindings if b.kind == "import")
        sources = {*self._extensions, *_FOREIGN_WORDS}
        return {b.name for b in imports if sources & {*b.source.split("."), b.imported}}


def _spellings(path: str) -> set[str]:
    place = PurePosixPath(path)
    return {place.name, place.name.partition(".")[0], place.parent.name, f"*{place.suffix}"} - {""}
