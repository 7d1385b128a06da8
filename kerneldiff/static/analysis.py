"""What changed between two releases, or what one release holds, from reading alone."""

from collections.abc import Mapping
from dataclasses import dataclass

from kerneldiff.model import Change, FileChange, Skipped
from kerneldiff.options import Options
from kerneldiff.static.code import CodeIndex, Definition, in_force
from kerneldiff.static.pairing import Pairing
from kerneldiff.static.paths import is_test_path, is_within


@dataclass(frozen=True)
class Pair:
    old: Definition | None
    new: Definition | None


@dataclass(frozen=True)
class StaticResult:
    changes: tuple[Change, ...]
    files: tuple[FileChange, ...]
    skipped: tuple[Skipped, ...]
    changed: tuple[Pair, ...]  # Every definition outside tests whose behaviour may differ.
    moved: Mapping[str, str]  # New dotted name to old.
    matched: bool  # False when `--path`, or with `--static` `--only`, matches nothing.


def diff_code(old: CodeIndex, new: CodeIndex, options: Options) -> StaticResult:
    before, after = old.release.files, new.release.files
    paths = sorted(
        p for p in {*before, *after} if before.get(p) != after.get(p) and is_within(p, options.path)
    )
    with old.lock, new.lock:
        pairing = Pairing(old, new, [p for p in paths if p.endswith(".py") and not is_test_path(p)])
        changed = []
        for a, b in pairing.differing():
            if b and not a:
                a = next((t.symbol for t in old.names.resolve(b.path, b.binding.name)), None)
            pair = Pair(a and old.definition(a), b and new.definition(b))
            if (pair.old or pair.new) and (not b or in_force(b)):
                changed.append(pair)
    return StaticResult((), (), (), tuple(changed), pairing.moved, True)


def survey_code(code: CodeIndex, options: Options) -> StaticResult:
    return StaticResult((), (), (), (), {}, True)
