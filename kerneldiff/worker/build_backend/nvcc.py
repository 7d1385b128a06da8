"""nvcc for one GPU. Builds name up to a dozen architectures, and each costs a compilation.

PyTorch runs this file in nvcc's place: `nvcc.py ARCHITECTURE NVCC ARGUMENT...`.
"""

from __future__ import annotations

import ctypes
import os
import re
import shlex
import shutil
import sys

_USUAL_HOME = "/usr/local/cuda"
_COMPUTE_CAPABILITY = (75, 76)  # The driver's numbers for its major and minor parts.


def target_this_device() -> None:
    driver, parts = ctypes.CDLL("libcuda.so.1"), []
    driver.cuInit(0)
    for attribute in _COMPUTE_CAPABILITY:
        value = ctypes.c_int()
        if driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, 0):
            return
        parts.append(str(value.value))
    os.environ.update(TORCH_CUDA_ARCH_LIST=".".join(parts), CUDAARCHS="".join(parts))
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    if not home and shutil.which(f"{_USUAL_HOME}/bin/nvcc"):
        # PyTorch would go by the nvcc on the path, which is often a link from elsewhere.
        home = os.environ["CUDA_HOME"] = _USUAL_HOME
    if nvcc := f"{home}/bin/nvcc" if home else shutil.which("nvcc"):
        command = [sys.executable, "-I", "-S", __file__, "".join(parts), nvcc]
        os.environ["PYTORCH_NVCC"] = shlex.join(command)


def narrowed(arguments: list[str], architecture: str) -> list[str]:
    """Of the targets, those for this architecture are kept, such as `sm_90a` for 90."""
    others, targets = [], []
    words = iter(arguments)
    for word in words:
        flag, _, value = word.partition("=")
        if flag in ("-gencode", "--generate-code"):
            targets.append(value or next(words, ""))
        else:
            others.append(word)
    own = [target for target in targets if re.search(rf"code=\W*sm_{architecture}(?!\d)", target)]
    if targets and not own:
        own = [f"arch=compute_{architecture},code=sm_{architecture}"]
    return [*others, *(f"-gencode={target}" for target in own)]


if __name__ == "__main__":
    os.execv(sys.argv[2], [sys.argv[2], *narrowed(sys.argv[3:], sys.argv[1])])
