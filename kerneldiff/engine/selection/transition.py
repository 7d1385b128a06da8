"""The step from one release to the next."""

from dataclasses import dataclass

from kerneldiff.static import CodeIndex, StaticResult


@dataclass(frozen=True)
class Transition:
    old: CodeIndex
    new: CodeIndex
    static: StaticResult
