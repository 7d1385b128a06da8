"""From a call to its outcome: where it runs, and whose fault a failure is."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace

import torch

from ..failures import failure
from ..loading import load
from ..outputs import with_noise
from ..probes import run_probe
from ..protocol import Call, Launch, Outcome, Tensor
from ..settings import WorkerSettings
from ..stand_ins import refusing_stand_ins
from ..tracing import Recorder, with_lines
from . import gpu
from .calling import Evaluation
from .interception import intercepting, reach_callbacks
from .memos import forget_tensors
from .patching import Patches
from .pretence import pretend_gpu, turn_compilers_off
from .scouting import Scout
from .session import Session
from .tensors import from_torch

_MACHINES_FAULT = re.compile(
    r"out of memory|can't allocate memory|OutOfResources|no kernel image|PTXASError"
    r"|C compiler|CalledProcessError|libcuda\.so|no allocator was set|Permission denied"
)
_MOST_SCOUTED = 1 << 22  # Values. A scout's arrays are in the host's memory.
_NEEDS_GPU = re.compile(
    r"not implemented for '|Could not run '|\b(CUDA|NVIDIA|cuDNN|NCCL)\b|_cuda_|on CPU"
    r"|dummy base class|process group has not been initialized|\bis_cuda\b"
)


class TorchExecutor:
    def __init__(self, settings: WorkerSettings) -> None:
        self.spent = False
        self._settings = settings
        self._last_style = (False, False, False)
        warnings.simplefilter("ignore")
        torch.set_num_threads(1)  # The same sums on every machine; workers run side by side.
        torch.autograd.set_multithreading_enabled(False)  # Tracing sees one thread.
        torch.backends.cudnn.allow_tf32 = False
        turn_compilers_off()
        reach_callbacks()
        if settings.device == "cpu":
            pretend_gpu(settings)
        self._kernels = None
        if importlib.util.find_spec("triton"):
            from .triton_layer.kernels import Kernels

            self._kernels = Kernels(settings.device == "gpu", settings.binaries)
        self._binaries = self._kernels and self._kernels.binaries
        self._scout = self._binaries and Scout(settings.scratch, self._walk)

    def execute(self, call: Call) -> Outcome:
        if self._settings.device == "tpu":
            return Outcome("unavailable", "PyTorch code does not run on a TPU")
        interpreted = call.float64 or call.hazards or call.branches or call.sought
        if self._settings.device == "gpu" and not interpreted:
            return self._on_gpu(call)
        outcome = self._attempt(call, self._session(call, pretend=True))
        if "unavailable" in (outcome.status, outcome.gradient_status):
            # What the release does on a GPU is out of reach; it may have a path for CPUs.
            honest = self._attempt(call, self._session(call))
            if honest.status == honest.gradient_status == "ok":
                return replace(honest, notes=(*honest.notes, "ran its path for CPUs"))
        return outcome

    def _on_gpu(self, call: Call) -> Outcome:
        if self._binaries:
            self._binaries.on_miss = functools.partial(self._send_scout, call)
        first = self._attempt(call, self._session(call, on_gpu=True))
        if first.status == "ok" and not self.spent:
            second = self._attempt(replace(call, trace=False), self._session(call, on_gpu=True))
            return with_noise(first, second)
        return first

    def _send_scout(self, call: Call) -> None:
        size = sum(one.data.size for one in call.arguments.values() if isinstance(one, Tensor))
        suits = call.target.probe is None and size <= _MOST_SCOUTED
        if self._scout and suits and (device := gpu.nvidia_properties()):
            self._scout.send(call, device)

    def _walk(self, call: Call, device: object) -> None:
        """In the scout's process."""
        assert self._kernels and self._binaries
        if self._settings.device == "gpu":
            self._settings = replace(self._settings, device="cpu")
            pretend_gpu(self._settings, device)
            self._kernels.stand_in_for(device)
        os.environ.update(call.environment)
        session = replace(self._session(call, pretend=True), scouts=True)
        with self._binaries.for_others():
            self._attempt(replace(call, trace=False), session)

    def _session(self, call: Call, pretend: bool = False, on_gpu: bool = False) -> Session:
        given = [v.dtype for v in call.arguments.values() if isinstance(v, Tensor)]
        dtype = next((name for name in given if "float" in name), call.dtype)
        compile = not (call.float64 or call.lines_only)
        modes = on_gpu, pretend, call.float64, call.hazards
        launches: list[Launch] | None = [] if call.launches else None
        return Session(self._settings, *modes, dtype, compile, call.sought, launches)

    def _attempt(self, call: Call, session: Session) -> Outcome:
        recorder = Recorder(self._settings)
        try:
            outcome = self._evaluate(call, session, recorder)
        except (Exception, SystemExit) as error:
            outcome = self._failure(error, session)
        if call.trace:
            ran = recorder.steps | session.steps
            outcome = with_lines(outcome, ran, session.guarded, self._settings)
        strays = sorted(session.out_of_bounds)
        interpreted = session.launched and not session.on_gpu
        execution = "emulation" if session.emulate else "interpreter"
        tf32 = session.used_tf32 or (session.on_gpu and torch.backends.cuda.matmul.allow_tf32)
        return replace(
            outcome,
            backend="triton" if session.launched else "torch",
            execution=execution if interpreted else "hardware",
            device=self._gpu_name if session.on_gpu else "cpu",
            matmul_bits=7 if call.autocast else 10 if tf32 else 23,
            launches=tuple(session.launches or ()),
            out_of_bounds="; ".join(stray for stray in strays if " reads " in stray),
            overflows=tuple(session.overflows),
            notes=(*outcome.notes, *strays),
        )

    @functools.cached_property
    def _gpu_name(self) -> str:
        return gpu.describe_gpu() if torch.cuda.is_available() else "gpu"

    def _evaluate(self, call: Call, session: Session, recorder: Recorder) -> Outcome:
        if session.on_gpu:
            gpu.require_gpu()
        target = call.target
        if target.probe is not None:
            with self._running(session), refusing_stand_ins(), recorder.recording(call.trace):
                return run_probe(call, from_torch)
        # What a module builds on import must not depend on which call came first.
        on_gpu = self._settings.device == "gpu"
        with self._set_up(Session(self._settings, on_gpu, pretend=not on_gpu)):
            function, notes = load(target.module, target.qualname, self._settings, target.path)
            undoing = Patches(target.patches) if target.patches else nullcontext()
        evaluation = Evaluation(function, call, session)
        with undoing, self._running(session), recorder.recording(call.trace):
            with refusing_stand_ins():
                outcome = replace(evaluation.forward(), notes=notes)
            return (
                self._with_gradients(outcome, evaluation, session)
                if call.differentiate
                else outcome
            )

    def _with_gradients(
        self, outcome: Outcome, evaluation: Evaluation, session: Session
    ) -> Outcome:
        try:
            with refusing_stand_ins():
                return replace(outcome, gradients=evaluation.backward())
        except Exception as error:
            failed = self._failure(error, session)
        return replace(
            outcome,
            gradient_status=failed.status,
            gradient_message=failed.message,
            missing_module=failed.missing_module,
        )

    @contextmanager
    def _running(self, session: Session) -> Iterator[None]:
        style = (session.on_gpu, session.pretend, session.wide)
        if style != self._last_style:
            self._last_style = style
            forget_tensors(self._settings)
        with self._set_up(session), torch.enable_grad():
            yield
        if session.on_gpu and not self.spent:
            torch.cuda.synchronize()

    @contextmanager
    def _set_up(self, session: Session) -> Iterator[None]:
        with ExitStack() as stack:
            if self._kernels:
                stack.enter_context(self._kernels.running(session))
            stack.enter_context(intercepting(session))
            yield

    def _failure(self, error: BaseException, session: Session) -> Outcome:
        outcome = failure(error, self._settings)
        if session.on_gpu and torch.cuda.is_initialized() and not gpu.is_healthy():
            self.spent = True
            return replace(outcome, status="crashed")
        if session.wide and outcome.status != "unavailable":
            return Outcome("unavailable", f"does not run in float64 ({outcome.message})")
        if outcome.status == "crashed":
            if self._kernels and self._kernels.is_refusal(error):
                return replace(outcome, status="refused")
            needs_gpu = not session.on_gpu and _NEEDS_GPU.search(outcome.message)
            if needs_gpu or _MACHINES_FAULT.search(outcome.message):
                return replace(outcome, status="unavailable")
        return outcome
