"""Which entry points to check, and in what order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from kerneldiff.discovery import (
    Candidate,
    EntryFinder,
    closeness,
    counterpart,
    propose,
    read_signature,
    snake_case,
)
from kerneldiff.engine.samples.jobs import UsersJob
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.aims import Aim, Place
from kerneldiff.engine.selection.hints import OF_PRECISION, OF_RANGE
from kerneldiff.engine.selection.relevance import can_affect_numbers, is_peripheral
from kerneldiff.engine.selection.scope import below
from kerneldiff.engine.selection.transition import Transition
from kerneldiff.errors import InputError
from kerneldiff.model import Change, Family
from kerneldiff.options import Options, is_named
from kerneldiff.static import CodeIndex, Definition, is_within

_MOST_PUBLIC = 3  # For one changed function. A shared helper can have hundreds of callers.
_MANY = 24  # With more changed functions, each starts with one entry point.
# Such edits may leave ordinary results as they are, bit for bit.
_LATENT = (*OF_RANGE, *OF_PRECISION, Family.TILE_SIZE, Family.ARITHMETIC)


@dataclass(eq=False)
class Entry:
    """One callable through the releases, by which it may be known under several names."""

    definitions: list[Definition | None]
    framework: str
    public: bool
    named: bool = False  # By `--only`.
    suspicion: float = 0.0
    effort: Effort = Effort.FULL
    wrapped: list["Entry"] = field(default_factory=list)  # They reach the same changed code.

    @property
    def latest(self) -> tuple[int, Definition]:
        return [(i, found) for i, found in enumerate(self.definitions) if found][-1]

    @property
    def name(self) -> str:
        return self.latest[1].dotted

    @property
    def place(self) -> Place:
        return self.latest[1].path, self.latest[1].qualname

    @property
    def is_part(self) -> bool:
        """Only the package's own code calls it, so the two may change together."""
        return not self.public and not (self.named and not self.place[1].startswith("_"))


@dataclass(eq=False)
class ChangedFunction:
    """A changed function, and the entry points that may run it, the best first."""

    definition: Definition
    suspicion: float
    routes: list[Entry] = field(default_factory=list)
    obstacle: str = ""
    aims: list[Aim] = field(default_factory=list)

    def ran(self, executed: set[tuple[str, str]]) -> bool:
        return (self.definition.path, self.definition.qualname.rpartition(".")[2]) in executed


class Selection:
    def __init__(
        self, codes: Sequence[CodeIndex], transitions: Sequence[Transition], options: Options
    ) -> None:
        self.codes, self.transitions, self._options = codes, transitions, options
        self._finders = [EntryFinder(code) for code in codes]
        self._entries: dict[tuple[int, Definition], Entry] = {}
        self._reaches: dict[Entry, frozenset[Place]] = {}
        self.aims = [
            Aim(statement, step)
            for step, finder in zip(transitions, self._finders[1:], strict=True)
            for statement in step.static.statements
            if can_affect_numbers(statement, finder)
        ]
        self.changed: list[ChangedFunction] = []  # In scope.
        self.targets: list[ChangedFunction] = []  # Those of them that compute.
        self._named_reaches: dict[str, frozenset[Place]] = {}
        self.uncallable: dict[str, str] = {}
        self.job = UsersJob()
        self._in_job: set[Place] | None = None
        self._beyond_replay: set[Place] = set()
        self.first: list[Entry] = []
        if options.has_job:
            return  # Until `follow`, everything is in scope and nothing is chosen.
        if options.only or not transitions or options.compares_toolchains:
            self.first = self._by_name()
        else:
            self.first = self._by_change()
        self.first.sort(key=self._priority)

    def follow(self, job: UsersJob) -> None:
        """Chooses the job's kernels. Its calls bound the scope, since it may reach them any way."""
        only = self._options.only
        chosen: dict[Entry, None] = {}
        for (code, definition), framework in job.kernels.items():
            if is_named(definition.dotted, only) and is_within(definition.path, self._options.path):
                candidate = Candidate(definition, 0, True)
                chosen[self.entry(self.codes.index(code), candidate, framework)] = None
        if not chosen:
            raise InputError("--only or --path matches none of the kernels that the job calls")
        self._aim(list(chosen))
        for entry in chosen:
            entry.named = True
            if self.transitions and not any(entry in target.routes for target in self.changed):
                entry.effort = Effort.LIGHT
        replayed = {place for entry in chosen for place in self.reach(entry)}
        beneath = {(o.path, o.qualname) for code, found in job.beneath for o in below(code, found)}
        # With their methods and helpers, but not the kernels that the job never came to.
        above = {
            (one.path, one.qualname)
            for code, found in job.unreplayed
            for one in below(code, found)
            if one.path == found.path
        }
        self._in_job, self._beyond_replay = replayed | beneath | above, above - replayed
        self.job, self.first = job, sorted(chosen, key=self._priority)

    def is_beyond_replay(self, aim: Aim) -> bool:
        """Whether the job runs it, in a call that cannot be made again."""
        return not aim.places.isdisjoint(self._beyond_replay)

    def _priority(self, entry: Entry) -> tuple[object, ...]:
        known = self.names_operation(entry)
        claimed = len(self._focus & set(re.findall(r"[a-z\d]+", snake_case(entry.name))))
        return -claimed, -entry.effort, bool(entry.wrapped), -entry.suspicion, not known, entry.name

    @cached_property
    def _focus(self) -> set[str]:
        return set(re.findall(r"[a-z\d]{3,}", snake_case(" ".join(self._options.focus))))

    def named_reach(self, text: str) -> frozenset[Place]:
        """All that one `--only` chooses, whether or not it can be called."""
        if text not in self._named_reaches:
            named = ((code, found) for code in self.codes for found in code.find(text))
            self._named_reaches[text] = frozenset(
                (one.path, one.qualname) for code, found in named for one in below(code, found)
            )
        return self._named_reaches[text]

    def is_in_scope(self, aim: Aim) -> bool:
        only, paths = self._options.only, {aim.statement.path, *(path for path, _ in aim.places)}
        if not any(is_within(path, self._options.path) for path in paths):
            return False
        if self._in_job is not None and aim.places.isdisjoint(self._in_job):
            return False
        return not only or any(aim.concerns(self.named_reach(text), text) for text in only)

    def targets_of(self, aim: Aim) -> list[ChangedFunction]:
        return [target for target in self.changed if aim in target.aims]

    def any_latent(self, aims: Iterable[Aim]) -> bool:
        return any(not aim.places.isdisjoint(self._latent) for aim in aims)

    @cached_property
    def _latent(self) -> set[Place]:
        changes = (change for step in self.transitions for change in step.static.changes)
        return {(one.path, one.function) for one in changes if one.family in _LATENT}

    def have_callers_changed(self, entry: Entry) -> bool:
        index, definition = entry.latest
        callers = {(one.path, one.qualname) for one in self.codes[index].callers(definition)}
        return any(not aim.places.isdisjoint(callers - {entry.place}) for aim in self.aims)

    def reach(self, entry: Entry) -> frozenset[Place]:
        """In any release."""
        if entry not in self._reaches:
            pairs = zip(self.codes, entry.definitions, strict=True)
            self._reaches[entry] = frozenset(
                (one.path, one.qualname) for code, own in pairs if own for one in below(code, own)
            )
        return self._reaches[entry]

    def concerns(self, change: Change) -> bool:
        """With `--only`, whether it is in a file that the entry points use, or that is named."""
        named = is_named(f"{change.path.replace('/', '.')}.{change.function}", self._options.only)
        named &= not self._options.has_job
        return named or change.family is Family.TOOLCHAIN or change.path in self._files

    @cached_property
    def _files(self) -> set[str]:
        return {path for entry in self.first for path, _ in self.reach(entry)}

    def removals(self) -> Iterator[str]:
        """Of a pair: the public kernels that the new release lacks. Nothing can compare those."""
        old = self.codes[0]
        pairs = self.transitions[0].static.changed if len(self.codes) == 2 else ()
        gone = [
            pair.old.dotted
            for pair in pairs
            if pair.old and not pair.new and pair.old.kind != "method"
            if old.is_public(pair.old) and self._finders[0].computes(pair.old)
        ]
        if not self._options.has_job and (
            named := [name for name in gone if is_named(name, self._options.only)]
        ):
            more = f" and {len(named) - 3} more" * (len(named) > 3)
            yield f"{self.codes[1].release.version} no longer has {', '.join(named[:3])}{more}."

    def names_operation(self, entry: Entry) -> bool:
        index, definition = entry.latest
        if self.obstacle(index, definition):
            return False
        best = propose(read_signature(self.codes[index], definition), 1)[0]
        return bool(best.operation) and not best.tentative

    def obstacle(self, index: int, definition: Definition) -> str | None:
        return self._finders[index].obstacle(definition)

    def entry(self, index: int, candidate: Candidate, framework: str = "") -> Entry:
        if known := self._entries.get((index, candidate.definition)):
            return known
        definitions: list[Definition | None] = [None] * len(self.codes)
        definitions[index] = candidate.definition
        for indices in (range(index + 1, len(self.codes)), range(index - 1, -1, -1)):
            last = candidate.definition
            for other in indices:
                moved = self.transitions[other - (other > index)].static.moved
                if other > index:
                    moved = {old: new for new, old in moved.items()}
                found = counterpart(last, self.codes[other], moved)
                # Code that moved into another entry point does not make the two one.
                if found and (other, found) not in self._entries:
                    definitions[other] = found
                last = definitions[other] or last
        if not framework:
            framework = read_signature(self.codes[index], candidate.definition).target.framework
        entry = Entry(definitions, framework, candidate.public)
        for place, found in enumerate(definitions):
            if found:
                self._entries.setdefault((place, found), entry)
        return entry

    def _changed(self) -> Iterable[tuple[int, ChangedFunction]]:
        """The newest change of each live function."""
        aims, seen = defaultdict(list), set()
        for aim in self.aims:
            for place in aim.places:
                aims[place].append(aim)
        for index, step in reversed(list(enumerate(self.transitions, 1))):
            ranks: dict[Place, float] = {}
            for change in step.static.changes:
                place = change.path, change.function
                ranks[place] = max(change.rank, ranks.get(place, 0))
            users = (user for statement in step.static.statements for user in statement.users)
            for found in (*(pair.new for pair in step.static.changed if pair.new), *users):
                place = found.path, found.qualname
                if place not in seen and (place in aims or place in ranks):
                    seen.add(place)
                    yield index, ChangedFunction(found, ranks.get(place, 0.0), aims=aims[place])

    def _by_change(self) -> list[Entry]:
        first: dict[Entry, None] = {}
        computing: set[Entry] = set()
        live = [(i, one) for i, one in self._changed() if self.codes[i].is_live(one.definition)]
        computes = {one: self._finders[i].computes(one.definition) for i, one in live}
        live.sort(key=lambda item: (not computes[item[1]], -item[1].suspicion))
        for index, target in live:
            self.changed.append(target)
            nearest = self._route(index, target)
            few = len(live) <= _MANY and not is_peripheral(target.definition.path)
            if few or first.keys().isdisjoint(nearest):
                first |= dict.fromkeys(nearest if few else nearest[:1])
            if computes[target]:
                self.targets.append(target)
            if computes[target] or target.suspicion:
                computing.update(target.routes)
        for entry in first.keys() - computing:
            entry.effort = Effort.LIGHT  # Only the plumbing around its arithmetic changed.
        return list(first)

    def _route(self, index: int, target: ChangedFunction) -> list[Entry]:
        """Finds the ways to a target, and gives those to try first."""
        finder, changed = self._finders[index], target.definition
        above = sorted(
            finder.above(changed),
            key=lambda c: (not c.public, c.distance, -closeness(c.definition, changed)),
        )
        public = self._nearest(finder, [one for one in above if one.public])
        others = [one for one in above if one not in public]
        others.sort(key=lambda one: (one.distance > 2, not one.public, -one.distance))
        target.routes = [self.entry(index, one) for one in (*public, *others[:6])]
        target.obstacle = "" if above else finder.obstacle(changed) or ""
        for entry in target.routes:
            entry.suspicion = max(entry.suspicion, target.suspicion)
        return target.routes[: len(public)]

    def _nearest(self, finder: EntryFinder, public: list[Candidate]) -> list[Candidate]:
        """Without those that only reach the code by way of another."""
        kept: list[Candidate] = []
        for candidate in public:
            if len(kept) < _MOST_PUBLIC and not _wraps(finder.code, candidate, kept):
                kept.append(candidate)
        return kept

    def _by_name(self) -> list[Entry]:
        """Every entry point that `--only` names or, for one release without it, that there is."""
        entries = {one: None for text in self._options.only or [""] for one in self._named(text)}
        if len(self.codes) == 2:  # What the new release no longer has is not a matter of numbers.
            entries = {entry: None for entry in entries if entry.definitions[-1]}
        self._aim(list(entries))
        chosen = [entry for entry in entries if entry.public or entry.named] or list(entries)
        known = [entry for entry in chosen if self.names_operation(entry)]
        # The helpers of a known operation run only if it does not execute them.
        parts = {place for entry in known for place in self.reach(entry)}
        parts -= {entry.place for entry in chosen if entry.latest[1].kind == "method"}
        chosen = [one for one in chosen if one.named or one in known or one.place not in parts]
        self._share_effort(chosen)
        return chosen

    def _named(self, text: str) -> Iterator[Entry]:
        matched = False
        for index in reversed(range(len(self.codes))):
            finder = self._finders[index]
            found = [d for d in finder.code.find(text) if is_within(d.path, self._options.path)]
            matched |= bool(found)
            asked = (d for d in found if d.kind == "method" and self._is_asked_for(d, text, finder))
            ways = [way for method in asked for way in finder.ways_into(method)]
            found = list(dict.fromkeys([*(d for d in found if d.kind != "method"), *ways]))
            fresh = [d for d in found if (index, d) not in self._entries]
            whole = (d for d in fresh if d.kind != "method")
            self.uncallable |= {d.dotted: why for d in whole if (why := finder.obstacle(d))}
            for candidate in finder.named(fresh):
                entry = self.entry(index, candidate)
                entry.named = bool(text) and entry.name.lower().endswith(text.lower())
                yield entry
        is_probe = any(is_named(probe.stem, [text]) for probe in self._options.probes)
        if text and not matched and not is_probe:
            raise InputError(f"--only {text!r} matches no function in any release")

    def _is_asked_for(self, method: Definition, text: str, finder: EntryFinder) -> bool:
        """By its own name, or by its class's where its arithmetic has changed."""
        if (method.path, method.qualname) in self._changed_places and finder.computes(method):
            return True
        return bool(text) and method.dotted.lower().endswith(text.lower())

    @cached_property
    def _changed_places(self) -> set[Place]:
        return {place for aim in self.aims for place in aim.places}

    def _share_effort(self, entries: list[Entry]) -> None:
        """Most of it goes to changed code, and to a kernel rather than to its wrappers."""
        aims = {e: {target for target in self.changed if e in target.routes} for e in entries}
        for entry in entries:
            if self.transitions and not aims[entry] and len(entries) > 1:
                entry.effort = Effort.LIGHT
            index, definition = entry.latest
            reach = {(one.path, one.qualname) for one in self.codes[index].reach(definition)}
            inner = [e for e in entries if e.place in reach and entry.place not in self.reach(e)]
            inner = [e for e in inner if e.latest[1].kind != "method"]
            entry.wrapped = [
                other
                for other in inner
                if aims[other] >= aims[entry]
                or other.place[1] == entry.place[1]
                or not self.transitions
            ]

    def _aim(self, entries: list[Entry]) -> None:
        """Targets for named entry points: the changed code below them, or all for one release."""
        changed = list(self._changed())
        if not self.transitions:
            changed = [(0, ChangedFunction(entry.latest[1], 0.0)) for entry in entries]
        for index, target in changed:
            place = target.definition.path, target.definition.qualname
            routes = [entry for entry in entries if place in self.reach(entry)]
            target.routes = sorted(routes, key=lambda e: (not e.public, -len(self.reach(e))))
            if routes:
                self.changed.append(target)
                if self._finders[index].computes(target.definition):
                    self.targets.append(target)
            for entry in routes:
                entry.suspicion = max(entry.suspicion, target.suspicion)


def _wraps(code: CodeIndex, candidate: Candidate, others: Iterable[Candidate]) -> bool:
    """Whether it is the same operation as another that it calls, behind one more layer."""
    reach = code.reach(candidate.definition)
    return any(
        other.definition in reach
        and other.definition != candidate.definition
        and candidate.definition not in code.reach(other.definition)
        for other in others
    )
