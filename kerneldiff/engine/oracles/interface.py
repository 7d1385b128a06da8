"""What every oracle offers."""

from dataclasses import dataclass
from typing import Protocol

from kerneldiff.engine.configuration import Run, Trial
from kerneldiff.engine.oracles.definition import Key
from kerneldiff.judging import Expectation


@dataclass(frozen=True)
class Question:
    """One output of one case, in a release and the one before it."""

    trial: Trial
    key: Key
    old: Run | None
    new: Run


class Authority(Protocol):
    """An oracle for one configuration. It may run kernels; the judge never does."""

    def expectation(self, question: Question) -> Expectation | None:
        """None passes the question on to the next oracle."""
