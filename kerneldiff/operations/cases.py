"""A stress case: a named way of bending ordinary inputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np

from kerneldiff.model import Regime
from kerneldiff.operations.kinds import Kind
from kerneldiff.worker.protocol import Array


class Domain(StrEnum):
    VALID = "valid"
    UNDEFINED = "undefined"  # Valid, but any finite result will do: a wholly masked row.
    EXTREME = "extreme"  # Valid, but no chunked algorithm is accurate: it must only stay finite.
    OUTSIDE = "outside"


@dataclass
class Field:
    """One input, still open to change."""

    role: str
    kind: Kind
    axes: tuple[str, ...]
    values: Array

    def along(self, axes: str) -> Array | None:
        """A view that has the first of these axes which the input has in front."""
        found = next((axis for axis in axes if axis in self.axes), None)
        return None if found is None else np.moveaxis(self.values, self.axes.index(found), 0)


@dataclass
class Draft:
    fields: list[Field]
    options: Mapping[str, Any]
    dtype: str
    rng: np.random.Generator

    def of(self, *kinds: Kind) -> list[Field]:
        return [field for field in self.fields if field.kind in kinds]

    def role(self, role: str) -> Field | None:
        return next((field for field in self.fields if field.role == role), None)


@dataclass(frozen=True)
class Case:
    """It applies to a callable when it changes any of its inputs."""

    title: str
    bend: Callable[[Draft, float], None]
    magnitude: float = 0.0
    parameter: str = ""  # What the magnitude is. Set when the case can be swept.
    sweep: tuple[float, float] = (0.0, 0.0)  # From harmless to extreme.
    domain: Domain = Domain.VALID
    key: bool = False  # Runs under every option and shape, not only the usual ones.
    overflows: bool = False  # Worth a search for hidden overflow.
    harsh: bool = False  # Ill-conditioned for many sound kernels, above all in half precision.
    tails: bool = False  # Tiny results count at their own scale.
    dtypes: tuple[str, ...] = ("float32", "bfloat16", "float16")
    shows_magnitude: bool = False
    exact: bool = False  # Its ties are meant, so moving the inputs excuses nothing.
    typical: bool = False  # Any batch may look like this.
    extreme: bool = False  # At any magnitude.
    reach: float | None = None  # The furthest magnitude of its sweep that training reaches.
    seed: int = 0  # Another gives fresh values of the same sort.

    @property
    def name(self) -> str:
        if self.shows_magnitude:
            return f"{self.title} ({self.parameter} {self.magnitude:.3g})"
        return self.title

    @property
    def regime(self) -> Regime:
        if self.extreme or self.domain in (Domain.EXTREME, Domain.OUTSIDE):
            return Regime.EXTREME
        if self.reach is not None:
            further = abs(self.magnitude) - abs(self.reach)
            if further * (abs(self.sweep[1]) - abs(self.sweep[0]) or 1) > 0:
                return Regime.EXTREME
        return Regime.ORDINARY if self.typical else Regime.STRESS

    def __and__(self, other: "Case") -> "Case":
        """Both at once. The first one's magnitude can still be swept."""

        def bend(draft: Draft, magnitude: float) -> None:
            self.bend(draft, magnitude)
            other.bend(draft, other.magnitude)

        return replace(
            self,
            title=f"{other.name} and {self.title}",
            bend=bend,
            domain=max(self.domain, other.domain, key=list(Domain).index),
            harsh=self.harsh or other.harsh,
            tails=self.tails and other.tails,
            exact=False,
            dtypes=tuple(dtype for dtype in self.dtypes if dtype in other.dtypes),
            typical=self.typical and other.typical,
            extreme=self.extreme or other.regime is Regime.EXTREME,
        )

    def at(self, magnitude: float) -> "Case":
        return replace(self, magnitude=magnitude, shows_magnitude=True)


ORDINARY = Case("ordinary input", lambda draft, magnitude: None, key=True, typical=True)
