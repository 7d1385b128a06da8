"""What every source of observed calls offers."""

from collections.abc import Sequence
from typing import Protocol

from kerneldiff.discovery import Sample
from kerneldiff.static import CodeIndex, Definition


class SampleSource(Protocol):
    def samples(self, code: CodeIndex, definition: Definition) -> Sequence[Sample]:
        """Calls of this definition of this release, the most useful first. Thread-safe."""
