"""What the diff suggests trying on one entry point."""

import ast
import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from kerneldiff.discovery import is_kernel_body, snake_case
from kerneldiff.engine.selection.aims import Aim, Place
from kerneldiff.engine.selection.guards import constant
from kerneldiff.engine.selection.transition import Transition
from kerneldiff.model import Action, Change, Family
from kerneldiff.static import CodeIndex, Definition

OF_PRECISION = (Family.CAST, Family.ACCUMULATOR, Family.MATMUL_PRECISION)
OF_RANGE = (Family.CLIP, Family.STABILISER, Family.MASK, Family.EPSILON, Family.NAN_SCRUB)
_HIDE_NAN = (Family.NAN_SCRUB, Family.CLIP)
_DTYPE = re.compile(r"\bb?float\d+|\.dtype\b")
_DIVISOR = re.compile(r"% (\d{1,4})\b")
_OF_AUTOCAST = re.compile("autocast|custom_[fb]wd")
_MOST_MAGNITUDES, _MOST_TILES = 3, 2


@dataclass(frozen=True)
class Hints:
    aims: tuple[Aim, ...] = ()  # The changed statements beneath it.
    reach: frozenset[Place] = frozenset()
    words: frozenset[str] = frozenset()  # The names that its changed code reads.
    magnitudes: tuple[float, ...] = ()
    tiles: tuple[int, ...] = ()  # Sizes that its changed functions name.
    divisors: tuple[int, ...] = ()  # Of the remainders that its edits add or remove.
    scrubbed: bool = False
    recast: bool = False  # A dtype changed, which shows only in a narrow one.
    changed: frozenset[Place] = frozenset()  # Each function's path and bare name.
    focus: frozenset[str] = frozenset()  # Claims, and the names of the cases that they call for.
    crowded: bool = False  # Dozens of other entry points wait for their turn.
    others: frozenset[Aim] = frozenset()  # Of the aims: those that it need not find a way to.


def hints(
    transitions: Iterable[Transition],
    aims: Sequence[Aim],
    reach: frozenset[Place],
    focus: Iterable[str],
) -> Hints:
    """`reach` holds all that an entry point reaches, and `focus` claims about it."""
    words = {snake_case(word) for claim in focus for word in re.findall(r"\w+", claim)}
    changes: list[Change] = []
    changed: set[Place] = set()
    tiles: set[int] = set()
    for step in transitions:
        changes += [c for c in step.static.changes if c.live and (c.path, c.function) in reach]
        for pair in step.static.changed:
            if pair.new and (pair.new.path, pair.new.qualname) in reach:
                name = pair.new.qualname.rpartition(".")[2]
                changed.add((pair.new.path, name))
                words.add(snake_case(name))
                own_tiles, own_words = _read(step.old, pair.old, step.new, pair.new)
                tiles |= own_tiles
                words |= own_words
    sizes = (abs(size) for change in changes for size in change.stress if 1e-30 < abs(size) < 1e30)
    words |= {"autocast" for word in words if _OF_AUTOCAST.search(word)}
    return Hints(
        aims=tuple(aim for aim in aims if not aim.places.isdisjoint(reach)),
        reach=reach,
        words=frozenset(words),
        magnitudes=tuple(dict.fromkeys(sizes))[:_MOST_MAGNITUDES],
        tiles=tuple(sorted(tiles, reverse=True)[:_MOST_TILES]),
        divisors=tuple(sorted({n for change in changes for n in _divisors(change)})[:_MOST_TILES]),
        scrubbed=any(c.family in _HIDE_NAN and c.action is Action.ADDED for c in changes),
        recast=any(map(_is_about_dtypes, changes)) or not words.isdisjoint(_HALF_WORDS),
        changed=frozenset(changed),
        focus=frozenset(focus),
    )


_HALF_WORDS = ("bf16", "bfloat16", "fp16", "float16", "half", "autocast")


@lru_cache(maxsize=1024)
def _read(
    before: CodeIndex, old: Definition | None, after: CodeIndex, new: Definition
) -> tuple[set[int], set[str]]:
    """The tiles and the words of one changed function, which dozens of entry points may reach."""
    tiles = {*_tiles(after.node(new)), *_caps(after, new)}
    if old is None:
        return tiles, set()
    words = _edited_words(_lines(before, old), _lines(after, new))
    return tiles.union(_tiles(before.node(old))), set(words)


def _tiles(node: ast.AST) -> Iterator[int]:
    for value in map(constant, ast.walk(node)):
        if isinstance(value, int) and 64 <= value <= 1 << 16 and not value & (value - 1):
            yield value


def _divisors(change: Change) -> set[int]:
    before, after = (set(_DIVISOR.findall(text or "")) for text in (change.before, change.after))
    return {int(n) for n in before ^ after} - {0, 1}


def _caps(code: CodeIndex, kernel: Definition) -> Iterator[int]:
    """For a kernel with a loop: its file's constants, one of which may cap its tile."""
    node = code.node(kernel)
    if isinstance(node, ast.FunctionDef) and is_kernel_body(node):
        loops = any(isinstance(part, ast.For) for part in ast.walk(node))
        for statement in getattr(code.tree(kernel.path), "body", ()) if loops else ():
            if isinstance(statement, ast.Assign) and constant(statement.value):
                yield from islice(_tiles(statement.value), 1)


def _is_about_dtypes(change: Change) -> bool:
    before, after = (_DTYPE.findall(text or "") for text in (change.before, change.after))
    return change.family in OF_PRECISION or sorted(before) != sorted(after)


def _lines(code: CodeIndex, definition: Definition) -> list[str]:
    return re.sub(r'(?s)""".*?"""', "", ast.unparse(code.node(definition))).splitlines()


def _edited_words(old: list[str], new: list[str]) -> Iterator[str]:
    """The names on edited lines, and in the conditions around them."""
    for tag, a, b, c, d in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        for lines, start, end in [(old, a, b), (new, c, d)] if tag != "equal" else []:
            edited = lines[start:end]
            depth = min((_indent(line) for line in edited if line.strip()), default=0)
            for line in reversed(lines[:start]):
                if line.strip() and _indent(line) < depth:
                    edited += [line] * line.lstrip().startswith(("if ", "elif "))
                    depth = _indent(line) + line.lstrip().startswith("el")
            # A signature, or a call that hands everything on, names every option.
            text = " ".join(line for line in edited if line.count(",") < 6)
            if tag == "replace":  # Of such a line, only the parts that differ say anything.
                parts = (set(", ".join(one).split(", ")) for one in (old[a:b], new[c:d]))
                text += " " + " ".join(set.symmetric_difference(*parts))
            yield from map(snake_case, re.findall(r"[A-Za-z_]\w*", text))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
