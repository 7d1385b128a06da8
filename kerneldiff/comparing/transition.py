"""The step from one release to the next."""

from dataclasses import dataclass

from kerneldiff.static.analysis import StaticResult
from kerneldiff.static.code import CodeIndex


@dataclass(frozen=True)
class Transition:
    old: CodeIndex
    new: CodeIndex
    static: StaticResult
