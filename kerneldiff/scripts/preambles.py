"""What a script does before it imports the release, so that it also runs without an accelerator.

These are far shorter than what a worker does, and suit fewer releases, so each comes as a list
of choices, the plainest first.
"""

import re
from collections.abc import Sequence

from kerneldiff.engine import Run
from kerneldiff.scripts.literals import is_name
from kerneldiff.worker.protocol import Target

_JAX = """\
import os

os.environ["XLA_FLAGS"] = "{flags}"
{platform}import jax
import jax.numpy as jnp"""
_PALLAS = """\
from jax.experimental import pallas as pl

if jax.default_backend() != "{chip}":  # Interpret the kernel.
    pallas_call = pl.pallas_call
    pl.pallas_call = lambda *args, **kwargs: pallas_call(*args, **kwargs | {{"interpret": True}})"""
_PALLAS_TPU = """\
from jax.experimental.pallas import tpu as pltpu

if jax.default_backend() != "tpu":  # Interpret the kernel, as on a TPU v6e.
    chip = dict(device_kind="TPU v6 lite", num_cores=1)
    if "platform" in jax.sharding.AbstractDevice.__annotations__:
        chip["platform"] = "tpu"
    chip = jax.sharding.AbstractDevice(**chip)
    as_tpu = jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=chip))
    as_tpu.__enter__()
    pltpu.set_tpu_interpret_mode(pltpu.InterpretParams(out_of_bounds_reads="uninitialized"))"""
_TORCH = """\
import torch

device = {device}"""
_POISON = """\
torch._C._set_deterministic_algorithms(True, warn_only=True)  # `torch.empty` then holds NaN."""
_TRITON = """\
if device == "cpu":  # Interpret the kernels.
    import os

    os.environ["TRITON_INTERPRET"] = "1"
    torch.Tensor.is_cuda = True"""
_TRITON_DRIVER = """
    import contextlib, types, triton, triton.runtime.interpreter as interpreter

    def patch_tensor(tensor, *args, patch=interpreter._patch_lang_tensor):
        patch(tensor, *args)
        tensor.__index__ = lambda self: int(self.handle.data.item())

    interpreter._patch_lang_tensor = patch_tensor
    triton.runtime.Autotuner._bench = lambda *_, **__: [1.0]  # So the first config wins.
    target = types.SimpleNamespace(backend="cuda", arch=80, warp_size=32)
    driver = types.SimpleNamespace(get_current_target=lambda: target, get_benchmarker=lambda: None)
    triton.runtime.driver.set_active(driver)
    gpu = types.SimpleNamespace(name="A100", major=8, minor=0, multi_processor_count=4)
    torch.cuda.device = lambda *_: contextlib.nullcontext()
    torch.cuda.current_device = lambda: 0
    torch.cuda.get_device_name = lambda *_: gpu.name
    torch.cuda.get_device_capability = lambda *_: (gpu.major, gpu.minor)
    torch.cuda.get_device_properties = lambda *_: gpu"""
_BARE_PACKAGES = """\
import importlib.util, sys

for package in {packages}:  # Their __init__ needs more than this does.
    sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))"""
_BY_STATEMENT = """\
import ast, contextlib, pathlib, sys

# The file imports more than this needs, so its statements that fail are passed over.
file = next(f for root in sys.path if (f := pathlib.Path(root, {path!r})).is_file())
names = {{"__name__": __name__, "__package__": {package!r}}}
for statement in ast.parse(file.read_bytes()).body:
    with contextlib.suppress(Exception):
        exec(compile(ast.Module([statement], []), file, "exec"), names)
{name} = names[{qualname!r}]"""


def environment(runs: Sequence[Run]) -> list[str]:
    """Before any import, since that is when many are read."""
    variables = {k: v for run in runs if run.call for k, v in run.call.environment.items()}
    return ["import os", "", f"os.environ.update({variables!r})"] if variables else []


def frameworks(framework: str, runs: Sequence[Run]) -> list[str]:
    backends = {run.outcome.backend for run in runs}
    on_cpu = all(run.outcome.device == "cpu" for run in runs)
    if framework == "torch":
        wants_gpu = "triton" in backends or not on_cpu
        device = '"cuda" if torch.cuda.is_available() else "cpu"' if wants_gpu else '"cpu"'
        start = _TORCH.format(device=device)
        if any(re.search(r"empty(_like|_strided)?\b", text_of(run)) for run in runs):
            start += f"\n{_POISON}"
        interpreted = f"{start}\n{_TRITON}"
        return [interpreted, interpreted + _TRITON_DRIVER] if "triton" in backends else [start]
    if framework != "jax":
        return [""]
    devices = max(
        run.call.sharding.devices if run.call and run.call.sharding else 0 for run in runs
    )
    flags = "--xla_allow_excess_precision=false"
    flags += f" --xla_force_host_platform_device_count={devices}" * bool(devices)
    platform = 'os.environ["JAX_PLATFORMS"] = "cpu"\n' * bool(devices and on_cpu)
    start = _JAX.format(flags=flags, platform=platform)
    if "pallas-tpu" in backends:
        return [f"{start}\n{choice}" for choice in (_PALLAS.format(chip="tpu"), _PALLAS_TPU)]
    return [f"{start}\n{_PALLAS.format(chip='gpu')}" if "pallas-gpu" in backends else start]


def text_of(run: Run) -> str:
    """The files that ran."""
    release = run.kernel.code.release
    paths = {path for path, _ in run.outcome.executed}
    if definition := run.kernel.definition:
        paths |= {one.path for one in run.kernel.code.reach(definition)}
    return "\n".join(release.text(path) for path in paths if path in release.files)


def imports(name: str, runs: Sequence[Run]) -> list[str]:
    """Ways to bind `name` to the entry point, wherever each release keeps it."""
    targets = list(dict.fromkeys(run.call.target for run in runs if run.call))
    first = targets[0]
    by_statement = _BY_STATEMENT.format(
        path=first.module.replace(".", "/")
        + "/__init__" * first.path.endswith("__init__.py")
        + ".py",
        package=first.module.rpartition(".")[0],
        name=name,
        qualname=first.qualname.partition(".")[0],
    )
    if not all(is_name(target.module) and is_name(target.qualname) for target in targets):
        return [by_statement]
    lines = list(dict.fromkeys(_import(target, name) for target in targets))
    plain = "try:\n    {}\nexcept ImportError:\n    {}".format(*lines) if lines[1:] else lines[0]
    if not any(note.startswith("loaded without") for run in runs for note in run.outcome.notes):
        return [plain]
    parts = first.module.split(".")
    packages = [".".join(parts[:end]) for end in range(1, len(parts))]
    bare = [f"{_BARE_PACKAGES.format(packages=packages)}\n{plain}"] * bool(packages)
    return [*bare, by_statement]


def _import(target: Target, name: str) -> str:
    outermost = target.qualname.partition(".")[0]
    line = f"from {target.module} import {outermost}"
    return line if outermost == name else f"{line} as {name}"
