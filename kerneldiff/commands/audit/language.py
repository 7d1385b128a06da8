"""What a sentence of upstream's asserts about the numbers, from fixed word lists."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeVar

from kerneldiff.model import Backend, Family, Pass

T = TypeVar("T")


class ClaimKind(Enum):
    FIX = auto()  # The results are better.
    DENIAL = auto()  # The results are the same.
    CHANGE = auto()  # The results may differ.
    SUPPORT = auto()  # Something new runs.


@dataclass(frozen=True, kw_only=True)
class Assertion:
    kind: ClaimKind
    numerical: bool  # False for "fix softmax", which is about numbers only if it names a kernel.
    non_finite: bool = False  # It speaks of NaN, Inf or overflow.
    accuracy: bool = False  # It promises precision or stability at large.
    admits: bool = False  # It owns up to a fault, or to different results.
    hedged: bool = False  # A denial with exceptions.
    sweeping: bool = False  # A denial that is about nothing in particular.
    backends: frozenset[Backend] = frozenset()
    dtypes: frozenset[str] = frozenset()
    passes: frozenset[Pass] = frozenset()
    triggers: frozenset[str] = frozenset()
    means: frozenset[Family] = frozenset()
    hardware: str = ""
    conditional: bool = False  # It holds "when" something is so, which no word list can follow.
    outright: bool = False  # A whole sentence that says what was done, and not how things work.


def _any(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b")


_RESULTS = r"numerics|numbers|results?|outputs?|values|gradients?|behaviou?r|accuracy|math\w*"
_DENIAL = _any(
    r"(?:no|without|zero) (?:\w+ ){0,2}?"
    r"(?:numeric\w*|functional\w*|behaviou?r\w*|semantic|math\w*|output|accuracy|precision)"
    r"(?: or \w+)? (?:changes?|differences?|impact|effects?|loss)"
    rf"|(?:no|without) (?:\w+ )?(?:changes?|differences?|impact|effects?|loss) (?:to|in|on|of) "
    rf"(?:\w+ ){{0,2}}?(?:{_RESULTS}|numeric\w*|functionality|precision)"
    rf"|(?:not|t|never|without) (?:chang|affect|alter)\w* (?:\w+ ){{0,2}}?(?:{_RESULTS})"
    rf"|(?:{_RESULTS}) (?:\w+ ){{0,6}}?(?<!not )(?:unchanged|unaffected|identical|the same$)"
    r"|(?<!not )(?<!longer )(?:bit ?(?:wise|for bit)?|numerically|mathematically) "
    r"(?:identical|exact|equivalent|equal|unchanged)"
    rf"|(?:identical|same) (?:numerics|results)|behaviou?r preserving|nfc"
)
_HEDGE = _any(r"except|others?|otherwise|unless|by default|apart from|besides|when|if|up to|within")
_FILLER = _any(
    r"this|that|the|an?|is|are|has|have|there|with|and|in|of|to|it|only|just|pure(?:ly)?|all|any|"
    r"release|version|patch|commit|update|contains?|makes?|introduces?|should|be|does|do|doesn|"
    r"expected|intended|internal|minor|code|refactor\w*|clean ?ups?|maintenance|previous|last|\d+"
)
_NON_FINITE = _any(r"nans?|infs?|infinit\w+|non ?finite|overflow\w*|div\w* by zero")
_ACCURACY = _any(r"precision|precise|(?:in)?accura\w+|(?:in|un)?stab(?:le|ler|il\w+)")
_WRONG = _any(
    r"numerical\w*|numerics|underflow\w*|round(?:ing| ?off)|cancellation|garbage|"
    r"(?:blow|explod|diverg)(?:s|es?|ed|ing)?|correctness|miscomput\w+|"
    r"(?:wrong|incorrect|bad|invalid|correct) (?:\w+ )?(?:results?|outputs?|values?|grad\w*|loss|"
    r"code|answers?|mean|variance|states?|sign|scal\w+|mask\w*|computation|calculation)|"
    r"(?:comput|calculat|mask|scal|appli)\w+ (?:\w+ ){0,3}?(?:incorrectly|wrongly)|"
    r"(?:incorrectly|wrongly) (?:comput|calculat|mask|scal|appli)\w+|silently wrong|"
    r"out of bound\w*|race conditions?|"
    r"(?:fp|float|f) ?(?:32|64) accum\w+|accum\w+ (?:\w+ )?in (?:fp|float|f) ?(?:32|64)"
)
_REPAIR = _any(r"(?:bug|hot)? ?fix(?:e[sd]|ing|bug)?|correct(?:s|ed|ly)?|resolve[sd]?|repair\w*")
_BETTER = _any(
    r"prevent\w*|avoid\w*|no longer|improve\w*|better|stabili[sz]\w+|restore[sd]?|handle[sd]?|"
    r"guard\w*|eliminate[sd]?|ensure[sd]?|robust|safe\w*|stabler|"
    r"(?:more|numerically) (?:stable|accurate|precise)|"
    r"for (?:\w+ )?(?:stability|accuracy|precision)"
)
_ADMISSION = _any(
    r"known (?:issue|bug|problem|limitation)s?|(?:not|t) (?:yet )?fix\w*|revert\w*|"
    r"less (?:accurate|precise|stable)|(?:lower|reduce)\w* (?:the )?(?:precision|accuracy)|"
    rf"(?:{_RESULTS}) (?:\w+ ){{0,2}}?(?:differ|change|changed|not identical)|"
    rf"changes? (?:the )?(?:{_RESULTS})|(?:not|longer) bit ?\w* identical"
)
_ALTERATION = _any(r"now|chang\w+|switch\w*|use[sd]?|instead|keep\w*|add\w*|remov\w+|\w*cast\w*")
_SUPPORT = _any(r"support\w*|allow\w*|accept\w*|enabl\w+|add(?:s|ed)?|implement\w*")
# What these are about is no result, whatever other words they hold.
_ELSEWHERE = _any(
    r"docs?|docstrings?|documentation|readme|typos?|comments?|ci|lint\w*|benchmarks?|tutorials?|"
    r"notebooks?|todo|fixme|flaky|documents?|descriptions?|(?:api|abi|d?type) stability|"
    r"(?:stack|buffer|memory|ub|grid) overflow|overflow of (?:the )?ub|"
    r"stable (?:release|version|api|sort|branch|diffusion)|(?:token|top \d) accuracy"
)
_TESTS = _any(r"\w*tests?|testing|ut")
_NO_RESULT = _any(
    r"import\w*|build|install\w*|packag\w+|warnings?|messages?|logging|patch\w*|compat\w*|oom|leak|"
    r"memory|perf\w*|speed\w*|slow\w*|\w*compil\w+|typ(?:e|es|ing)|annotations?|signatures?|"
    r"nam(?:e|es|ing)|style|format\w*|links?|examples?|\w+error|deprecat\w+|api|config\w*|"
    r"optimi[sz](?:e[sd]?|ations?)|fast\w*|latency|throughput|autotun\w*|warps|grid|assertions?"
)
# Beside these, "precision" or "overflow" says what was kept or how it was done.
_COST = _any(
    r"memory|oom|hbm|vram|perf|performance|speed ?\w*|fast(?:er)?|latency|throughput|bandwidth"
)
_DONE = _any(
    r"fix(?:e[sd]|ing)?|corrects|corrected|resolve[sd]|prevents?|avoids?|guards?|no longer|"
    r"restore[sd]?|improve[sd]?|eliminate[sd]?|for (?:\w+ ){0,2}?(?:stability|accuracy|precision)"
)
_CONDITION = _any(r"when\w*|if|unless|only|where|using|under|after|during|\d+k?")
_FRAGMENT = re.compile(r"[:,;]$|\?$|^[^(]*\)|^`?(?:py)?test| \| |^\S*(?: \S+)?$")
_BACKENDS = {
    _any(r"pallas|mosaic"): {Backend.PALLAS_TPU, Backend.PALLAS_GPU},
    _any(r"triton"): {Backend.TRITON, Backend.PALLAS_GPU},
    _any(r"xla"): {Backend.XLA},
}
_HARDWARE = _any(r"[gtnx]pus?|cuda|rocm|amd|nvidia|ascend|hopper|ampere|blackwell|[abh][12]00|mps")
_LOW = {"bfloat16", "float16"}
_DTYPES = {
    _any(r"bf(?:loat)? ?16"): {"bfloat16"},
    _any(r"(?:fp|float|f) ?16"): {"float16"},
    _any(r"(?:half|low|mixed|reduced) precision|amp|autocast"): _LOW,
    # Elsewhere float32 is the remedy, not the input.
    _any(r"(?:fp|float|f) ?32 (?:inputs?|tensors?|arrays?)"): {"float32"},
}
_PASSES = {
    _any(r"backwards?(?! compat)|bwd|grad(?:ient)?s?|vjp|derivatives?"): {Pass.BACKWARD},
    _any(r"forward|fwd"): {Pass.FORWARD},
}
# Both a claim and the name of a stress case are read with these.
_TRIGGERS = {
    "padding": _any(r"pad\w*|repeat\w*|correlated|duplicate\w*"),
    "masks": _any(r"mask\w*|ignor\w+|empty|row of inf"),
    "large values": _any(r"extreme|large|huge|big|saturat\w+|tails?|peak\w*|range"),
    "small values": _any(r"extreme|tiny|small|zeros?(?! div)|constant|equal"),
    "decay": _any(r"decay\w*|gates?"),
    "an initial state": _any(r"initial states?"),
    "sizes": _any(r"long|lengths?|partial|divisible|multiple of|power of|sizes?|unequal|odd"),
    "sharding": _any(r"shard\w*|tensor parallel"),
}
_MEANS = {
    _any(r"clip\w*|clamp\w*"): {Family.CLIP},
    _any(r"nan to num|scrub\w*|saniti[sz]\w+"): {Family.NAN_SCRUB},
    _any(r"iterations?|series|truncat\w+"): {Family.ITERATION_CAP},
    _any(r"barriers?|syncthreads|atomics?|data race|race condition"): {Family.SYNCHRONISATION},
    _any(r"eps(?:ilon)?"): {Family.EPSILON},
    _any(r"(?:up|down)?cast\w*|accumulat\w+"): {Family.CAST, Family.ACCUMULATOR},
}


def words(text: str) -> list[str]:
    """In lower case, with snake_case and CamelCase taken apart."""
    text = re.sub(r"NaN|RoPE", lambda word: word[0].title(), text)
    text = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)
    return re.findall(r"[^\W_]+", text.lower())


def triggers(text: str) -> frozenset[str]:
    sentence = " ".join(words(text))
    return frozenset(name for name, pattern in _TRIGGERS.items() if pattern.search(sentence))


def interpret(text: str, context: str = "") -> Assertion | None:
    """None for what is not about numerics. `context` is the heading, such as "Bug fixes"."""
    whole = " ".join(words(text))
    # A name such as `nan_to_num` or `stable_rank` asserts nothing.
    prose = " ".join(re.findall(r"[^\W_]+", re.sub(r"\w+[_.]\w[\w.]*", " code ", text).lower()))
    non_finite, accuracy = bool(_NON_FINITE.search(prose)), bool(_ACCURACY.search(prose))
    numerical = non_finite or accuracy or bool(_WRONG.search(prose))
    heading = " ".join(words(context))
    admits = bool(_ADMISSION.search(prose) or _ADMISSION.search(heading))
    means = _found(_MEANS, whole)
    kind = ClaimKind.CHANGE if admits else _kind(prose, heading, numerical, bool(means))
    if kind is None or (kind is not ClaimKind.DENIAL and _is_elsewhere(text, numerical)):
        return None
    if not admits and _is_about_cost(prose, kind):
        return None
    hardware = _HARDWARE.search(whole)
    return Assertion(
        kind=kind,
        numerical=numerical or kind is ClaimKind.DENIAL,
        non_finite=non_finite,
        accuracy=accuracy,
        admits=admits,
        hedged=bool(_HEDGE.search(prose)),
        sweeping=not _FILLER.sub("", _DENIAL.sub("", prose)).strip(),
        backends=_found(_BACKENDS, whole),
        dtypes=_found(_DTYPES, whole),
        passes=_found(_PASSES, whole),
        triggers=triggers(prose),
        means=means,
        hardware=hardware[0].upper() if hardware else "",
        conditional=bool(_CONDITION.search(re.sub(r"#\d+", "", text.lower()))),
        outright=not _FRAGMENT.search(text)
        and (kind is ClaimKind.DENIAL or admits or bool(_DONE.search(prose))),
    )


def says_fix(text: str) -> bool:
    """Not "a fixed size"."""
    return bool(
        re.search(
            r"(?i)\b(?:bug ?|hot)?fix(?:es)?\b|(?:^|[.:] )fixed\b(?![- ](?:size|point))", text
        )
    )


def _kind(prose: str, context: str, numerical: bool, has_means: bool) -> ClaimKind | None:
    repairs = bool(_REPAIR.search(prose))
    if denial := _DENIAL.search(prose):
        rest = prose.replace(denial[0], "")
        if not (repairs and any(p.search(rest) for p in (_NON_FINITE, _ACCURACY, _WRONG))):
            return ClaimKind.DENIAL
    if repairs or _REPAIR.search(context) or (numerical and _BETTER.search(prose)):
        return ClaimKind.FIX
    if _SUPPORT.search(prose) and not has_means:
        return ClaimKind.SUPPORT
    return ClaimKind.CHANGE if (numerical or has_means) and _ALTERATION.search(prose) else None


def _is_about_cost(prose: str, kind: ClaimKind) -> bool:
    """Unless it also says that the results are mended, or stay the same."""
    if kind is ClaimKind.DENIAL:
        return bool(re.search(r"\b(?:memory|speed) (?:\w+ )?bit identical", prose))
    if not _COST.search(re.sub("memory (efficient|access|layout)", "", prose)):
        return False
    faults = (found for one in (_NON_FINITE, _ACCURACY, _WRONG) for found in one.finditer(prose))
    return not any(_DONE.search(prose[max(f.start() - 40, 0) : f.end()]) for f in faults)


def _is_elsewhere(text: str, numerical: bool) -> bool:
    """Judged by the first clause: "Fix NaN in softmax and add a test" is about softmax."""
    clause = re.split(
        r"[.;] |,? (?:and|&|\+) (?=add|updat|improv|extend|polish|clean|bump)", text, maxsplit=1
    )[0]
    first = " ".join(words(clause))
    joined = clause.lower()
    if _ELSEWHERE.search(first) or _TESTS.search(first):
        return True
    return not numerical and bool(_NO_RESULT.search(first) or _NO_RESULT.search(joined))


def _found(table: dict[re.Pattern[str], set[T]], sentence: str) -> frozenset[T]:
    return frozenset(
        v for pattern, values in table.items() if pattern.search(sentence) for v in values
    )
