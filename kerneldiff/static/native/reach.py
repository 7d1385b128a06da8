"""From a unit of C++ to the Python that reaches it."""

from dataclasses import dataclass
from functools import cached_property

from kerneldiff.static.changes.readers import definitions_at
from kerneldiff.static.index.code import CodeIndex, Definition
from kerneldiff.static.index.names import Symbol
from kerneldiff.static.native.callers import Callers
from kerneldiff.static.native.layout import is_header, own_sources
from kerneldiff.static.native.links import Links, is_linkable
from kerneldiff.static.native.units import Unit, native_file

_MOST_ENTRIES = 12
_MOST_CLIMBED = 24  # Callers. Above more than these lies most of the package.


@dataclass(frozen=True)
class Reached:
    live: bool
    callers: tuple[Symbol, ...]
    users: tuple[Definition, ...]


class NativeReach:
    def __init__(self, code: CodeIndex, bundled: tuple[str, ...]) -> None:
        self._code, self._bundled = code, bundled
        self._callers = Callers(code)
        self._reached: dict[tuple[str, str, str], Reached] = {}
        self._users: dict[tuple[Symbol, ...], tuple[Definition, ...]] = {}

    @cached_property
    def _links(self) -> Links:
        release = self._code.release
        return Links(release, own_sources(release.files, self._bundled))

    def of(self, unit: Unit) -> Reached:
        if (key := (unit.path, unit.owner, unit.name)) not in self._reached:
            users = self._links.users_at_any_distance(unit)
            names, reaching = self._links.exported_names(unit, users), (unit, *users)
            # Code that is compiled at run time is called by the kernel's own name.
            kernels = [one for one in reaching if "__global__" in one.head]
            callers = tuple(self._callers.of(names or {one.name for one in kernels}))
            linked = any(is_linkable(one) and not is_header(one.path) for one in reaching)
            linked |= any(is_header(one.path) for one in kernels)  # A template may include it.
            # With no bindings in sight, as in a library of headers, any of it may be used.
            live = bool(names or callers or linked) or not self._links.has_bindings
            self._reached[key] = Reached(live, callers, self._definitions(callers))
        return self._reached[key]

    def entries(self, unit: Unit) -> tuple[str, ...]:
        callers = list(self.of(unit).callers[:_MOST_CLIMBED])
        return tuple(self._callers.entries(callers)[:_MOST_ENTRIES])

    def users_of_files(self, paths: list[str]) -> tuple[Definition, ...]:
        """For a bundled library, all that calls compiled code."""
        release = self._code.release
        if paths[0].startswith(self._bundled):
            return self._definitions(tuple(self._callers.of(self._links.all_exported_names())))
        units = (unit for path in paths for unit in native_file(release, path).units)
        return tuple(sorted({user for unit in units for user in self.of(unit).users}))

    def _definitions(self, callers: tuple[Symbol, ...]) -> tuple[Definition, ...]:
        if callers not in self._users:
            self._users[callers] = definitions_at(self._code, callers)
        return self._users[callers]
