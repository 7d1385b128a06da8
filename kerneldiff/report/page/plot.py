"""Error against the stress parameter, for both releases, as coordinates for an SVG."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from kerneldiff.model import CurvePoint, Edge

WIDTH, HEIGHT = 520, 230
LEFT, RIGHT, TOP, BOTTOM = 72, WIDTH - 30, 40, HEIGHT - 42
OFF_SCALE = 16  # The height of the marks for results that are not finite.
_MOST_TICKS = 6

Point = tuple[float, float]


@dataclass(frozen=True)
class PlotLine:
    name: str
    runs: tuple[tuple[Point, ...], ...]  # A result that is not finite breaks the line.
    gaps: tuple[float, ...]


@dataclass(frozen=True)
class Plot:
    title: str
    edge: Edge
    series: tuple[PlotLine, ...]
    x_ticks: tuple[tuple[float, str], ...]
    y_ticks: tuple[tuple[float, str], ...]


def plot(titled: tuple[str, Edge]) -> Plot | None:
    title, edge = titled
    finite = {p.magnitude: p for p in edge.curve if math.isfinite(p.magnitude)}
    if len(finite) < 2:
        return None
    points = [finite[magnitude] for magnitude in sorted(finite)]
    x_of = _horizontal([point.magnitude for point in points])
    points.sort(key=lambda point: x_of(point.magnitude))

    values = [v for p in points for v in (p.error_old, p.error_new, p.allowance) if _is_finite(v)]
    decades = [math.log10(value) for value in values if value and value > 0] or [0.0]
    low = math.floor(min(decades))
    high = max(math.ceil(max(decades)), low + 1)

    def y_of(decade: float) -> float:
        return round(BOTTOM - (decade - low) / (high - low) * (BOTTOM - TOP), 1)

    def series(name: str, value_of: Callable[[CurvePoint], float | None]) -> PlotLine:
        def place(point: CurvePoint) -> Point:
            value = value_of(point) or 0.0
            return x_of(point.magnitude), y_of(math.log10(value) if value > 0 else low)

        runs = groupby(points, lambda point: _is_finite(value_of(point)))
        lines = tuple(tuple(map(place, run)) for drawn, run in runs if drawn)
        gaps = (x_of(p.magnitude) for p in points if not _is_finite(value_of(p)))
        return PlotLine(name, lines, () if name == "allowance" else tuple(gaps))

    drawn = (
        series("allowance", lambda point: point.allowance or None),  # 0: none was needed.
        series("old", lambda point: point.error_old),
        series("new", lambda point: point.error_new),
    )
    step = math.ceil((high - low) / (_MOST_TICKS - 1))
    floor = {low: "≤"} if any(0 in (p.error_old, p.error_new) for p in points) else {}
    return Plot(
        title,
        edge,
        tuple(one for one in drawn if one.runs),
        tuple(_x_ticks(points, x_of)),
        tuple((y_of(at), f"{floor.get(at, '')}1e{at}") for at in range(low, high + 1, step)),
    )


def _is_finite(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _horizontal(magnitudes: Sequence[float]) -> Callable[[float], float]:
    """Logarithmic, growing to the right, where the magnitudes have one sign and a wide range."""
    sizes = sorted(map(abs, magnitudes))
    one_sign = magnitudes[0] > 0 or magnitudes[-1] < 0
    logarithmic = one_sign and sizes[-1] > 10 * sizes[0]

    def scaled(magnitude: float) -> float:
        size = abs(magnitude) if one_sign else magnitude
        return math.log10(size) if logarithmic else size

    start, end = min(map(scaled, magnitudes)), max(map(scaled, magnitudes))
    return lambda m: round(LEFT + (scaled(m) - start) / (end - start) * (RIGHT - LEFT), 1)


def _x_ticks(
    points: Sequence[CurvePoint], x_of: Callable[[float], float]
) -> Iterator[tuple[float, str]]:
    """At powers of ten where there are enough of them, else at the points."""
    magnitudes = [point.magnitude for point in points]
    low, high = min(magnitudes), max(magnitudes)
    powers = (math.copysign(10.0**power, low) for power in range(-300, 300))
    round_ones = [power for power in powers if low <= power <= high] if low * high > 0 else []
    last = -math.inf
    for magnitude in round_ones if len(round_ones) > 1 else magnitudes:
        if (x := x_of(magnitude)) - last >= (RIGHT - LEFT) / (_MOST_TICKS + 1):
            last = x
            yield x, f"{magnitude:.3g}".replace("e+0", "e").replace("e+", "e").replace("-", "−")
