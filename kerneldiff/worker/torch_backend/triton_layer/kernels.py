"""Takes over Triton's launches, to compile them for a GPU or to interpret them."""

from __future__ import annotations

import functools
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch
import triton
import triton.testing
from triton.backends.compiler import GPUTarget
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from ...failures import Unavailable, causes
from ...tracing import steps_of
from ...triton_kernels import compiled_code, pinned_config
from ..pretence import DEVICE, answering
from ..session import Session
from .errors import StaticAssertion
from .source import source_lines

_OLDEST = (3, 4)


class Kernels:
    def __init__(self, has_gpu: bool, binaries: str = "") -> None:
        """`binaries` is a folder that the package's releases share."""
        self._has_gpu = has_gpu
        self._compile_and_run = JITFunction.run
        _pin_autotuning()
        sys.modules[JITFunction.__module__].__dict__["inspect"] = SimpleNamespace(
            **{**vars(inspect), "getsourcelines": source_lines}
        )
        if not has_gpu:
            triton.runtime.driver.set_active(_stand_in_driver(DEVICE))
        self.binaries = None
        if binaries and _version() >= _OLDEST:
            from .binaries import Binaries

            self.binaries = Binaries(binaries)

    @staticmethod
    def stand_in_for(device: Any) -> None:
        """From now on, kernels compile for this NVIDIA device, which is not there."""
        from triton.backends.nvidia.driver import CudaLauncher

        driver = _stand_in_driver(device)
        driver.launcher_cls = CudaLauncher
        triton.runtime.driver.set_active(driver)

    @contextmanager
    def running(self, session: Session) -> Iterator[None]:
        def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
            session.launched = session.launched or not warmup
            if session.sought and not warmup and not _is_sought(kernel, session):
                return None
            if session.scouts:
                return self._compile_and_run(kernel, *args, grid=grid, warmup=True, **kwargs)
            if not session.on_gpu:
                return self._interpreter.launch(session, kernel, grid, warmup, args, kwargs)
            compiled = self._compile_and_run(kernel, *args, grid=grid, warmup=warmup, **kwargs)
            session.used_tf32 |= _uses_tf32(compiled)
            session.guarded |= steps_of(compiled_code(kernel))
            return compiled

        JITFunction.run = run
        try:
            yield
        finally:
            JITFunction.run = self._compile_and_run

    @staticmethod
    def is_refusal(error: BaseException) -> bool:
        refusals = (StaticAssertion, triton.compiler.errors.CompileTimeAssertionFailure)
        return any(isinstance(cause, refusals) for cause in causes(error))

    @functools.cached_property
    def _interpreter(self) -> Any:
        if _version() < _OLDEST:
            raise Unavailable(
                f"without a GPU, Triton must be 3.4 or later, not {triton.__version__}"
            )
        try:
            from .compiling import Compiler
            from .launching import Interpreter
            from .selftest import prove

            interpreter = Interpreter(self._has_gpu)
            prove(interpreter)
            if not self._has_gpu:  # A GPU has its own say.
                interpreter.compiler = Compiler(self._compile_and_run)
        except Exception as error:
            message = f"Triton {triton.__version__} failed the interpreter's self-test: {error}"
            raise Unavailable(message) from error
        return interpreter


def _version() -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", triton.__version__)[:2])


def _is_sought(kernel: Any, session: Session) -> bool:
    files = {code.co_filename for code in compiled_code(kernel)}
    return any(session.settings.relative(file) in session.sought for file in files)


def _pin_autotuning() -> None:
    """Take one config, and never time anything."""
    run_tuned = Autotuner.run

    def run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        configs = tuner.configs
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        allowed = tuner.prune_configs(kwargs) if len(configs) > 1 else configs
        tuner.configs = [pinned_config(allowed or configs)]
        try:
            return run_tuned(tuner, *args, **kwargs)
        finally:
            tuner.configs = configs

    def do_bench(*args: Any, quantiles: Any = None, **kwargs: Any) -> Any:
        return [1.0] * len(quantiles) if quantiles else 1.0

    Autotuner.run = run
    triton.testing.do_bench = do_bench


def _stand_in_driver(device: Any) -> SimpleNamespace:
    properties = {
        "max_shared_mem": device.shared_memory_per_block_optin,
        "multiprocessor_count": device.multi_processor_count,
        "max_num_regs": device.regs_per_multiprocessor,
        "warpSize": device.warp_size,
    }
    target = GPUTarget("cuda", 10 * device.major + device.minor, device.warp_size)
    return SimpleNamespace(
        utils=SimpleNamespace(get_device_properties=answering(properties)),
        get_current_target=answering(target),
        get_current_device=answering(0),
        get_current_stream=answering(0),
        get_device_capability=answering((device.major, device.minor)),
        get_device_interface=answering(torch.cuda),
        get_active_torch_device=answering(torch.device("cuda", 0)),
        get_benchmarker=answering(triton.testing.do_bench),
    )


def _uses_tf32(compiled: Any) -> bool:
    program = getattr(compiled, "asm", {}).get("ttir", "")
    return bool(re.search(r"inputPrecision = tf32\b[^\n*]*xf32> \*", program))
