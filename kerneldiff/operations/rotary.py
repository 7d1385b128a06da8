"""Rotary position embeddings, from tables of cosines and sines."""

import autograd.numpy as anp
import numpy as np

from kerneldiff.operations import base
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.cases import Draft
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced


def _rotate(problem: Problem, x: Traced) -> Traced:
    cos, sin = (anp.reshape(problem[role], (*problem[role].shape[:3], -1)) for role in _TABLES)
    width, place = x.shape[-1], np.arange(x.shape[-1])
    if width % 2 or cos.shape[-1] not in (width, width // 2):
        raise ValueError("the tables do not fit the width")
    if problem.option("interleaved", False, True):
        partner, leads, angle = place ^ 1, place % 2 == 0, place // 2
    else:
        partner, leads, angle = np.roll(place, width // 2), place < width / 2, place % (width // 2)
    if cos.shape[-1] < width:
        cos, sin = cos[..., angle], sin[..., angle]
    sin = sin * np.where(leads == bool(problem.option("conjugate")), 1, -1).astype(np.int8)
    return x * cos + x[..., partner] * sin


def _define(problem: Problem) -> dict[str, Traced]:
    roles = (role for role in ("query", "key") if problem.get(role) is not None)
    return {f"rotated {role}": _rotate(problem, problem[role]) for role in roles}


def _pair_angles(draft: Draft) -> None:
    """A full-width table holds each angle twice, and kernels may read either copy.

    Which places pair up is not known yet, so both pairings get equal angles.
    """
    for table in draft.of(Kind.COSINE, Kind.SINE):
        if table.axes[-1:] == ("K",) and (width := table.values.shape[-1]) > 1:
            table.values = table.values[..., np.arange(width) % (width // 2) // 2 * 2]


def _layout(name: str, tables: str, order: str = "", without: str = "") -> Form:
    return Form(name, order, without, axes=dict.fromkeys(_TABLES, tables))


_TABLES = ("cos", "sin")

ROTARY = Operation(
    name="rotary embedding",
    keywords=r"(^|_)ro_?pe(_|$)|rotary",
    inputs=(
        Input("query", rf"{base.QUERY_NAMES}|{base.INPUT_NAMES}|t", Kind.QUERY, "BTHK"),
        Input("key", base.KEY_NAMES, Kind.KEY, "BTGK", required=False, usual=True),
        Input("cos", r"(\w+_)?cos\w*", Kind.COSINE, "BTHKR", "BTK"),
        Input("sin", r"(\w+_)?sin(_\w+|e?s?)", Kind.SINE, "BTHKR", "BTK"),
    ),
    options={"interleaved": r"(is_|rotary_)?interleaved?", "conjugate": r"conj(ugate)?|inverse"},
    define=_define,
    sizes={"T": 24, "H": 4},
    tied=lambda sizes, options: {"R": sizes["K"] // 2},
    layouts=(
        _layout("heads first", "BTK", "BHGTK"),
        _layout("tokens first, half tables", "TR"),
        _layout("heads first, shared tables", "TK", "BHGTK"),
        _layout("tokens first", "BTK"),
        _layout("heads first, tables of one row", "1TK", "BHGTK"),
        _layout("tokens first, half tables for each row", "BTR"),
        _layout("tokens first, tables that broadcast", "BT1K"),
        _layout("heads first, half tables", "TR", "BHGTK"),
        _layout("packed", "TR", without="B"),
    ),
    confine=_pair_angles,
)
