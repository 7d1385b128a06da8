"""Which code a statement is about."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from kerneldiff.commands.audit.language import words
from kerneldiff.commands.audit.statements import CommentPlace
from kerneldiff.model import Checked, Divergence
from kerneldiff.operations import OPERATIONS
from kerneldiff.static import CodeIndex, Definition, is_test_path

# These say how a thing is built, not what it computes.
_TRIMMINGS = re.compile(
    r"kernels?|function|fn|func|ops?|impl|interface|module|apply|call|fwd|forward|bwd|backward|"
    r"ref|reference|triton|pallas|xla|torch|jax|[tg]pu|cuda|src|fused"
)
_DEFINED = re.compile(rb"^(?:def|class) (\w+)", re.MULTILINE)
_AS_CODE = re.compile(r"`[^`]+`|\w+(?:[_.]\w+)+|\b_\w+|\w+(?=\(\))|\w*[a-z][A-Z]\w*|\b[A-Z]{3,}\b")
_AS_TOPIC = re.compile(
    r"(?:\b(?:in|for|of|from|fix|fixed|faster|(?:speed|sped|clean)\w* up|"
    r"(?:refactor|rewr[io]t|simplif|optimi[sz])\w*) (?:the )?|\()(\w+)|(\w+):",
    re.IGNORECASE,
)
_LONGEST_NAME = 8  # Words.
_LONGEST_ABBREVIATION = 3  # Letters.


@dataclass(frozen=True)
class Subject:
    name: str  # As the evidence calls it.
    definitions: frozenset[Definition] = frozenset()
    keys: frozenset[str] = frozenset()
    operations: frozenset[str] = frozenset()
    is_kernel: bool = False  # As far as its name tells.
    is_sure: bool = True  # False where plain words may match a function's name by chance.


class _Bearer(NamedTuple):
    name: str
    path: str
    is_module: bool


class Subjects:
    """The names of one release, as people write them: "RMSNorm", "rms norm", `rms_norm`."""

    def __init__(self, code: CodeIndex) -> None:
        self._code = code
        self._package = words(code.release.name)[:1]
        self._reach: dict[str, frozenset[Definition]] = {}

    def named(self, text: str) -> Subject | None:
        own = self._core(text)
        coded = {_key(self._core(part)) for m in _AS_CODE.findall(text) for part in m.split(".")}
        topics = {_key(self._core(a or b)) for a, b in _AS_TOPIC.findall(text)}
        phrases = self._phrases(own)
        # "The initial state of the delta rule" is about the delta rule.
        kernels = [key for key, phrase in phrases.items() if self._is_kernel(key, phrase, coded)]
        helpers = [key for key, phrase in phrases.items() if key in coded and len(phrase) > 1]
        if keys := [*kernels, *helpers] or [key for key in phrases if key in coded]:
            for key in kernels:
                if len(key) <= _LONGEST_ABBREVIATION:
                    spelled = (_key(words(name)) for name in _operations(phrases[key]))
                    keys += [full for full in spelled if full in self._index]
            return self._subject(keys, is_kernel=bool(kernels), is_sure=True)
        if operations := _operations(own):
            return Subject(operations[-1], operations=frozenset(operations), is_kernel=True)
        keys = [key for key, phrase in phrases.items() if len(phrase) > 1 or key in topics]
        return self._subject(keys, is_kernel=False, is_sure=False) if keys else None

    def at(self, site: CommentPlace) -> Subject:
        """Without definitions if a later one of the same name shadows the site's."""
        definitions = self._code.definitions(site.path)
        if site.function:
            own = (d for d in definitions if d.qualname == site.function)
            definitions = tuple(d for d in own if d.line <= site.line <= d.end_line)
        return Subject(site.function or site.path, frozenset(definitions))

    def is_named(self, subject: Subject, item: Checked | Divergence) -> bool:
        names = (key for part in item.entry.split(".") for key in self._spellings(part))
        return item.operation in subject.operations or not subject.keys.isdisjoint(names)

    def is_reached(self, subject: Subject, item: Checked | Divergence) -> bool:
        if item.entry not in self._reach:
            found = self._code.lookup(item.entry)
            self._reach[item.entry] = self._code.reach(found) if found else frozenset()
        return not subject.definitions.isdisjoint(self._reach[item.entry])

    def _subject(self, keys: Sequence[str], *, is_kernel: bool, is_sure: bool) -> Subject:
        names = (
            min(self._index[key], key=lambda b: (b.name[0] == "_", len(b.name), b.name)).name
            for key in keys
        )
        definitions = frozenset(
            definition
            for key in keys
            for bearer in self._index[key]
            for definition in self._code.definitions(bearer.path)
            if bearer.is_module or bearer.name == definition.qualname.partition(".")[0]
        )
        name = ", ".join(dict.fromkeys(names))
        return Subject(name, definitions, frozenset(keys), is_kernel=is_kernel, is_sure=is_sure)

    def _phrases(self, own: list[str]) -> dict[str, list[str]]:
        """The runs of words that are names, but for those inside a longer one."""
        phrases, covered = {}, 0
        for start in range(len(own)):
            ends = range(min(start + _LONGEST_NAME, len(own)), max(start, covered), -1)
            if end := next((end for end in ends if _key(own[start:end]) in self._index), None):
                phrases[_key(own[start:end])], covered = own[start:end], end
        return phrases

    def _is_kernel(self, key: str, phrase: list[str], coded: set[str]) -> bool:
        if _operations(phrase):
            return True
        may_be_initials = key in coded or len(key) > _LONGEST_ABBREVIATION
        return may_be_initials and any(self._initials(b.name) == key for b in self._index[key])

    def _core(self, text: str) -> list[str]:
        """A package's name before a kernel's, as in AcmeSoftmax, is no part of it."""
        own = [word for word in words(text) if not _TRIMMINGS.fullmatch(word)]
        is_prefix = not _operations(self._package) and len(own) > 1
        return [word for word in own if not (is_prefix and [word] == self._package)]

    @cached_property
    def _index(self) -> dict[str, list[_Bearer]]:
        """Made without parsing, because a package may hold thousands of files."""
        release = self._code.release
        bearers = []
        for path in sorted(release.files):
            if path.endswith(".py") and not is_test_path(path):
                parts = release.module_name(path).split(".")
                bearers += [_Bearer(part, path, True) for part in parts[1:] or parts]
                names = _DEFINED.findall(release.read(path))
                bearers += [_Bearer(name.decode(), path, False) for name in names]
        spellings = {name: set(self._spellings(name)) for name in {b.name for b in bearers}}
        index = defaultdict(list)
        for bearer in bearers:
            for key in spellings[bearer.name]:
                index[key].append(bearer)
        return dict(index)

    def _spellings(self, name: str) -> Iterator[str]:
        """A kernel also goes by the end of its name, and by its initials."""
        core = self._core(name)
        if core[-1:] == ["loss"] and _operations(core[:-1]):
            yield from self._spellings("_".join(core[:-1]))
        for start in range(len(core)):
            if not start or _operations(core[start:]) or core[start + 1 :] == ["loss"]:
                yield _key(core[start:])
        if initials := self._initials(name):
            yield initials

    def _initials(self, name: str) -> str | None:
        core = self._core(name)
        spoken = [word for word in words(name) if word in core or word == "fused"]
        return _key([word[0] for word in spoken]) if len(spoken) > 2 and _operations(core) else None


def _key(phrase: Sequence[str]) -> str:
    return "".join(phrase).removesuffix("s")


def _operations(phrase: Sequence[str]) -> list[str]:
    """The operations that the longest run of these words names."""
    for length in range(min(len(phrase), 3), 0, -1):
        runs = {"_".join(phrase[i : i + length]) for i in range(len(phrase) - length + 1)}
        if found := [name for run in sorted(runs) for name in _operations_called(run)]:
            return found
    return []


@cache
def _operations_called(name: str) -> tuple[str, ...]:
    return tuple(
        operation.name
        for operation in OPERATIONS
        if re.fullmatch(rf"(?:{operation.keywords})(?:_?\dd)?", name)
        or name == "_".join(words(operation.name))
    )
