"""Who uses a unit, up to the names under which Python can call it.

There are no types, so a use is a mention. Where several files define a name, a mention means the
nearest.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

from kerneldiff.sources import Release
from kerneldiff.static.native.layout import is_header, shared_length
from kerneldiff.static.native.units import Unit, native_file
from kerneldiff.support import Memo

# pybind11 and nanobind, TORCH_LIBRARY, CPython's method tables, and capsules for XLA.
_REGISTERS = re.compile(r"\.(def|impl)\w*\s*\(|PyMethodDef|Encapsulate|PyCapsule_New|_HANDLER\(")
_REGISTRATION = re.compile(r'[(\[{,]\s*"(?:\w+::)?(\w+)(?=["(.])')
_ONLY_WORDS = re.sub(rb"\W", b" ", bytes(range(256)))
_WORDS: Memo[str, tuple[str, ...]] = Memo(3_000)


def registers(unit: Unit) -> bool:
    return _REGISTERS.search(unit.text) is not None


class Links:
    def __init__(self, release: Release, paths: list[str]) -> None:
        self._release, self._paths = release, paths
        self._users: dict[str, dict[str, set[Unit]]] = {}
        self._direct_users = cache(self._find_users)
        self._registrations = cache(_registrations)
        self._by_key = cache(self._group)

    def users_at_any_distance(self, unit: Unit) -> frozenset[Unit]:
        found: set[Unit] = set()
        fresh = self._direct_users(unit)
        while fresh:
            found |= fresh
            fresh = set().union(*map(self._direct_users, fresh)) - found
        return frozenset(found)

    def exported_names(self, unit: Unit, users: frozenset[Unit] = frozenset()) -> set[str]:
        bound = {one: self._registrations(one) for one in (unit, *users)}
        known = {_key(one) for one, pairs in bound.items() if pairs is None}
        names = {one.name for one in bound if one.has_c_name}
        for one, pairs in bound.items():
            if pairs:
                names.update(n for n, words in pairs if one is unit or not known.isdisjoint(words))
        return names

    @cached_property
    def _binding_files(self) -> list[str]:
        texts = ((path, self._release.text(path)) for path in self._paths if not is_header(path))
        return [path for path, text in texts if _REGISTERS.search(text) or 'extern "C"' in text]

    @property
    def has_bindings(self) -> bool:
        return bool(self._binding_files)

    def all_exported_names(self) -> set[str]:
        files = (native_file(self._release, path) for path in self._binding_files)
        return {name for file in files for unit in file.units for name in self.exported_names(unit)}

    def _find_users(self, unit: Unit) -> set[Unit]:
        if not (key := _key(unit)) or registers(unit):
            return set()
        if key not in self._users:
            self._users[key] = defaultdict(set)
            for home, user in self._mentions(key):
                self._users[key][home].add(user)
        return self._users[key][unit.path]

    @cached_property
    def files_with(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._paths:
            for word in self._words(path):
                found[word].append(path)
        return found

    def _words(self, path: str) -> tuple[str, ...]:
        def scan() -> tuple[str, ...]:
            data = self._release.read(path)
            words = set(map(sys.intern, {*data.translate(_ONLY_WORDS).decode().split()}))
            if b"##" in data:  # A macro may make names that the file never spells.
                words.update(*({u.name, *u.words} for u in native_file(self._release, path).units))
            return tuple(filter(str.isidentifier, words))

        return _WORDS.get(self._release.files[path], scan)

    def _group(self, path: str) -> dict[str, list[Unit]]:
        found = defaultdict(list)
        for unit in native_file(self._release, path).units:
            found[_key(unit)].append(unit)
        return found

    def _mentions(self, key: str) -> Iterator[tuple[str, Unit]]:
        """Each unit that mentions the name, after each file whose definition it may mean."""
        files = {p: native_file(self._release, p).units for p in self.files_with.get(key, ())}
        homes = {p: own for p in files if (own := self._by_key(p).get(key))}
        for path, units in files.items():
            users = [u for u in units if u.mentions(key) and _key(u) != key]
            visible = [p for p, own in homes.items() if p == path or any(map(_is_shared, own))]
            distance = {home: shared_length(map(_folder, (home, path))) for home in visible}
            nearest = [home for home in visible if distance[home] == max(distance.values())]
            yield from ((home, user) for home in nearest for user in users)


def _registrations(unit: Unit) -> list[tuple[str, set[str]]] | None:
    """Each name that it gives Python, with the words after that. None if it registers nothing."""
    if not registers(unit):
        return None
    parts = _REGISTRATION.split(unit.text)[1:]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [(name, set(re.findall(r"\w+", rest))) for name, rest in pairs]


def _key(unit: Unit) -> str:
    """A member is reached through its class: its own name is too often `run` or `apply`."""
    return unit.owner or unit.name


def _folder(path: str) -> list[str]:
    return path.split("/")[:-1]


def _is_shared(unit: Unit) -> bool:
    return is_header(unit.path) or is_linkable(unit)


def is_linkable(unit: Unit) -> bool:
    """Another source file can call it, or it runs as the library loads."""
    private = unit.on_device or "static" in unit.head
    return unit.kind == "instance" or (unit.kind == "function" and not private)
