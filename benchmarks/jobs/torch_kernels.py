"""The package whose calls are recorded: small kernels, beside which overhead shows most."""

import torch


def _scale(x):
    return torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6).to(x.dtype)


class RMSNorm(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(width))

    def forward(self, x):
        return x * _scale(x) * self.weight


class SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(context, gate, up):
        context.save_for_backward(gate, up)
        return torch.nn.functional.silu(gate) * up

    @staticmethod
    def backward(context, gradient):
        gate, up = context.saved_tensors
        share = gate.sigmoid()
        return gradient * up * share * (1 + gate * (1 - share)), gradient * gate * share
