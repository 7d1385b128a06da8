"""Which entry points to check, in what order, and which changed code is in scope."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from kerneldiff.discovery import Candidate, snake_case
from kerneldiff.engine.samples.jobs import UsersJob
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.aims import Aim, Place
from kerneldiff.engine.selection.by_change import by_change
from kerneldiff.engine.selection.by_name import ByName, changed_below
from kerneldiff.engine.selection.entries import ChangedFunction, Entries, Entry
from kerneldiff.engine.selection.hints import OF_PRECISION, OF_RANGE
from kerneldiff.engine.selection.scope import below
from kerneldiff.engine.selection.transition import Transition
from kerneldiff.errors import InputError
from kerneldiff.model import Change, Family
from kerneldiff.options import Options, is_named
from kerneldiff.static import CodeIndex, is_within

# Such edits may leave ordinary results as they are, bit for bit.
_LATENT = (*OF_RANGE, *OF_PRECISION, Family.TILE_SIZE, Family.ARITHMETIC)
_CROWD = 24


class Selection(Entries):
    def __init__(
        self, codes: Sequence[CodeIndex], transitions: Sequence[Transition], options: Options
    ) -> None:
        super().__init__(codes, transitions, options)
        self.first: list[Entry] = []
        self.changed: list[ChangedFunction] = []  # In scope.
        self.uncallable: dict[str, str] = {}
        self.unexamined = 0  # Definitions that the budget left no time to look at.
        self.job = UsersJob()
        self._named_reaches: dict[str, frozenset[Place]] = {}
        self._in_job: set[Place] | None = None
        self._beyond_replay: set[Place] = set()
        if options.has_job:
            return  # Until `follow`, everything is in scope and nothing is chosen.
        if options.only or not transitions or options.compares_toolchains:
            named = ByName(self, options)
            (self.first, self.changed), self.uncallable = named.choose(), named.uncallable
            self.unexamined = len(named.unexamined)
        else:
            self.first, self.changed = by_change(self)
        self.first.sort(key=self._priority)

    @property
    def targets(self) -> list[ChangedFunction]:
        return [target for target in self.changed if target.computes]

    @property
    def is_crowded(self) -> bool:
        return len(self.first) > _CROWD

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
        self.changed = changed_below(self, list(chosen))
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

    def latent_among(self, aims: Iterable[Aim]) -> set[Aim]:
        return {aim for aim in aims if not aim.places.isdisjoint(self._latent)}

    @cached_property
    def _latent(self) -> set[Place]:
        changes = (change for step in self.transitions for change in step.static.changes)
        return {(one.path, one.function) for one in changes if one.family in _LATENT}

    def have_callers_changed(self, entry: Entry) -> bool:
        index, definition = entry.latest
        callers = {(one.path, one.qualname) for one in self.codes[index].callers(definition)}
        return any(not aim.places.isdisjoint(callers - {entry.place}) for aim in self.aims)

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
            if not self.codes[1].lookup(pair.old.dotted)  # Only its export may have changed.
            if old.is_public(pair.old) and self.finders[0].computes(pair.old)
        ]
        if not self._options.has_job and (
            named := [name for name in gone if is_named(name, self._options.only)]
        ):
            more = f" and {len(named) - 3} more" * (len(named) > 3)
            yield f"{self.codes[1].release.version} no longer has {', '.join(named[:3])}{more}."
