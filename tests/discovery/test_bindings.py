"""What the source alone says about how to call a function."""

import textwrap

import pytest

from kerneldiff.discovery.proposals import propose
from kerneldiff.discovery.repairing import repairs
from kerneldiff.discovery.signatures import NotCallable, read_signature
from kerneldiff.engine.search.variations import variations
from kerneldiff.options import Options
from kerneldiff.sources.resolve import resolve_one
from kerneldiff.static.index.code import CodeIndex


@pytest.fixture
def bind(tmp_path):
    def first(source):
        path = tmp_path / "kernels.py"
        path.write_text("import jax.numpy as jnp\n" + textwrap.dedent(source))
        code = CodeIndex(resolve_one([str(path)], Options()), Options())
        return next(propose(read_signature(code, code.definitions("kernels.py")[0])))

    return first


def layout(sample):
    return {slot.parameter: "".join(slot.axes) for slot in sample.slots}


@pytest.mark.parametrize(
    ("source", "operation", "axes"),
    [
        (
            "def attention_decode(q, k, v, lengths): ...",
            "softmax attention",
            {"q": "BTHK", "k": "BSGK", "v": "BSGV", "lengths": "B"},
        ),
        (
            "def flash(q: Float[Array, 'batch heads seq head_dim'], k, v): ...",
            "softmax attention",
            {"q": "BHTK", "k": "BGSK", "v": "BGSV"},
        ),
        (
            '''
            def scan_gla(q, k, v, g=None):
                """Args:
                    q: queries of shape [B, T, H, K]
                    g: log gates of shape [B, T, H]
                """
            ''',
            "gated linear attention",
            {"q": "BTHK", "k": "BTHK", "v": "BTHV", "g": "BTH"},
        ),
        (
            "def rms_norm(hidden, gamma):\n    batch, seq_len, dim = hidden.shape",
            "RMS norm",
            {"hidden": "BTD", "gamma": "D"},
        ),
        (
            "def cross_entropy(logits, targets, weights=None): ...",
            "cross entropy",
            {"logits": "TC", "targets": "T"},
        ),
        (
            "def fused_cross_entropy(x, weight, targets): ...",
            "linear cross entropy",
            {"x": "TD", "weight": "DC", "targets": "T"},
        ),
        ("def returns(x, discount): ...", None, {"x": "TD", "discount": "TD"}),
    ],
)
def test_the_likeliest_sample(bind, source, operation, axes):
    sample = bind(source)
    assert (sample.operation and sample.operation.name, layout(sample)) == (operation, axes)


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("def kernel(x_ref, o_ref): ...", "only its launcher"),
        ("def tiles(size: int): ...", "no array"),
        ("def apply(x, rule: Callable): ...", "`rule`"),
        ("import requests\ndef weights(x): return requests.get(x)", "network"),
    ],
)
def test_what_cannot_be_called_says_why(bind, source, why):
    with pytest.raises(NotCallable, match=why):
        bind(source)


def test_shapes_come_from_a_forward_that_takes_both_a_class_and_a_context(bind):
    sample = bind(
        """
        def mix(x, table):
            return Mix.apply(x, table)
        class Mix:
            @classmethod
            def forward(cls, ctx, x: Float[Array, "B T D"], table: Float[Array, "D"]): ...
        """
    )
    assert layout(sample) == {"x": "BTD", "table": "D"}


def test_options_blocks_and_shards_are_varied_but_plumbing_is_not(bind):
    sample = bind(
        """
        def kl_div(student, teacher, direction: Literal["forward", "reverse"] = "forward",
                   temperature=1.0, block_m=128, block_n=128, axis_name=None, debug=False): ...
        """
    )
    names = {variation.name for variation in variations(sample, ())}
    assert names >= {"direction=reverse", "4 shards, temperature=3.0", "unequal blocks"}
    assert not any("debug" in name for name in names)


def test_a_refusal_steers_the_next_try(bind):
    sample = bind("def mix(x: Float[Array, 'rows lanes']): ...")

    def after(message):
        return list(repairs(sample, message))[-1]

    assert after("assert x.dtype in (float16, bfloat16)").dtype == "bfloat16"
    assert after("lanes must be a multiple of 128").length("lanes") == 128
    assert after("x: expected 96 lanes, got 32").length("lanes") == 96
    assert after("block=64 must be a multiple of 32 lanes").label.endswith("wide")


def test_a_final_state_that_is_refused_is_no_longer_asked_for(bind):
    sample = bind("def scan(x, return_final_states: bool = False): ...")
    assert sample.values["return_final_states"]
    *_, repaired = repairs(sample, "AssertionError: this layout returns no final states")
    assert not repaired.values["return_final_states"]


def test_a_list_of_normalised_sizes_names_the_last_axis_once(bind):
    sample = bind("def rms_norm(x, normalized_shape: list[int]): ...")
    assert len(sample.values["normalized_shape"]) == 1
