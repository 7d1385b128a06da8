"""A divergence in words, for reports and for the evidence of claims."""

from kerneldiff.model import Divergence, Pass, Verdict

_METHODS = frozenset({"forward", "backward", "apply", "__call__"})


def number(error: float) -> str:
    return "0" if error == 0 else f"{error:.1e}"


def _side(error: float | None, state: str) -> str | None:
    if state != "finite":
        return state
    return None if error is None else number(error)


def figures(divergence: Divergence) -> str:
    """Such as "error 3.4e-03 → 1.2e-01", "NaN → finite" or "differs by 2.0e-02"."""
    old = _side(divergence.error_old, divergence.state_old)
    new = _side(divergence.error_new, divergence.state_new)
    noun = "row error" if divergence.measure == "worst row" else "error"
    if divergence.verdict is Verdict.PRESENT:
        return f"{noun} {new}" if new and new[0].isdigit() else new or "wrong"
    if divergence.verdict is Verdict.CHANGED and old in (None, "0") and new and new[0].isdigit():
        return f"differs by {new}"
    if old is None and new is None:
        return "differs"
    if old and old[0].isdigit():
        old = f"{noun} {old}"
    elif new and new[0].isdigit():
        new = f"{noun} {new}"
    return f"{old or 'finite'} → {new or 'finite'}"


def quantity(divergence: Divergence) -> str:
    """The output or gradient that the figures are of."""
    output = divergence.output
    if divergence.pass_ is Pass.FORWARD or "grad" in output:
        return output
    return f"gradient of {output}"


def callable_name(entry: str) -> str:
    """The function, or the class with its method."""
    *owners, name = entry.split(".")
    if owners and (name in _METHODS or owners[-1].lstrip("_")[:1].isupper()):
        return f"{owners[-1]}.{name}"
    return name
