"""`train.py torch|jax`: trains a stack of gated layers, and prints its times and its last loss."""

import json
import statistics
import sys
import time

LAYERS, WARM_UP, STEPS = 8, 5, 40


def sizes(on_gpu):
    """Tokens and width."""
    return (8192, 1024) if on_gpu else (256, 128)


def torch_step():
    import torch
    from torch_kernels import RMSNorm, SwiGLU

    on_gpu = torch.cuda.is_available()
    tokens, width = sizes(on_gpu)

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.up = RMSNorm(width), torch.nn.Linear(width, 8 * width)
            self.down = torch.nn.Linear(4 * width, width)

        def forward(self, x):
            return x + self.down(SwiGLU.apply(*self.up(self.norm(x)).chunk(2, -1)))

    torch.set_num_threads(1)  # Threads that wait for each other make a CPU's times vary.
    torch.manual_seed(0)
    place = ("cuda", torch.bfloat16) if on_gpu else ("cpu", torch.float32)
    model = torch.nn.Sequential(*(Layer() for _ in range(LAYERS))).to(*place)
    optimiser, x = torch.optim.SGD(model.parameters(), 0.01), torch.randn(tokens, width).to(*place)

    def step():
        optimiser.zero_grad()
        loss = model(x).float().square().mean()
        loss.backward()
        optimiser.step()
        return loss.item()

    return step, torch.cuda.get_device_name() if on_gpu else "cpu"


def jax_step():
    import jax
    import jax.numpy as jnp
    from jax_kernels import rms_norm, swiglu

    device = jax.devices()[0]
    tokens, width = sizes(device.platform != "cpu")
    keys = iter(jax.random.split(jax.random.key(0), 2 * LAYERS + 1))

    def normal(rows, columns):
        return jax.random.normal(next(keys), (rows, columns)) / rows**0.5

    def loss_of(layers, x):
        for gain, up, down in layers:
            x += swiglu(*jnp.split(rms_norm(x, gain) @ up, 2, -1)) @ down
        return jnp.square(x).mean()

    @jax.jit
    def update(layers, x):
        loss, gradients = jax.value_and_grad(loss_of)(layers, x)
        return jax.tree.map(lambda w, g: w - 0.01 * g, layers, gradients), loss

    x = normal(tokens, width) * tokens**0.5
    layers = [
        (jnp.ones(width), normal(width, 8 * width), normal(4 * width, width)) for _ in range(LAYERS)
    ]

    def step():
        layers[:], loss = update(layers, x)
        return float(loss)

    return step, device.device_kind


def main():
    step, device = {"torch": torch_step, "jax": jax_step}[sys.argv[1]]()
    times = []
    for _ in range(WARM_UP + STEPS):
        start, loss = time.perf_counter(), step()
        times.append(time.perf_counter() - start)
    later = statistics.median(times[WARM_UP:])
    print(json.dumps({"device": device, "first": times[0], "later": later, "loss": loss}))


if __name__ == "__main__":
    main()
