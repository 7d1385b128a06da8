"""Methods, optimisers, objects, keys, buffers and NumPy: an edit to each must show."""

import textwrap

import pytest

import kerneldiff
from tests.support.fixtures import write_files
from tests.support.torch_env import torch_python

NUMPY = {
    "a function": """
        def quantise(x):
            return np.round(x / GAP)
    """,
    "a method": """
        class Scaler:
            def __init__(self, dim: int):
                self.gain = np.arange(dim, dtype=np.float32)
            def rescale(self, x):
                return x * self.gain * GAP
    """,
    "a constructor that only methods show": """
        class Scaler:
            def __init__(self, table: np.ndarray):
                self.gain = np.abs(table) * GAP
            def rescale(self, x):
                return x * self.gain
    """,
    "a static method": """
        class Maths:
            @staticmethod
            def squash(x):
                return np.tanh(x * GAP)
    """,
    "what an object has been shown": """
        class Mean:
            def __init__(self):
                self._seen = []
            def update(self, x):
                self._seen.append(x)
            def result(self):
                return np.add(*self._seen) / GAP
    """,
    "an enum's last member": """
        import enum
        class Rounding(enum.Enum):
            UP = 1
            DOWN = 2
        def snap(x, mode: Rounding):
            return np.ceil(x) if mode is Rounding.UP else np.floor(x * GAP)
    """,
    "an object inside a config": """
        import dataclasses
        class Window:
            def __init__(self, width: int):
                self.width = width
        @dataclasses.dataclass
        class Settings:
            window: Window
            history: list = dataclasses.field(default_factory=list)
        def fade(x, settings: Settings):
            return np.tanh(x) * settings.window.width * GAP
    """,
    "a list of arrays": """
        def total(parts: list[np.ndarray]):
            return sum(parts) * GAP
    """,
    "an output buffer": """
        def squash(x, out):
            out[...] = np.tanh(x * GAP)
    """,
    "a partial inside a wrapper": """
        import functools
        def _cap(x, cap):
            return np.tanh(x / cap)
        def _wrap(function):
            return function
        soft_cap = _wrap(functools.partial(_cap, cap=GAP))
    """,
}


def verdicts(tmp_path, source, **settings):
    for name, number in (("old", "2.0"), ("new", "3.0")):
        write_files(tmp_path / name, {"kernels.py": source.replace("GAP", number)})
    report = kerneldiff.diff(tmp_path / "old", tmp_path / "new", **settings)
    return {found.verdict for found in report.divergences} - {"present"}


@pytest.mark.parametrize("kind", NUMPY)
def test_an_edit_shows(upstream, tmp_path, kind):
    source = "import numpy as np\n" + textwrap.dedent(NUMPY[kind])
    assert verdicts(tmp_path, source, **upstream.settings) == {"changed"}


def test_a_later_step_of_an_init_and_update_pair_with_a_key(upstream, tmp_path):
    source = """
        import jax

        def noisy_momentum(key: jax.Array):
            def init(params):
                return 0 * params
            def update(gradient, state, params):
                assert gradient.dtype == "float32" and gradient.shape == (8, 128)
                return gradient + state / GAP, jax.random.normal(key, state.shape)
            return init, update
    """
    assert verdicts(tmp_path, textwrap.dedent(source), **upstream.settings) == {"changed"}


def test_a_later_step_of_a_torch_optimizer(tmp_path):
    source = """
        import torch

        class Momentum(torch.optim.Optimizer):
            def __init__(self, params, lr=1e-9):
                super().__init__(params, {"lr": lr})

            def step(self):
                for weight in self.param_groups[0]["params"]:
                    last = self.state[weight].get("last", 0)
                    weight.data -= self.defaults["lr"] * (weight.grad + last / GAP)
                    self.state[weight]["last"] = weight.grad
    """
    assert verdicts(tmp_path, textwrap.dedent(source), python=torch_python()) == {"changed"}


REFUSING = {
    "a shape in its message": """
        def turn(x):
            if x.shape[-2:] != (3, 3):
                raise ValueError(f"x must be (*, 3, 3). Got {x.shape}")
            return np.tanh(x) * GAP
    """,
    "a setting in its message": """
        def turn(x, group: int):
            assert group == 12, "only group=12 is supported"
            return np.tanh(x) * GAP
    """,
    "an image": """
        def turn(x):
            assert x.ndim == 4 and x.shape[1] == 3, "no"
            return np.tanh(x) * GAP
    """,
    "its docstring's example": """
        def turn(x, taps):
            '''>>> turn(np.ones((5, 7)), 11)'''
            assert (*x.shape, taps) == (5, 7, 11), "no"
            return np.tanh(x) * GAP
    """,
    "a docstring's section": """
        def turn(x):
            '''Turns.

            Parameters
            ----------
            x : array
                Points, of shape
                (rows, 5).
            '''
            assert x.shape[1:] == (5,), "no"
            return np.tanh(x) * GAP
    """,
    "a mask object and a factory": """
        class Mask:
            def values(self):
                raise NotImplementedError
        class FullMask(Mask):
            def __init__(self, shape: tuple[int, int]):
                self.shape = shape
            def values(self):
                return np.ones(self.shape[0], np.float32)[:, None]
        def _turn(keep, x):
            return np.tanh(x) * keep * GAP
        class _Kernel:
            def __init__(self, keep):
                self.keep = keep
            def __call__(self, *args, **kwargs):
                return _turn(self.keep, *args, **kwargs)
        def make_kernel(mask: Mask):
            return _Kernel(mask.values())
    """,
}


@pytest.mark.parametrize("clue", REFUSING)
def test_a_picky_function_is_called_by(upstream, tmp_path, clue):
    source = "import numpy as np\n" + textwrap.dedent(REFUSING[clue])
    assert verdicts(tmp_path, source, **upstream.settings) == {"changed"}


def test_a_backward_pass_that_takes_only_half_precision(tmp_path):
    source = """
        import torch

        class Ripple(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                assert x.shape == (16, 128)
                return x.clone()

            @staticmethod
            def backward(ctx, grad):
                assert grad.dtype == torch.bfloat16
                return grad * (GAP - 1)
    """
    found = verdicts(tmp_path, textwrap.dedent(source), python=torch_python())
    assert found in ({"changed"}, {"introduced"})


def test_a_guess_that_reads_out_of_bounds_is_thrown_away(tmp_path):
    source = """
        import torch, triton, triton.language as tl

        @triton.jit
        def _kernel(X, Y, far):
            tl.store(Y, tl.load(X + far) * GAP)

        def pick(x):
            y = x.new_zeros(1)
            _kernel[(1,)](x, y, x.numel() if x.ndim < 3 else 0)
            return y
    """
    assert verdicts(tmp_path, textwrap.dedent(source), python=torch_python()) == {"changed"}


@pytest.mark.parametrize(("stated", "found"), [("", set()), ("carry: [B, T, D]", {"lost"})])
def test_a_guessed_shape_that_only_a_kernel_took_is_not_lost(tmp_path, stated, found):
    old = f'''
        import torch, triton, triton.language as tl

        @triton.jit
        def _kernel(X, C, Y):
            tl.store(Y, tl.load(X) + tl.load(C))

        def nudge(x, carry: torch.Tensor | None = None):
            """Nudges.

            Args:
                x: [B, T, D]
                {stated}
            """
            if carry is not None:
                carry = carry.contiguous()
            _kernel[(1,)](x, x if carry is None else carry, y := x.new_zeros(1))
            return y
    '''
    new = old.replace("carry.contiguous()", "(carry * x.new_ones(3)).contiguous()")
    pair = [
        write_files(tmp_path / side, {"kern.py": textwrap.dedent(source)})
        for side, source in (("old", old), ("new", new))
    ]
    report = kerneldiff.diff(*pair, python=torch_python())
    assert {one.verdict for one in report.divergences} == found
    assert found or "unchecked" in {one.status for one in report.changed_code}
