"""Which edits probably caused a divergence, and what the diff suggests trying."""

import ast
import difflib
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from kerneldiff.discovery import snake_case
from kerneldiff.engine.groups import Witnessed
from kerneldiff.engine.search.plan import Hints
from kerneldiff.engine.selection.transition import Transition
from kerneldiff.model import Action, Cause, Change, Family, Pass, Verdict
from kerneldiff.static import CodeIndex, Definition

_MOST_CAUSES = 4
_MOST_MAGNITUDES = 3
_OF_PRECISION = (Family.CAST, Family.ACCUMULATOR, Family.MATMUL_PRECISION)
_OF_RANGE = (Family.CLIP, Family.STABILISER, Family.MASK, Family.EPSILON, Family.NAN_SCRUB)
_HIDE_NAN = (Family.NAN_SCRUB, Family.CLIP)
_NOT_FLOAT32 = re.compile(r"16|64|half|double|float8|fp8|int\d")
_DTYPE = re.compile(r"\bb?float\d+|\.dtype\b")
_INERT = (Family.TOLERANCE, Family.TOOLCHAIN, Family.STUB)


def hints(transitions: Iterable[Transition], reach: frozenset[tuple[str, str]]) -> Hints:
    """`reach` holds the path and qualified name of all that an entry point reaches."""
    words: set[str] = set()
    changes: list[Change] = []
    changed: set[tuple[str, str]] = set()
    for step in transitions:
        changes += [c for c in step.static.changes if c.live and (c.path, c.function) in reach]
        for pair in step.static.changed:
            if pair.new and (pair.new.path, pair.new.qualname) in reach:
                changed.add((pair.new.path, pair.new.qualname.rpartition(".")[2]))
            if pair.old and pair.new and (pair.new.path, pair.new.qualname) in reach:
                words.update(_edited_words(_lines(step.old, pair.old), _lines(step.new, pair.new)))
    sizes = (abs(size) for change in changes for size in change.stress if 1e-30 < abs(size) < 1e30)
    scrubbed = any(c.family in _HIDE_NAN and c.action is Action.ADDED for c in changes)
    magnitudes = tuple(dict.fromkeys(sizes))[:_MOST_MAGNITUDES]
    recast = any(map(_is_about_dtypes, changes))
    return Hints(frozenset(words), magnitudes, scrubbed, recast, frozenset(changed))


def _is_about_dtypes(change: Change) -> bool:
    before, after = (_DTYPE.findall(text or "") for text in (change.before, change.after))
    return change.family in _OF_PRECISION or sorted(before) != sorted(after)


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
            yield from map(snake_case, re.findall(r"[A-Za-z_]\w*", text))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def suspected_causes(
    finding: Witnessed, changes: Sequence[Change], reach: frozenset[tuple[str, str]]
) -> tuple[Cause, ...]:
    """The live edits in code that ran, those whose family fits the symptom first."""
    if finding.divergence.verdict is Verdict.PRESENT:
        return ()
    witness = finding.witness
    executed = (
        witness.configuration.executed if witness.configuration else witness.ran.outcome.executed
    )
    entry = witness.ran.kernel.definition
    suspects = [
        change
        for change in changes
        if change.live
        and change.family not in _INERT
        and (
            any((change.path, part) in executed for part in change.function.split("."))
            or (entry and _leads_to(change, entry))
            or (not executed and (change.path, change.function) in reach)
            or (not change.function and any(path == change.path for path, _ in executed))
        )
    ]
    home = entry.path if entry else ""
    suspects.sort(key=lambda c: -(_fit(c, finding) + c.rank + _nearness(c.path, home)))
    places = {(one.path, one.function, one.family): one for one in reversed(suspects)}
    best = [one for one in suspects if places[one.path, one.function, one.family] is one]
    return tuple(
        Cause(path=one.path, function=one.function, line=one.line, summary=one.effect)
        for one in best[:_MOST_CAUSES]
    )


def _leads_to(change: Change, entry: Definition) -> bool:
    """A name that now stands for the entry point ran no code, and yet may be the cause."""
    words = re.findall(r"\w+", f"{change.function} {change.after}")
    return change.rule == "rebinding" and entry.qualname in words


def _nearness(path: str, other: str) -> float:
    return 0.3 * (path == other) + 0.3 * (posixpath.dirname(path) == posixpath.dirname(other))


def _fit(change: Change, finding: Witnessed) -> float:
    found, family = finding.divergence, change.family
    if found.pass_ is Pass.FORWARD and re.search("bwd|backward", change.function):
        return -2.0
    name = change.function.rpartition(".")[2].strip("_")
    if len(name) > 3 and re.search(rf"{re.escape(name)}\w*=", found.case):
        return 2.0  # The option that shows it is named after this function.
    better = found.verdict in (Verdict.FIXED, Verdict.IMPROVED)
    if found.verdict in (Verdict.GAINED, Verdict.LOST) or found.state_old == "refused":
        return 2.0 * (family is Family.GUARD)
    if family in _OF_PRECISION:
        other = _NOT_FLOAT32.search(f"{change.before} {change.after}")
        if found.dtype == "float32" and not (other or family is Family.MATMUL_PRECISION):
            return -1.0  # Between float32 and the input's dtype, there is then no cast.
        with_the_grain = change.action is not (Action.NARROWED if better else Action.WIDENED)
        return (1.5 if found.dtype != "float32" else 0.0) if with_the_grain else -1.0
    if family is Family.NAN_SCRUB and found.verdict is Verdict.MASKED:
        return 2.0
    if family is Family.REROUTE:
        return 1.0
    if family is Family.CLIP and change.action is Action.ADDED and not better:
        # A clip prevents an overflow, but passes on a NaN that it is given.
        return -1.0 if _is_given_nan(finding) else 1.2 * (found.state_new == "finite")
    finite = found.state_old == found.state_new == "finite"
    return -1.0 if family is Family.GUARD else 0.5 * (family in _OF_RANGE and not finite)


def _is_given_nan(finding: Witnessed) -> bool:
    inputs = finding.witness.ran.inputs or {}
    return any(np.isnan(tensor.data).any() for tensor in inputs.values())
