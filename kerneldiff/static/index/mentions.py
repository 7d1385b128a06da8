"""Which files may use a name: a search of bytes, which spares parsing all the others."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial

from kerneldiff.sources import Release
from kerneldiff.support import Memo

# Each pattern begins with a literal, which makes the search quick.
_IMPORT = re.compile(rb"import[ \t]*(\((?:[^)#]|#[^\n]*)*\)|(?:[^\n\\#;]|\\\r?\n)*)")
_LEAD = re.compile(rb"(?:.*[:;]|\xef\xbb\xbf)?\s*(?:from\s*([\w.]+)\s+)?")
_COMMENT = re.compile(r"#.*")
_ALIAS = re.compile(r"([\w.]+|\*)(?:\s+as\s+(\w+))?")
_REGISTRATION = re.compile(rb"""regist\w*\(\s*(?:\w+\s*=\s*)?["']([\w.:-]+)["']""")


@dataclass(frozen=True, slots=True)
class _Scan:
    imports: tuple[tuple[str, str, str], ...]  # Module as written, name taken, name bound.
    keys: tuple[str, ...]


_SCANS: Memo[str, _Scan] = Memo(40_000)
_ATTRIBUTES: Memo[str, str] = Memo(5_000)


@lru_cache(maxsize=4_000)
def _imports(module: bytes | None, names: bytes) -> list[tuple[str, str, str]]:
    pairs = _ALIAS.findall(_COMMENT.sub("", names.decode(errors="replace")))
    if not module:
        return [(name, "", alias) for name, alias in pairs]
    source = sys.intern(module.decode())
    return [(source, name, alias or name) for name, alias in pairs]


def _scan(release: Release, path: str) -> _Scan:
    data = release.read(path)
    imports = []
    for found in _IMPORT.finditer(data):
        if lead := _LEAD.fullmatch(data, data.rfind(b"\n", 0, found.start()) + 1, found.start()):
            imports += _imports(lead[1], found[1])
    return _Scan(tuple(imports), tuple({*map(bytes.decode, _REGISTRATION.findall(data))}))


class Mentions:
    def __init__(
        self, release: Release, paths: Iterable[str], absolute: Callable[[str, str], str]
    ) -> None:
        self._release = release
        self._importers: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._taken: dict[tuple[str, str], list[str]] = {}
        self.registering: dict[str, list[str]] = defaultdict(list)  # A key to its files.
        self.dispatching: list[str] = []  # Files that import a `dispatch`, which takes such keys.
        for path in paths:
            scan = _SCANS.get(release.files[path], partial(_scan, release, path))
            for key in scan.keys:
                self.registering[key].append(path)
            if any(alias == "dispatch" for _, _, alias in scan.imports):
                self.dispatching.append(path)
            modules = {source: absolute(path, source) for source in {i[0] for i in scan.imports}}
            for source, name, alias in scan.imports:
                module = modules[source]
                self._importers[f"{module}.{name}" if name else module].append((path, alias))
                if not name and not alias and "." in module:
                    self._importers[module.partition(".")[0]].append((path, ""))

    def importers(self, module: str, name: str) -> list[tuple[str, str]]:
        """The files that import this name from this module, and what they call it."""
        starred = [] if name.startswith("_") else self._importers.get(f"{module}.*", [])
        return [*self._importers.get(f"{module}.{name}", ()), *((p, name) for p, _ in starred)]

    def users(self, module: str, name: str) -> dict[str, set[str]]:
        """The files that may use a module's name, through any re-export, and their words for it."""
        found: dict[str, set[str]] = defaultdict(set)
        pending, seen = [(module, name)], {(module, name)}
        while pending:
            module, name = pending.pop()
            for path, alias in self.importers(module, name):
                found[path].add(alias)
                if (export := (self._release.module_name(path), alias)) not in seen:
                    seen.add(export)
                    pending.append(export)
            # Or it imports the module, or a package above it, and spells out the rest.
            spelled = [name]
            while module:
                for path in self._taking(module, spelled[-1]):
                    if all(self.has_attribute(path, one) for one in spelled):
                        found[path].add(name)
                module, _, last = module.rpartition(".")
                spelled.append(last)
        return found

    def has_attribute(self, path: str, name: str) -> bool:
        def scan() -> str:
            """Between spaces: a set would take far more room."""
            return " ".join(["", *set(re.findall(r"\.(\w+)", self._release.text(path))), ""])

        return f" {name} " in _ATTRIBUTES.get(self._release.files[path], scan)

    def _taking(self, module: str, attribute: str) -> list[str]:
        """The files that import this module and may take the attribute from it."""
        if module not in self._importers:
            return []
        if (key := (module, attribute)) not in self._taken:
            importers = dict(self._importers[module])
            self._taken[key] = [path for path in importers if self.has_attribute(path, attribute)]
        return self._taken[key]
