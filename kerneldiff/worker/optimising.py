"""An optimiser as a function: of a gradient for each step, and the weights that it starts from."""

from __future__ import annotations

from typing import Any


def run_pair(pair: Any, gradients: Any, params: Any) -> Any:
    """The updates that an `init` and `update` pair gives at each step."""
    import jax.numpy as jnp

    init, update = (pair.init, pair.update) if hasattr(pair, "init") else pair
    state, history = init(params), []
    for gradient in gradients:
        step, state = update(gradient, state, params)
        params = (params + step).astype(params.dtype)
        history.append(step)
    return jnp.stack(history)


def run_optimizer(build: Any, gradients: Any, params: Any) -> Any:
    """The weights after each step of a `torch.optim.Optimizer`."""
    import torch

    weight = torch.nn.Parameter(params.detach().clone())
    optimizer, history = build([weight]), []
    getattr(optimizer, "train", lambda: None)()  # Schedule-free ones have a mode.
    for gradient in gradients:
        weight.grad = gradient.clone()
        optimizer.step()
        history.append(weight.detach().clone())
    return torch.stack(history)
