"""Softmax attention: dense, packed, decoding and paged."""

from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from kerneldiff.operations import base
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced, logsumexp, select, soft_cap
from kerneldiff.worker.protocol import Array


def _attend(problem: Problem, key: Traced, value: Traced) -> dict[str, Traced]:
    query = problem["query"]
    heads, width = query.shape[2:]
    query, key, value = (
        anp.swapaxes(problem.share_heads(x, heads), 1, 2) for x in (query, key, value)
    )
    scores = anp.matmul(query, anp.swapaxes(key, 2, 3)) * problem.option("scale", width**-0.5, 1.0)
    cap, bias = problem.option("soft cap"), problem.get("bias")
    if bias is None:
        scores = soft_cap(scores, cap)
    elif cap and problem.choose("bias before the cap", False, True):
        scores = soft_cap(scores + bias, cap)
    else:
        scores = soft_cap(scores, cap) + bias
    visible = np.broadcast_to(_visible(problem, *scores.shape[2:]), scores.shape)
    empty = ~visible.any(axis=-1, keepdims=True)
    scores = select(visible | empty, scores, -np.inf)
    peak = np.max(getval(scores), axis=-1, keepdims=True)
    total = logsumexp(scores - peak)
    if problem.get("sinks") is not None:
        total = anp.logaddexp(total, problem["sinks"][None, :, None, None] - peak)
    weights = anp.exp(scores - peak - total)
    if empty.any():
        weights = select(~empty, weights, problem.choose("an empty row", 0, 1 / scores.shape[-1]))
    return {
        "output": anp.swapaxes(anp.matmul(weights, value), 1, 2),
        "log-sum-exp": (total + peak)[..., 0],
    }


def _visible(problem: Problem, queries: int, keys: int) -> Array:
    """Which keys each query sees, as batch, head, query, key."""
    row, column = np.arange(queries)[:, None], np.arange(keys)
    visible = np.ones((1, 1, queries, keys), bool)
    ends: Any = keys
    if problem.get("lengths") is not None:
        ends = problem["lengths"][:, None, None, None]
        visible = visible & (column < ends)
    if problem.get("starts") is not None:
        visible = visible & (column >= problem["starts"][:, None, None, None])
    if problem.get("mask") is not None:
        visible = visible & ((problem["mask"] != 0) == problem.choose("true keeps", True, False))
    if (segments := problem.get("segments")) is not None:
        others = segments if problem.get("key segments") is None else problem["key segments"]
        visible = visible & (segments[:, None, :, None] == others[:, None, None, :])
    if (offsets := problem.get("offsets")) is not None:
        sequence = np.searchsorted(offsets, row, "right"), np.searchsorted(offsets, column, "right")
        visible = visible & (sequence[0] == sequence[1])
    if (offsets := problem.get("key offsets")) is not None:
        ends = offsets[1:, None, None, None]
        visible = visible & (column >= offsets[:-1, None, None, None]) & (column < ends)
    causal, window = problem.option("causal", False, True), problem.option("window")
    if causal or window is not None:
        last_aligned = problem.choose("the last query meets the last key", True, False)
        behind = row + (ends - queries if last_aligned else 0) - column
        if causal:
            visible = visible & (behind >= 0)
        if window is not None:
            visible = visible & _within(problem, behind, window)
    return visible


def _within(problem: Problem, behind: Array, window: Any) -> Array:
    if isinstance(window, int):
        window = window, problem.choose("window ahead", window, 0, -1)
    left, right = (np.inf if side is None or side < 0 else side for side in window)
    own = problem.choose("the window counts the query", 0, 1)
    ahead = max(right - problem.choose("the window ahead counts the query", 0, 1), 0)
    return np.asarray((behind <= left - own) & (-behind <= ahead))


def _paged(problem: Problem) -> dict[str, Traced]:
    table = problem["pages"]
    key, value = (
        anp.reshape(problem[role][table], (len(table), -1, *problem[role].shape[2:]))
        for role in ("key", "value")
    )
    return _attend(problem, key, value)


_OPTIONS = {
    "scale": base.SCALE_NAMES,
    "causal": r"(is_|use_)?causal(_mask)?",
    "window": r"(sliding_|local_)?window(_size)?",
    "soft cap": base.SOFT_CAP_NAMES,
}
_KEYWORDS = r"att(entio)?n|(^|_)(mha|mqa|gqa|sdpa)(_|$)|flash|decode"
_SINKS = Input("sinks", r"(\w+_)?sinks?|softmax_aux|s_aux", Kind.BIAS, "H", required=False)
_LENGTH_NAMES = r"lengths|(kv|key_value|context|seq|cache)_(seq_?)?len(s|gths?)?|sequence_end"

ATTENTION = Operation(
    name="softmax attention",
    keywords=_KEYWORDS,
    inputs=(
        Input("query", base.QUERY_NAMES, Kind.QUERY, "BTHK"),
        Input("key", base.KEY_NAMES, Kind.KEY, "BSGK"),
        Input("value", base.VALUE_NAMES, Kind.VALUE, "BSGV"),
        Input("bias", r"(attn_|attention_)?bias|ab", Kind.BIAS, "BHTS", required=False),
        Input("mask", r"(attn_|attention_)?mask", Kind.MASK, "BHTS", required=False),
        Input("segments", rf"(q_)?({base.SEGMENT_NAMES})", Kind.SEGMENTS, "BT", required=False),
        Input("key segments", r"kv?_segment_ids?", Kind.SEGMENTS, "BS", required=False),
        Input("offsets", base.OFFSET_NAMES, Kind.OFFSETS, "Q", required=False),
        Input("starts", r"(sequence|kv)_start|start_idx", Kind.STARTS, "B", required=False),
        Input("lengths", _LENGTH_NAMES, Kind.LENGTHS, "B", required=False),
        _SINKS,
    ),
    options=_OPTIONS,
    define=lambda problem: _attend(problem, problem["key"], problem["value"]),
    layouts=(
        *base.SEQUENCES,
        Form("one step, heads first", order="BHGSKV", without="T"),
        Form("one key head", without="TG"),
        Form("one head", without="HG"),
        Form("no batch, heads first", order="HGTSKV", without="B"),
    ),
)

PACKED_DECODING = Operation(
    name="decoding over packed keys",
    keywords=r"decod|one_step",
    inputs=(
        Input("query", base.QUERY_NAMES, Kind.QUERY, "BTHK", "1QHK"),
        Input("key", base.KEY_NAMES, Kind.KEY, "BSGK", "1SGK"),
        Input("value", base.VALUE_NAMES, Kind.VALUE, "BSGV", "1SGV"),
        Input("key offsets", r"cu(m)?_seq_?lens(_kv?)?|kv_indptr", Kind.OFFSETS, "Q"),
        _SINKS,
    ),
    options=_OPTIONS,
    define=ATTENTION.define,
    # Offsets are drawn to end at T.
    tied=lambda sizes, options: {"B": sizes["Q"], "T": sizes["S"]},
    layouts=(Form("one row"), Form("no batch", without="1")),
)

PAGED_ATTENTION = Operation(
    name="paged attention",
    keywords=_KEYWORDS,
    inputs=(
        Input("query", base.QUERY_NAMES, Kind.QUERY, "BTHK", "BHK"),
        Input("key", r"k(ey)?_(cache|pages)", Kind.KEY, "PZGK"),
        Input("value", r"v(alue)?_(cache|pages)", Kind.VALUE, "PZGV"),
        Input("pages", r"(block|page)_(tables?|indices)", Kind.PAGES, "BM"),
        Input("lengths", _LENGTH_NAMES, Kind.LENGTHS, "B", usual=True),
        _SINKS,
    ),
    options=_OPTIONS,
    define=_paged,
    layouts=(
        Form("pages first"),
        Form("heads first", axes={"key": "GPZK", "value": "GPZV"}),
        Form("heads within pages", axes={"key": "PGZK", "value": "PGZV"}),
    ),
)
