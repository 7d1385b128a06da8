"""What a worker may see and touch. `confine.py` enforces it, or on macOS `seatbelt.py`."""

import ctypes
import functools
import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from kerneldiff.errors import CouldNotCheck
from kerneldiff.running import seatbelt

MECHANISM = "seatbelt" if sys.platform == "darwin" else "landlock+seccomp"
_LARGEST_FILE = 4 << 30

# Not the whole of /usr, /etc or /proc: they hold projects, pip's passwords and command lines.
_SYSTEM = """
    /bin /sbin /lib /lib64 /usr/bin /usr/sbin /usr/include /usr/lib /usr/lib64
    /usr/libexec /usr/share
    /usr/local/bin /usr/local/include /usr/local/lib /usr/local/lib64 /nix/store /sys
    /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/localtime /etc/os-release
    /etc/python3* /etc/passwd /etc/group /etc/nsswitch.conf /etc/mime.types
    /proc/self /proc/cpuinfo /proc/meminfo /proc/stat /proc/version /proc/filesystems
    /proc/sys/vm /proc/sys/kernel /etc/ssl/openssl.cnf /dev/random /dev/urandom
"""
_DRIVERS = """
    /proc/driver /proc/devices /proc/modules /usr/local/nvidia /usr/local/cuda* /opt/cuda
    /opt/rocm* /run/nvidia/driver /run/opengl-driver /etc/nvidia
"""
# CUDA names its threads through /proc/self/task, and does not start if it cannot.
_DEVICES = "/dev/nvidia* /dev/dxg /dev/kfd /dev/dri /dev/accel* /dev/vfio /proc/self/task"
_TOOL_FOLDERS = ("LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "ROCM_PATH")
_ACCELERATOR_VARIABLES = (
    *_TOOL_FOLDERS,
    "CC",
    "CUDA_DEVICE_ORDER",
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "TPU_ACCELERATOR_TYPE",
    "TPU_CHIPS_PER_HOST_BOUNDS",
    "TPU_HOST_BOUNDS",
    "TPU_SKIP_MDS_QUERY",
    "TPU_VISIBLE_CHIPS",
    "TPU_WORKER_HOSTNAMES",
    "TPU_WORKER_ID",
    "TRITON_LIBCUDA_PATH",
    "TRITON_PTXAS_PATH",
)


@functools.cache
def require_sandbox() -> None:
    try:
        if MECHANISM == "seatbelt":
            seatbelt.try_out()
            return
        ctypes.set_errno(0)  # The binding takes any value that it finds there for its own failure.
        importlib.import_module("landlock").landlock_abi_version()
        importlib.import_module("pyseccomp")
    except (OSError, ImportError, RuntimeError, ValueError) as error:
        raise CouldNotCheck(
            f"there is no sandbox on this machine ({' '.join(str(error).split())}). It takes "
            "macOS, or Linux 5.13 or newer with Landlock on and libseccomp. --no-sandbox runs the "
            "releases' code with all your rights; --static runs none of it"
        ) from error


def confined(
    command: list[str], read: Iterable[Path], write: Iterable[Path], device: str
) -> list[str]:
    """The command, under the sandbox."""
    if MECHANISM == "seatbelt":
        return seatbelt.confined(command, read, write)
    accelerator = device != "cpu"
    readable = [*_matching(_SYSTEM), *map(str, read), *_folders_in(["LD_LIBRARY_PATH"])]
    if accelerator:
        readable += [*_matching(_DRIVERS), *_folders_in(_TOOL_FOLDERS)]
    policy = {
        "read": readable,
        "use": ["/dev/null", "/dev/zero", *(_matching(_DEVICES) if accelerator else [])],
        "write": [str(path) for path in write],
        "accelerator": accelerator,
        "largest_file": _LARGEST_FILE,
        "libraries": _libraries(),
    }
    script = Path(__file__).with_name("confine.py")
    return [sys.executable, "-I", "-S", "-B", str(script), json.dumps(policy), *command]


def clean_variables(scratch: Path, compile_cache: Path, device: str) -> dict[str, str]:
    """A worker's whole environment. It holds with or without the sandbox."""
    variables = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME"), str(scratch))
    variables |= {
        "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
        ":/usr/local/cuda/bin:/usr/local/nvidia/bin:/opt/rocm/bin",
        "LANG": "C.UTF-8",
        "USER": "kerneldiff",
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "HF_HUB_OFFLINE": "1",
        # Fixed, so that the order of a sum depends neither on the machine nor on --jobs.
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "NPROC": "4",  # XLA's thread pools.
    }
    inherited: Iterable[str] = ["LD_LIBRARY_PATH"]
    if device != "cpu":
        inherited = _ACCELERATOR_VARIABLES
        variables |= {
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Several workers share the device.
            "CUDA_CACHE_PATH": str(compile_cache / "cuda"),
            "JAX_COMPILATION_CACHE_DIR": str(compile_cache / "jax"),
            "TORCHINDUCTOR_CACHE_DIR": str(compile_cache / "inductor"),
            "TRITON_CACHE_DIR": str(compile_cache / "triton"),
        }
    return variables | {name: os.environ[name] for name in inherited if name in os.environ}


def _matching(patterns: str) -> list[str]:
    paths = []
    for pattern in map(Path, patterns.split()):
        paths += sorted(pattern.parent.glob(pattern.name)) if "*" in pattern.name else [pattern]
    return [str(path) for path in paths]


def _folders_in(variables: Iterable[str]) -> list[str]:
    """The folders that these variables list, but for any that would open up the user's files."""
    private = (Path.home(), Path.cwd())
    folders = [Path(part) for name in variables for part in os.environ.get(name, "").split(":")]
    return [
        str(folder)
        for folder in folders
        if folder.is_absolute()
        and not any(path.is_relative_to(folder.resolve()) for path in private)
    ]


@functools.cache
def _libraries() -> list[str]:
    """Where `confine.py`, which starts without `site`, finds the bindings."""
    folders = []
    for name in ("landlock", "pyseccomp"):
        spec = importlib.util.find_spec(name)
        if spec and spec.origin:
            folders.append(str(Path(spec.origin).parents[bool(spec.submodule_search_locations)]))
    return folders
