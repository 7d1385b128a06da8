"""Slots for a callable's arrays where no operation gives them roles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from kerneldiff.discovery import naming
from kerneldiff.discovery.parameters import Nature, Parameter
from kerneldiff.discovery.sample import Slot
from kerneldiff.discovery.shapes import ANY_AXES, Shape, is_image
from kerneldiff.discovery.signatures import Signature
from kerneldiff.operations import INTEGERS, SIGNALS, Kind, base

Axes = tuple[str, ...]


@dataclass(frozen=True)
class Guess:
    """The choices that the source leaves open."""

    main: str  # The axes of the first input: letters, or words with spaces between them.
    stated: int | None = 0  # Which of a parameter's stated shapes to take; None for none.
    weights: str = ""  # "DC" or "CD" for a matrix; otherwise a vector.
    wide_gates: bool = False  # One for each channel, not for each head.
    integer_labels: bool = False

    def __str__(self) -> str:
        parts = (self.main, self.weights, "wide gates" * self.wide_gates)
        stated = "guessed" if self.stated is None else f"stated {self.stated}"
        return " ".join(filter(None, (stated, *parts, "integer labels" * self.integer_labels)))


def takes_array(parameter: Parameter) -> bool:
    if not parameter.may_be_array:
        return False
    if naming.PLUMBING.fullmatch(parameter.key):
        return parameter.required and (parameter.nature is Nature.ARRAY or _is_buffer(parameter))
    known = parameter.shapes or naming.array_kind(parameter.key)
    if naming.TWIN.fullmatch(parameter.key):
        return True
    return parameter.nature is Nature.ARRAY or bool(known) or parameter.required


def _is_buffer(parameter: Parameter) -> bool:
    return naming.BUFFER.fullmatch(parameter.key) is not None


def guess_slots(signature: Signature, guess: Guess, known: Sequence[Slot] = ()) -> list[Slot]:
    """A slot for each array parameter that `known` leaves out."""
    taken = {slot.parameter for slot in known}
    arrays = [p for p in signature.parameters if takes_array(p) and p.name not in taken]
    recurrent = any(naming.array_kind(p.key) is Kind.KEY for p in signature.parameters)
    main: Axes = (
        known[0].axes if known else tuple(guess.main.split() if " " in guess.main else guess.main)
    )
    slots: list[Slot] = []
    for index, parameter in enumerate(arrays):
        first = not index and not known
        kind = _kind(parameter, signature, guess, recurrent)
        axes = _usual_axes(kind, main, guess)
        if guess.stated is not None and parameter.shapes:
            shape = parameter.shapes[min(guess.stated, len(parameter.shapes) - 1)]
            axes = stated_axes(shape, axes, main)
        if first:
            kind = Kind.ACTIVATION if kind in (Kind.LABELS, Kind.GAIN) else kind
            main = axes or main
        kind, axes = _settle(kind, axes, main)
        if guess.stated is None and not first and naming.SCALAR.fullmatch(parameter.key):
            kind, axes = Kind.POSITIVE, ("1",)  # A number that is kept on the device.
        if twin := _twin(parameter, [*known, *slots]):
            kind, axes = twin.kind, twin.axes
        role = parameter.key if parameter.takes_none or not parameter.required else f"#{index}"
        gradient = kind is not Kind.PROBABILITIES and (first or not _is_buffer(parameter))
        slots.append(Slot(parameter.name, role, kind, axes, gradient))
    return slots


def _twin(parameter: Parameter, slots: Sequence[Slot]) -> Slot | None:
    found = naming.TWIN.fullmatch(parameter.key)
    return next((s for s in slots if found and s.parameter.endswith(found[2])), None)


@lru_cache(maxsize=4096)
def stated_axes(shape: Shape, usual: Axes, main: Axes) -> Axes:
    """The authors' words as our letters, where we know them."""
    axes: list[str] = []
    for index, word in enumerate(shape):
        if word == ANY_AXES:
            axes += usual[: max(len(usual) - len(shape) + 1, 0)]
        elif word == "_":
            axes.append((usual if len(usual) == len(shape) else "BTHKVN")[index % 6])
        else:
            word = re.sub(r"_plus_(one|1)$", "+1", word).replace("_times_", "*")
            word = {"two": "2", "three": "3"}.get(word, word)
            axes.append(re.sub(r"[A-Za-z_]\w*", lambda w: _letter(w[0], shape, main), word))
    return tuple(axes)


def _letter(word: str, shape: Shape, main: Axes) -> str:
    if word.endswith("kv_packing") and "_per_" not in word:
        return "1"  # How many values share 32 bits.
    word = word.partition("_per_kv_packing")[0]
    if len(word) == 2 and (product := "*".join(word.upper())) in main:
        return product  # Such as BT, beside an input of B*T rows.
    if re.fullmatch(r"\w*combined\w*heads|\w*heads_x2", word):
        return "2*G"
    if is_image(shape) and (spatial := naming.look_up(naming.IMAGE_AXES, word.lower())):
        return str(spatial)
    axis = naming.axis_named(word)
    headed = len(shape) > 3 or "H" in main[1:-1] or "H" in shape[:-1]
    if word.upper() == "H" and not headed and len(shape) < 3 and len(main) < 3:
        return "D"  # Hidden, not heads.
    if word.upper() == "D" and headed:
        return "K"
    if word.upper() == "N" and (len(shape) > 3 or is_image(shape)):
        return "B" if shape[0] == word else word.lower()
    return axis or word.lower()


def _kind(parameter: Parameter, signature: Signature, guess: Guess, recurrent: bool) -> Kind:
    kind = naming.array_kind(parameter.key) or Kind.ACTIVATION
    if kind is Kind.ACTIVATION and parameter.key.endswith(("idx", "index")):
        kind = Kind.INDICES
    annotation, prose = parameter.annotation, parameter.prose.lower()
    floats = re.search(r"Float", annotation) is not None
    if re.search(r"^(\w+\[)?(\w+\.)*Bool", annotation):
        return Kind.MASK
    if re.search(r"^(\w+\[)?(\w+\.)*(U?Int|Long)", annotation) and not floats:
        if kind in (*INTEGERS, Kind.MASK):
            return kind
        return Kind.COUNT if naming.axis_named(parameter.key) == "Q" else Kind.INDICES
    if naming.axis_named(parameter.key) == "Q":
        return Kind.COUNT
    if kind is Kind.LABELS:
        ignorable = any(re.fullmatch(base.IGNORE_NAMES, p.key) for p in signature.parameters)
        if floats or not (guess.integer_labels or (ignorable and "label" in parameter.key)):
            return _float_labels(signature, prose)
    if kind in INTEGERS and floats:
        return Kind.ACTIVATION
    if re.search(r"(decays?|forget gates?),? \(?in log[ -]space", prose):
        return Kind.LOG_DECAY
    if re.match(r"[^:]*: *(strictly )?positive\b", prose):
        return Kind.POSITIVE
    if kind in (Kind.ACTIVATION, Kind.LOGITS) and re.search(r"log[ -]?(space|prob)", prose):
        return Kind.LOG_PROBABILITIES
    if recurrent and parameter.key == "w":
        return Kind.LOG_DECAY
    if recurrent and parameter.key in ("a", "b", "u"):
        return Kind.MATRIX  # Small, as a factor of the state's transition has to be.
    if not recurrent and kind is Kind.LOG_DECAY:
        return Kind.ACTIVATION
    return Kind.BIAS if not recurrent and parameter.key == "beta" else kind


def _float_labels(signature: Signature, prose: str) -> Kind:
    about = f"{naming.snake_case(signature.target.qualname)} {prose}"
    if re.search(r"log[ -]?(space|prob)", prose):
        return Kind.LOG_PROBABILITIES
    if re.search(r"sigmoid|binary|bce|hinge|dice", about):
        return Kind.BINARY
    if re.search(r"softmax|entropy|kl_|distribution|one[ _-]hot|probabilit", about):
        return Kind.PROBABILITIES
    return Kind.ACTIVATION


def _usual_axes(kind: Kind, main: Axes, guess: Guess) -> Axes:
    match kind:
        case Kind.GAIN if guess.weights:
            return tuple(main[-1] if axis == "D" else axis for axis in guess.weights)
        case Kind.GAIN | Kind.BIAS if "height" in main:
            return ("D",)
        case Kind.GAIN | Kind.BIAS:
            return ("C",) if guess.weights else main[-1:]
        case Kind.FRACTION if "H" not in main:
            return main
        case Kind.LOG_DECAY if guess.wide_gates:
            return main
        case Kind.LOG_DECAY | Kind.FRACTION | Kind.INPUT_GATE | Kind.FORGET_GATE | Kind.STEP:
            return main[:-1]
        case Kind.LABELS | Kind.INDICES:
            return main[:-1]
        case Kind.STATE:
            return ("B", "H", "K", "V") if "H" in main else ("B", *main[-1:])
        case Kind.MASK if "H" in main:
            return ("B", "H", "T", "S")
        case Kind.COSINE | Kind.SINE if "H" in main:
            return ("B", "T", "K")
        case Kind.SEGMENTS | Kind.POSITIONS:
            return ("B", "T")
        case Kind.LENGTHS | Kind.STARTS:
            return ("B",)
        case Kind.OFFSETS:
            return ("Q+1",)
        case Kind.PAGES:
            return ("B", "M")
        case Kind.GROUP_SIZES:
            return ("E",)
        case Kind.COUNT:
            return ("1",)
    return main


def _settle(kind: Kind, axes: Axes, main: Axes) -> tuple[Kind, Axes]:
    """What the shape corrects in the name's suggestion."""
    if kind is Kind.GAIN and len(axes) > 1:
        return (Kind.POSITIVE if set(axes) <= set(main) else Kind.MATRIX), axes
    if kind is Kind.OFFSETS:
        return kind, ("Q+1",)
    if kind is Kind.PAGES and axes == ("P",):
        return kind, ("M",)
    if kind in SIGNALS and "Z" in axes and "P" not in axes:
        return kind, tuple("T" if axis == "Z" else axis for axis in axes)
    return kind, axes
