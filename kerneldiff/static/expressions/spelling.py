"""One form for a call, whichever library spells it and however its arguments are passed."""

from collections.abc import Callable

from kerneldiff.static.expressions import vocabulary
from kerneldiff.static.expressions.terms import Term


def canonical(
    make: Callable[..., Term], op: str, args: list[Term], label: str, on_arrays: bool
) -> Term:
    op = op if op.endswith("__") else op.removesuffix("_")
    synonym = vocabulary.SYNONYMS.get(op, op)
    if synonym not in vocabulary.OPERATORS or (on_arrays and len(args) == 2):
        op = synonym
    if op == "builtins.float" and args and args[0].label.strip("'+-").lower() in ("inf", "nan"):
        return make("literal", label=args[0].label.strip("'+").lower())
    if op == "square" and not label and len(args) == 1:
        return make("**", args[0], make("literal", label="2"))
    if op in ("max", "min") and len(args) == 2 and args[1].on_arrays:
        op = f"{op}imum"
    if len(args) < 2 and not (args and args[0].op == "named"):
        return make(op, *args, label=label)
    names = iter(vocabulary.PARAMETERS.get(op, ()))
    for index, arg in enumerate(args[1:], 1):
        if arg.op == "named":
            continue
        is_dtype = op == "cast" or (op != "call" and not label and looks_like_dtype(arg))
        if name := "dtype" if is_dtype else next(names, None):
            args[index] = make("named", arg, label=name, node=arg.node)
    for arg in args if op in ("tril", "triu") else ():
        arg.label = "diagonal" if arg.op == "named" else arg.label
    named = sorted((arg for arg in args if arg.op == "named"), key=lambda arg: arg.label)
    if op in vocabulary.CASTS_GIVEN_A_DTYPE and any(arg.label == "dtype" for arg in named):
        op = "cast"
    return make(op, *(arg for arg in args if arg.op != "named"), *named, label=label)


def looks_like_dtype(term: Term) -> bool:
    held = term.resolved
    if held.op == "if":
        return all(map(looks_like_dtype, held.args[1:]))
    names = (term.label.lower(), held.label.lower())
    return held.op == "dtype" or any(name.endswith(("dtype", "element_ty")) for name in names)
