"""Runs a release's build in a copy of its files. The outputs are its binaries' bytes, by path."""

from __future__ import annotations

import importlib
import os
import re
import runpy
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np

from ..failures import describe
from ..protocol import BINARY, Call, Outcome, Tensor
from ..settings import WorkerSettings
from .nvcc import target_this_device

_COMPLAINT = re.compile(r"^.*(?:\berror\b ?:|\bfatal\b|Killed).*", re.MULTILINE)
_LONGEST_COMPLAINT = 300


class Backend:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._tree = Path(settings.scratch, "tree")

    def execute(self, call: Call) -> Outcome:
        """The arguments are `jobs`, and the PEP 517 `backend`, which is empty for `setup.py`."""
        log = Path(self._settings.scratch, "build.log")
        self._set_up(call.arguments["jobs"], log)
        try:
            backend = call.arguments["backend"]
            built = self._from_wheel(backend) if backend else self._in_place()
        except (Exception, SystemExit) as error:
            complaint = _COMPLAINT.search(log.read_text(errors="replace"))
            why = complaint[0] if complaint else describe(error, self._settings)
            why = why.replace(f"{self._tree}/", "").replace(self._settings.scratch, "")
            return Outcome("crashed", why.strip()[:_LONGEST_COMPLAINT])
        outputs = {p: Tensor(np.frombuffer(data, np.uint8), "uint8") for p, data in built.items()}
        return Outcome("ok", outputs=outputs)

    def _set_up(self, jobs: int, log: Path) -> None:
        def copy(source: str, target: str) -> None:
            if not BINARY.search(source):  # One that is there would pass for up to date.
                shutil.copyfile(source, target)

        shutil.copytree(self._settings.root, self._tree, copy_function=copy)
        os.chdir(self._tree)
        packages = [entry for entry in sys.path if entry not in self._settings.import_roots]
        sys.path[:] = [str(self._tree), *packages]
        programs = [f"{entry}/bin" for entry in packages] + [str(Path(sys.executable).parent)]
        os.environ.update(
            PATH=os.pathsep.join([os.environ["PATH"], *programs]),
            PYTHONPATH=os.pathsep.join(packages),
            MAX_JOBS=str(jobs),
            CMAKE_BUILD_PARALLEL_LEVEL=str(jobs),
        )
        if self._settings.device == "gpu":
            target_this_device()
        with log.open("wb") as file:
            for descriptor in (1, 2):
                os.dup2(file.fileno(), descriptor)

    def _in_place(self) -> dict[str, bytes]:
        """Not `bdist_wheel`, which many CUDA packages turn into a download."""
        before = set(self._tree.rglob("*"))
        temporary = Path(self._settings.scratch, "objects")
        sys.argv[:] = ["setup.py", "build", f"--build-base={temporary}", "build_ext", "--inplace"]
        runpy.run_path(str(self._tree / "setup.py"), run_name="__main__")
        made = (path for path in self._tree.rglob("*") if path not in before and path.is_file())
        return {
            path.relative_to(self._tree).as_posix(): path.read_bytes()
            for path in made
            if BINARY.search(path.name)
        }

    def _from_wheel(self, backend: str) -> dict[str, bytes]:
        module, _, attribute = backend.partition(":")
        hooks = importlib.import_module(module)
        hooks = getattr(hooks, attribute) if attribute else hooks
        folder = self._settings.scratch
        with zipfile.ZipFile(Path(folder, hooks.build_wheel(folder))) as wheel:
            return {name: wheel.read(name) for name in wheel.namelist() if BINARY.search(name)}
