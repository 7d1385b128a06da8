"""The releases that edits are planted in. Changing a row changes the draws: add rows instead."""

import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from accuracy.edits.sites import File
from accuracy.trial import Half


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    half: Half
    framework: str
    folder: str
    modules: str  # Below the folder, with spaces between them.
    batch: int = 1

    def read(self, wheels: Path) -> list[File]:
        kept = wheels / f"{self.name}-{self.version}.whl"
        if not kept.exists():
            self._download(kept)
        paths = [f"{self.folder}/{module}.py" for module in self.modules.split()]
        with zipfile.ZipFile(kept) as wheel:
            return [File(path, wheel.read(path).decode()) for path in paths]

    def _download(self, kept: Path) -> None:
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
            pip = [sys.executable, "-m", "pip", "download", "-qq", "--disable-pip-version-check"]
            flags = ["--no-deps", "--only-binary", ":all:", "--dest", folder]
            subprocess.run([*pip, *flags, f"{self.name}=={self.version}"], check=True)
            next(Path(folder).iterdir()).rename(kept)


# The halves alternate, so that any prefix of the trials has both.
PACKAGES = (
    Package(
        "optax", "0.2.6", Half.TUNING, "JAX", "optax",
        "losses/_classification losses/_regression losses/_self_supervised losses/_segmentation"
        " losses/_smoothing",
    ),
    Package(
        "fla-core", "0.6.2", Half.MEASURED, "Triton", "fla",
        "modules/fused_kl_div/ops modules/fused_cross_entropy/ops modules/grpo/ops"
        " ops/hgrn/fused_recurrent",
    ),
    Package(
        "liger-kernel", "0.8.4", Half.TUNING, "Triton", "liger_kernel/ops",
        "layer_norm group_norm geglu softmax kl_div jsd tvd dyt sparsemax poly_norm rope",
    ),
    Package(
        "flax", "0.12.0", Half.MEASURED, "JAX", "flax/linen",
        "normalization attention pooling",
    ),
    Package(
        "kornia", "0.8.1", Half.TUNING, "PyTorch", "kornia/losses",
        "cauchy charbonnier depth_smooth dice divergence focal geman_mcclure total_variation"
        " tversky welsch",
    ),
    Package(
        "jax", "0.8.2", Half.MEASURED, "Pallas", "jax/experimental/pallas/ops/gpu",
        "layer_norm rms_norm softmax attention",
    ),
    Package(
        "ejkernel", "0.0.78", Half.TUNING, "Pallas", "ejkernel/kernels/_pallas/tpu",
        "ragged_decode_attention/_pallas_impl_fwd ragged_gated_delta_rule/_pallas_impl_fwd"
        " prefill_page_attention/_pallas_impl_fwd",
    ),
    Package(
        "timm", "1.0.20", Half.MEASURED, "PyTorch", "timm",
        "layers/activations_me layers/grn layers/filter_response_norm layers/evo_norm"
        " loss/asymmetric_loss loss/binary_cross_entropy loss/cross_entropy loss/jsd",
    ),
)  # fmt: skip
