"""A release in plain PyTorch, for test_torch.py."""

import functools

import torch

try:
    import absent_extension
except ImportError:
    absent_extension = None


def scale_and_sum(x, factor=2.0):
    return {"scaled": x * factor, "rest": (None, x.sum())}


def write_into(x, out):
    out.copy_(x + 1)


def double_in_place(x):
    return x.mul_(2)


def half_written(x):
    out = torch.empty_like(x)
    out[0] = x[0]
    return out


@torch.compile(fullgraph=True)
def insists_on_a_gpu(x):
    assert x.is_cuda and x.device.type == "cuda" and torch.cuda.get_device_capability() >= (8, 0)
    with torch.cuda.device(x.device):
        y = x.cuda() + torch.ones(2, device="cuda") + torch.ones(2).to("cuda:0")
    torch.cuda.synchronize()
    return y


def has_a_path_for_cpus(x):
    if x.is_cuda:
        import absent_extension

        return absent_extension.run(x)
    return x + 1


def needs_a_gpu(x):
    return torch.cuda.FloatTensor(2)


def refuses(x):
    raise ValueError("no")


def crashes(x):
    return x @ torch.ones(3, 3)


@functools.cache
def _tenth():
    return torch.tensor([0.1])


def narrow(x):
    assert x.dtype == torch.bfloat16 and x.float().dtype == torch.float32
    copy = x.float().mul_(3)
    return (x + copy).half().to(x.dtype) + _tenth()


_ONES = {}


def remembers(x):
    return x * _ONES.setdefault(x.dtype, torch.ones_like(x))


def reads_bits(x):
    return x.view(torch.int32)


def hides_an_overflow(x):
    masked = x + torch.tensor([0, -torch.inf])
    weights = torch.softmax(masked.masked_fill(x < 0, -torch.inf), 0)
    weights += (masked + torch.finfo(x.dtype).min).mul(2).exp() + (1 / (x * 0)).clamp(max=0)
    weights += (1 + torch.exp(x * 200)).reciprocal()
    large = torch.exp(x * 100)
    return torch.where(x < 1, large, weights)


class Square(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda")
    def forward(ctx, x, offset=1.0, factor=1.0):
        ctx.save_for_backward(x)
        ctx.factor = factor
        return factor * x * x + offset

    @staticmethod
    @torch.amp.custom_bwd(device_type="cuda")
    def backward(ctx, grad):
        slope = (2 * ctx.factor * ctx.saved_tensors[0]).half()
        return grad.mul_(slope.to("cuda")), None, None


class ForwardOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x + 1

    @staticmethod
    def backward(ctx, grad):
        raise NotImplementedError("inference only")


class Layer(torch.nn.Module):
    def __init__(self, width, extra=False):
        super().__init__()
        self.unused = torch.nn.Linear(width, width) if extra else None
        self.linear = torch.nn.Linear(width, width, bias=False, device="cuda")
        self.dropout = torch.nn.Dropout(0.5)

    def train(self, mode=True):
        super().train(mode)

    def forward(self, x):
        return self.dropout(self.linear(x))


class ShowsStrides(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1, torch.tensor(x.stride())

    @staticmethod
    def backward(ctx, grad, _):
        return grad + 10 * grad.stride(0) + 100 * grad.stride(1)


class Tracker(torch.nn.Module):
    def __init__(self, extra=False):
        super().__init__()
        self.unused = torch.nn.Linear(2, 2) if extra else None
        self.linear = torch.nn.Linear(2, 2)
        self.gain = torch.nn.Parameter(torch.randn(2) / 4)
        self.register_buffer("total", torch.zeros(2))
        self.register_buffer("constant", torch.ones(2))

    def forward(self, x):
        if self.training:
            self.total += x.detach()
        self._last = x
        return self.linear(x) * self.gain

    def noisy(self, x):
        return torch.nn.functional.dropout(x + torch.rand_like(x), 0.5, self.training)


class _Grows(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return (gradient.abs() * 1000).exp().clamp(max=1)


def overflows_going_back(x):
    tiny = torch.where(x > 100, x, 1e-25)
    inverse = 1e-10 / tiny
    return _Grows.apply(x) + inverse + torch.where(x > 100, x, 0).sqrt()
