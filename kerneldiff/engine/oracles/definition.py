"""An operation's definition, evaluated on a sample's inputs and in its layout."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import autograd.numpy as anp
import numpy as np
from autograd import make_vjp
from autograd.tracer import getval

from kerneldiff.discovery import Sample
from kerneldiff.engine.samples.drawing import Inputs, digest, layout
from kerneldiff.judging import typical_size
from kerneldiff.model import Pass
from kerneldiff.operations import Definition, Kind, Problem, Traced
from kerneldiff.support import Memo
from kerneldiff.worker.protocol import Array, Outcome, cotangent

Seeds = Mapping[str, tuple[int, tuple[int, ...]]]  # For each cotangent: its place and its shape.
Key = tuple[Pass, str]  # An output's name in the outcome, or a differentiated parameter's.
Conventions = Mapping[str, int]
_Explored = tuple[Conventions, dict[str, Array]]

_MOST_CONVENTIONS = 48
_MOST_OTHERS = 6
_MOST_KEPT_VALUES = 1 << 17
_SAME_FUNCTION = 1e-2
_RETURNED = "returned "  # No parameter's name has a space.
_AS_GOOD_AS_INFINITE = 1e29
_UNDEFINED = (ValueError, IndexError, TypeError, ZeroDivisionError)  # For these shapes or options.
_EXPLORED: Memo[object, list[_Explored]] = Memo(2)
_OPEN: Memo[object, list[Conventions]] = Memo(256)
# A second thread would repeat the first's work.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Placement:
    """One of the definition's outputs, as the callable returns it."""

    name: str
    order: tuple[int, ...]


@dataclass(frozen=True)
class DefinitionMatch:
    """How a callable's results line up with the definition's."""

    conventions: Conventions
    outputs: Mapping[str, Placement]  # By the callable's name for each.
    error: float
    settled: Conventions = field(default_factory=dict)  # What the benign run could tell apart.
    mistaken_for: str = ""


def with_results(sample: Sample, inputs: Inputs, outcome: Outcome) -> Inputs:
    """All that the definition reads."""
    if not (sample.operation and sample.operation.reads_results):
        return inputs
    return {**inputs, **{_RETURNED + name: one for name, one in outcome.outputs.items()}}


def _problem(
    sample: Sample, inputs: Inputs, arrays: Mapping[str, Traced], conventions: Conventions
) -> Problem:
    assert sample.operation
    spans = {spec.role: spec.axes for spec in sample.operation.inputs}
    arranged = {}
    for slot in (slot for slot in sample.slots if slot.role in spans):
        array, span = arrays[slot.parameter], spans[slot.role]
        if span and slot.kind is not Kind.OFFSETS:
            own = ["B" if axis == "Q" else axis for axis in slot.axes if axis != "1"]
            lengths = zip(slot.axes, array.shape, strict=True)
            array = anp.reshape(array, [length for axis, length in lengths if axis != "1"])
            shape = [array.shape[own.index(axis)] if axis in own else 1 for axis in span]
            array = anp.transpose(array, [own.index(axis) for axis in span if axis in own])
            array = anp.reshape(array, shape)
        arranged[slot.role] = array
    kinds = {slot.role: slot.kind for slot in sample.slots}
    formats = {slot.role: inputs[slot.parameter].dtype for slot in sample.slots}
    returned = tuple(one for name, one in inputs.items() if name.startswith(_RETURNED))
    return Problem(arranged, sample.options(), kinds, conventions, formats, returned)


def _arrays(inputs: Inputs, precision: type) -> dict[str, Array]:
    return {
        name: tensor.data.astype(precision) if tensor.data.dtype.kind == "f" else tensor.data
        for name, tensor in inputs.items()
    }


def _explore(
    sample: Sample, inputs: Inputs, define: Definition, fixed: Conventions
) -> Iterator[_Explored]:
    """The definition under each combination of the conventions that it consults."""
    arrays, pending = _arrays(inputs, np.float64), [dict(fixed)]
    for _ in range(_MOST_CONVENTIONS):
        if not pending:
            return
        chosen = pending.pop(0)
        problem = _problem(sample, inputs, arrays, chosen)
        try:
            with np.errstate(all="ignore"):
                results = define(problem)
        except _UNDEFINED:
            results = {}
        for name, count in problem.consulted.items():
            if name not in chosen:
                pending += [chosen | {name: other} for other in range(1, count)]
                chosen = chosen | {name: 0}
        if results:
            yield chosen, {name: np.asarray(result) for name, result in results.items()}


def other_conventions(
    sample: Sample, inputs: Inputs, found: DefinitionMatch
) -> list[DefinitionMatch]:
    """Those that the benign run left open, and that this input may tell apart."""

    def explore() -> list[Conventions]:
        assert sample.operation
        explored = _explore(sample, inputs, sample.operation.define, found.settled)
        return [conventions for conventions, _ in itertools.islice(explored, _MOST_OTHERS + 1)]

    # Masks and lengths decide which conventions a definition consults, but numbers do not.
    discrete = {name: one for name, one in inputs.items() if one.data.dtype.kind != "f"}
    question = layout(sample), repr(found.settled), digest(discrete)
    others = (
        replace(found, conventions=conventions)
        for conventions in _OPEN.get(question, explore)
        if any(found.conventions.get(name, 0) != value for name, value in conventions.items())
    )
    return list(itertools.islice(others, _MOST_OTHERS))


def _under_every_convention(
    sample: Sample, inputs: Inputs, define: Definition
) -> Iterable[_Explored]:
    """Kept while the next releases are matched, unless that would take much memory."""
    explored = _explore(sample, inputs, define, {})
    if sum(tensor.data.size for tensor in inputs.values()) > _MOST_KEPT_VALUES:
        return explored
    with _ONE_AT_A_TIME:
        return _EXPLORED.get((layout(sample), define, digest(inputs)), lambda: list(explored))


def match(
    sample: Sample, inputs: Inputs, outcome: Outcome, mistakes: bool = False
) -> DefinitionMatch | None:
    """Whether the callable computes the operation or, with `mistakes`, a look-alike of it."""
    if not sample.operation or not outcome.outputs:
        return None
    definitions = sample.operation.mistaken_for if mistakes else {"": sample.operation.define}
    limit = _SAME_FUNCTION * (1 if sample.dtype == "float32" else 3)
    inputs, updated = with_results(sample, inputs, outcome), sample.operation.updates
    start = next((inputs[s.parameter].data for s in sample.slots if s.role == updated), None)
    for title, define in definitions.items():
        found = [
            DefinitionMatch(conventions, *placed, mistaken_for=title)
            for conventions, results in _under_every_convention(sample, inputs, define)
            if (placed := _place(results, outcome, limit, start))
        ]
        if found:
            least = min(one.error for one in found)
            alike = [one for one in found if one.error <= 2 * least + 1e-7]
            settled = {
                name: value
                for name, value in alike[0].conventions.items()
                if all(one.conventions.get(name, value) == value for one in alike)
            }
            return replace(alike[0], settled=settled)
    return None


@np.errstate(all="ignore")
def _place(
    results: dict[str, Array], outcome: Outcome, limit: float, start: Array | None
) -> tuple[dict[str, Placement], float] | None:
    """Where the first result is a step from `start`, its error counts against that step."""
    placed: dict[str, Placement] = {}
    errors = []
    for name, result in results.items():
        share = 1.0
        if start is not None and not placed:
            share = typical_size(result.ravel() - start.ravel()) / (typical_size(result) or 1)
        options = [
            (error / share, place, theirs, order)
            for place, (theirs, tensor) in enumerate(outcome.outputs.items())
            if share and theirs not in placed and tensor.data.size == result.size
            for error, order in _errors_by_order(tensor.data, result, limit)
        ]
        if options and (best := min(options))[0] <= limit:
            placed[best[2]] = Placement(name, best[3])
            errors.append(best[0])
        elif not placed:
            return None
    return placed, errors[0]


def _errors_by_order(
    actual: Array, expected: Array, limit: float
) -> Iterator[tuple[float, tuple[int, ...]]]:
    # No order of axes changes a tensor's size, and most conventions do.
    size = typical_size(expected)
    unlike = np.isfinite(expected).all() and abs(typical_size(actual) - size) > limit * size
    if unlike or not size:
        return
    first = actual.ravel()[: 16 + actual.size // 256]
    for order in _orders(expected.shape):
        # A wrong order shows at once: the first values alone pass the limit for all.
        gaps = np.square(first - expected.transpose(order).flat[: first.size])
        if np.sum(gaps, where=np.isfinite(gaps)) > actual.size * (limit * size) ** 2:
            continue
        wanted = expected.transpose(order).ravel()
        known = np.isfinite(wanted)
        if (np.abs(actual.ravel()[np.isinf(wanted)]) < _AS_GOOD_AS_INFINITE).any():
            continue
        error = np.sqrt(np.mean(np.square(actual.ravel() - wanted), where=known)) / size
        if np.isfinite(error):
            yield float(error), order


def _orders(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    long = [axis for axis, length in enumerate(shape) if length > 1]
    for shuffled in itertools.permutations(long):
        moves = dict(zip(long, shuffled, strict=True))
        yield tuple(moves.get(axis, axis) for axis in range(len(shape)))


def evaluate(
    sample: Sample,
    inputs: Inputs,
    found: DefinitionMatch,
    seeds: Seeds,
    gradients: tuple[str, ...],
    precision: type = np.float64,
) -> dict[Key, Array]:
    """Outputs in the callable's order of axes, and gradients."""
    assert sample.operation
    define, arrays = sample.operation.define, _arrays(inputs, precision)
    expected: dict[Key, Array] = {}

    def objective(varied: Traced) -> Traced:
        given = arrays | {name: varied[index] for index, name in enumerate(gradients)}
        results, total = define(_problem(sample, inputs, given, found.conventions)), precision(0)
        for theirs, (name, order) in ((k, (v.name, v.order)) for k, v in found.outputs.items()):
            result = anp.transpose(results[name], order)
            expected[Pass.FORWARD, theirs] = np.asarray(getval(result))
            if theirs in seeds:
                seed = cotangent(*seeds[theirs], sample.cotangent_layout)
                total = total + anp.sum(result * seed.reshape(result.shape))
        return total

    try:
        derivatives = _differentiate(objective, tuple(arrays[name] for name in gradients))
    except _UNDEFINED:
        return {}
    return expected | {(Pass.BACKWARD, n): d for n, d in zip(gradients, derivatives, strict=True)}


@np.errstate(all="ignore")
def _differentiate(objective: Callable[[Traced], Traced], at: tuple[Array, ...]) -> list[Array]:
    if not at:
        objective(at)
        return []
    pull_back, value = make_vjp(objective)(at)
    return [np.asarray(derivative) for derivative in pull_back(np.ones_like(value))]
