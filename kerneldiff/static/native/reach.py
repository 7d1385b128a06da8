"""From a unit of C++ to the Python that reaches it."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice

from kerneldiff.static.changes.readers import definitions_at
from kerneldiff.static.index.code import CodeIndex, Definition
from kerneldiff.static.native.callers import Callers
from kerneldiff.static.native.layout import is_header, own_sources
from kerneldiff.static.native.links import Links, is_linkable
from kerneldiff.static.native.units import Unit, native_file

_MOST_CLIMBED = 24  # Callers. Above more than these lies most of the package.


@dataclass(frozen=True)
class _Reached:
    names: frozenset[str]  # Those under which Python can call it.
    linked: bool  # It is live, whether or not Python does.


class NativeReach:
    def __init__(self, code: CodeIndex, bundled: tuple[str, ...]) -> None:
        self._code, self._bundled = code, bundled
        self._reached: dict[tuple[str, str, str], _Reached] = {}
        self._users_of = cache(self._find_users)
        self._entries_of = cache(self._find_entries)

    @cached_property
    def _links(self) -> Links:
        release = self._code.release
        return Links(release, own_sources(release.files, self._bundled))

    @cached_property
    def _callers(self) -> Callers:
        return Callers(self._code, self._links.files_with)

    def _of(self, unit: Unit) -> _Reached:
        if (key := (unit.path, unit.owner, unit.name)) not in self._reached:
            users = self._links.users_at_any_distance(unit)
            names, reaching = self._links.exported_names(unit, users), (unit, *users)
            kernels = [one for one in reaching if "__global__" in one.head]
            linked = any(is_linkable(one) and not is_header(one.path) for one in reaching)
            linked |= any(is_header(one.path) for one in kernels)  # A template may include it.
            # With no bindings in sight, as in a library of headers, any of it may be used.
            linked = linked or bool(names) or not self._links.has_bindings
            # Code that is compiled at run time is called by the kernel's own name.
            self._reached[key] = _Reached(frozenset(names or (k.name for k in kernels)), linked)
        return self._reached[key]

    def is_live(self, unit: Unit) -> bool:
        return self._of(unit).linked or any(self._callers.of(self._of(unit).names))

    def users(self, unit: Unit) -> tuple[Definition, ...]:
        return self._users_of(self._of(unit).names)

    def entries(self, unit: Unit) -> tuple[str, ...]:
        return self._entries_of(self._of(unit).names)

    def users_of_files(self, paths: list[str]) -> tuple[Definition, ...]:
        """For a bundled library, all that calls compiled code."""
        release = self._code.release
        if paths[0].startswith(self._bundled):
            return self._users_of(frozenset(self._links.all_exported_names()))
        units = (unit for path in paths for unit in native_file(release, path).units)
        return tuple(sorted({user for unit in units for user in self.users(unit)}))

    def _find_users(self, names: frozenset[str]) -> tuple[Definition, ...]:
        return definitions_at(self._code, self._callers.of(names))

    def _find_entries(self, names: frozenset[str]) -> tuple[str, ...]:
        return self._callers.entries(list(islice(self._callers.of(names), _MOST_CLIMBED)))
