"""What the benchmarks need from an index. It is fetched once, before any clock starts."""

import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

from benchmarks.measuring import Bench, Failed
from kerneldiff.options import Options
from kerneldiff.sources.index.listing import Index
from kerneldiff.sources.index.published import find_version
from kerneldiff.sources.series import list_versions

HOME = Path(__file__).resolve().parents[1] / ".test-cache" / "benchmarks"
NEWEST_EJKERNEL = "0.0.80.3"  # Fixed, so that a new release does not change the work.


def ejkernel_versions(start: str | None = None) -> list[str]:
    return [item.version for item in list_versions("ejkernel", Options(), start, NEWEST_EJKERNEL)]


def sdists(name: str, *versions: str) -> list[Path]:
    """They all lie in one folder."""
    index, folder, paths = Index(Options()), HOME / name, []
    folder.mkdir(parents=True, exist_ok=True)
    for version in versions:
        file = next((f for f in find_version(index, name, version) if not f.is_wheel), None)
        if file is None:
            raise Failed(f"{name} {version} has no sdist")
        paths.append(folder / file.filename)
        if not paths[-1].exists():
            local = nullcontext(file.path) if file.path else None
            with local or index.client.download(file.url, file.hashes) as source:
                shutil.copyfile(source, folder / "partial").rename(paths[-1])
    return paths


def diffoscope(bench: Bench) -> Path:
    """In an environment of its own. It needs the system's libarchive and libmagic."""
    folder = HOME / "diffoscope"
    program = folder / "bin" / "diffoscope"
    if not program.exists():
        bench.command(sys.executable, "-m", "venv", folder)
        bench.command(folder / "bin" / "pip", "install", "diffoscope")
    return program
