"""The changed statements that runs should reach, and whether they have."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from kerneldiff.engine.selection.transition import Transition
from kerneldiff.options import is_named
from kerneldiff.static import ChangedStatement, CodeIndex, Definition, Lines
from kerneldiff.worker.protocol import Outcome

Place = tuple[str, str]  # A path, and a qualified name in it.


@dataclass
class Trace:
    """What some runs executed."""

    lines: set[tuple[CodeIndex, str, int]] = field(default_factory=set)
    functions: set[Place] = field(default_factory=set)  # By bare name.
    binaries: set[tuple[str, str]] = field(default_factory=set)  # Executed: path and back end.

    def add(self, code: CodeIndex, outcome: Outcome, entry: Definition | None = None) -> None:
        self.add_lines(code, outcome.lines)
        self.functions.update(outcome.executed)
        if entry:  # A trace does not name a class, a lambda, or another name for a function.
            self.functions.add((entry.path, entry.qualname))
        self.binaries.update((path, outcome.backend) for path in outcome.native_libraries)

    def add_with_guarded(
        self, code: CodeIndex, outcome: Outcome, entry: Definition | None = None
    ) -> None:
        """Also the lines that were only traced or compiled."""
        self.add(code, outcome, entry)
        self.add_lines(code, outcome.guarded_lines)

    def add_lines(self, code: CodeIndex, lines: Mapping[str, Iterable[int]]) -> None:
        self.lines.update((code, path, line) for path, own in lines.items() for line in own)

    def among(self, aims: Iterable["Aim"]) -> set["Aim"]:
        """Those that it holds. Most lie in files that it never entered."""
        paths = {path for _, path, _ in self.lines} | {path for path, _ in self.functions}
        return {aim for aim in aims if not paths.isdisjoint(aim.paths) and aim.is_in(self)}

    def __or__(self, other: "Trace") -> "Trace":
        binaries = self.binaries | other.binaries
        return Trace(self.lines | other.lines, self.functions | other.functions, binaries)


@dataclass(frozen=True, eq=False)
class Aim:
    statement: ChangedStatement
    step: Transition

    @cached_property
    def places(self) -> set[Place]:
        return {(user.path, user.qualname) for user in self.statement.users}

    @cached_property
    def paths(self) -> set[str]:
        """Its own, and its users'."""
        own = filter(None, (self.statement.old, self.statement.new))
        return {one.path for one in own} | {path for path, _ in self.places}

    @property
    def home(self) -> CodeIndex:
        """The release in which it has to run."""
        removed = self.statement.old and not self.statement.new
        return self.step.old if removed else self.step.new

    def concerns(self, reach: Collection[Place], text: str) -> bool:
        """Whether it lies in this reach, or `--only` with this text names it."""
        name = (
            f"{self.statement.path.removesuffix('.py').replace('/', '.')}.{self.statement.function}"
        )
        return not self.places.isdisjoint(reach) or is_named(name, [text])

    def was_in(self, trace: Trace) -> bool:
        """Whether its old form ran."""
        return _holds(trace, self.step.old, self.statement.old)

    def is_in(self, trace: Trace) -> bool:
        statement = self.statement
        if statement.kind == "native":
            return self._is_compiled_into(trace) and self.is_entered(trace)
        if statement.kind != "statement":
            return self.is_entered(trace)
        return _holds(trace, self.home, statement.new or statement.old)

    def _is_compiled_into(self, trace: Trace) -> bool:
        """A package's library for CPUs says nothing of its CUDA, nor of its other libraries."""
        path = self.statement.path
        if path in self.home.release.binaries:
            return any(path == binary for binary, _ in trace.binaries)
        for_gpu = path.endswith((".cu", ".cuh", ".hip"))
        return any(backend == "cuda" or not for_gpu for _, backend in trace.binaries)

    def is_entered(self, trace: Trace) -> bool:
        return any(
            (user.path, user.qualname.rpartition(".")[2]) in trace.functions
            or any(
                (self.step.new, user.path, line) in trace.lines
                for line in range(user.line, user.end_line + 1)
            )
            for user in self.statement.users
        )


def _holds(trace: Trace, code: CodeIndex, lines: Lines | None) -> bool:
    if lines is None:
        return False
    return any((code, lines.path, n) in trace.lines for n in range(lines.first, lines.last + 1))
