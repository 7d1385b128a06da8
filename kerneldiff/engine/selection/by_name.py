"""Chooses the entry points that `--only` names or, for one release without it, all there are."""

import time
from collections import defaultdict
from collections.abc import Iterator

from kerneldiff.discovery import Candidate, EntryFinder, suggests_operation
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.entries import ChangedFunction, Entries, Entry
from kerneldiff.engine.selection.relevance import is_peripheral
from kerneldiff.errors import InputError
from kerneldiff.options import Options, is_named
from kerneldiff.static import Definition, is_within

_FOR_FINDING = 0.25  # Of what is left of a budget.


class ByName:
    def __init__(self, known: Entries, options: Options) -> None:
        self._known, self._options = known, options
        self._changed_places = {place for aim in known.aims for place in aim.places}
        self.uncallable: dict[str, str] = {}
        self.unexamined: set[str] = set()
        self._deadline = options.after_share_of_rest(_FOR_FINDING)

    def choose(self) -> tuple[list[Entry], list[ChangedFunction]]:
        """The entry points to try first, and the changed functions below any that is named."""
        known = self._known
        entries = {one: None for text in self._options.only or [""] for one in self._named(text)}
        if len(known.codes) == 2:  # What the new release no longer has is not a matter of numbers.
            entries = {entry: None for entry in entries if entry.definitions[-1]}
        changed = changed_below(known, list(entries))
        chosen = [entry for entry in entries if entry.public or entry.named] or list(entries)
        defined = [entry for entry in chosen if known.names_operation(entry)]
        # The helpers of a known operation run only if it does not execute them.
        parts = {place for entry in defined for place in known.reach(entry)}
        parts -= {entry.place for entry in chosen if entry.latest[1].kind == "method"}
        chosen = [one for one in chosen if one.named or one in defined or one.place not in parts]
        _share_effort(known, chosen, changed)
        return chosen, changed

    def _named(self, text: str) -> Iterator[Entry]:
        matched = False
        for index in reversed(range(len(self._known.codes))):
            finder = self._known.finders[index]
            found = [d for d in finder.code.find(text) if is_within(d.path, self._options.path)]
            matched |= bool(found)
            asked = (d for d in found if d.kind == "method" and self._is_asked_for(d, text, finder))
            ways = [way for method in asked for way in finder.ways_into(method)]
            found = list(dict.fromkeys([*(d for d in found if d.kind != "method"), *ways]))
            fresh = [d for d in found if (index, d) not in self._known.known]
            for definition in sorted(fresh, key=_likeliest_first):
                if time.monotonic() > self._deadline:
                    self.unexamined.add(definition.dotted)
                elif not (why := finder.obstacle(definition)):
                    candidate = Candidate(definition, 0, finder.is_public(definition))
                    entry = self._known.entry(index, candidate)
                    entry.named = bool(text) and entry.name.lower().endswith(text.lower())
                    self._known.reach(entry)  # The costliest part, so it is done within the time.
                    yield entry
                elif definition.kind != "method":
                    self.uncallable[definition.dotted] = why
        is_probe = any(is_named(probe.stem, [text]) for probe in self._options.probes)
        if text and not matched and not is_probe:
            raise InputError(f"--only {text!r} matches no function in any release")

    def _is_asked_for(self, method: Definition, text: str, finder: EntryFinder) -> bool:
        """By its own name, or by its class's where its arithmetic has changed."""
        if (method.path, method.qualname) in self._changed_places and finder.computes(method):
            return True
        return bool(text) and method.dotted.lower().endswith(text.lower())


def _likeliest_first(definition: Definition) -> tuple[bool, bool]:
    return is_peripheral(definition.path), not suggests_operation(definition.qualname)


def _share_effort(known: Entries, entries: list[Entry], changed: list[ChangedFunction]) -> None:
    """Most of it goes to changed code, and to a kernel rather than to its wrappers."""
    aims = defaultdict(set)
    for target in changed:
        for entry in target.routes:
            aims[entry].add(target)
    places = [(entry, entry.place) for entry in entries]
    for entry in entries:
        if known.transitions and not aims[entry] and len(entries) > 1:
            entry.effort = Effort.LIGHT
        index, definition = entry.latest
        reach = {(one.path, one.qualname) for one in known.codes[index].reach(definition)}
        inner = [e for e, place in places if place in reach and entry.place not in known.reach(e)]
        inner = [e for e in inner if e.latest[1].kind != "method"]
        entry.wrapped = [
            other
            for other in inner
            if aims[other] >= aims[entry]
            or other.place[1] == entry.place[1]
            or not known.transitions
        ]


def changed_below(known: Entries, entries: list[Entry]) -> list[ChangedFunction]:
    """With their routes. For one release, the entry points themselves stand for them."""
    changed = [target for _, target in known.changed_functions()]
    if not known.transitions:
        own = (entry.latest[1] for entry in entries)
        changed = [ChangedFunction(one, 0.0, known.finders[0].computes(one)) for one in own]
    reaches = [(entry, known.reach(entry)) for entry in entries]
    for target in changed:
        place = target.definition.path, target.definition.qualname
        routes = [entry for entry, reach in reaches if place in reach]
        target.routes = sorted(routes, key=lambda e: (not e.public, -len(known.reach(e))))
        for entry in routes:
            entry.suspicion = max(entry.suspicion, target.suspicion)
    return [target for target in changed if target.routes]
