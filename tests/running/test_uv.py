import os
import sys
from pathlib import Path

import pytest

from kerneldiff.environments import installed_pythons
from kerneldiff.environments.uv import UvFailed, uv_pip
from kerneldiff.options import Options
from tests.support.fixtures import write_files
from tests.support.index import build


def test_uvs_torch_backend_reroutes_torch_alone(tmp_path, monkeypatch):
    """Offline, so that a package which uv seeks on PyTorch's index is not found."""
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    for name in ("torch", "triton"):
        file, data = build(name, "3.0", {}, kind="wheel")
        write_files(tmp_path / name, {file: data, "index.html": f'<a href="{file}">{file}</a>'})
    options = Options(index_url=tmp_path.as_uri(), offline=True)

    def resolved(name):
        return uv_pip(["compile", "-"], [name], Path(sys.executable), options)

    assert "torch==3.0" in resolved("torch")
    monkeypatch.setenv("UV_TORCH_BACKEND", "cpu")
    assert "triton==3.0" in resolved("triton")
    with pytest.raises(UvFailed, match="torch"):
        resolved("torch")


def test_only_pythons_that_work_are_offered(tmp_path, monkeypatch):
    broken = tmp_path / "versions/3.99.0/bin/python3.99"
    write_files(broken.parent, {broken.name: "#!/bin/sh\nexit 1"})
    broken.chmod(0o755)
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))
    found = installed_pythons(Options())
    assert "3.99" not in found
    assert found[f"3.{sys.version_info.minor}"] == Path(sys.executable).resolve()
