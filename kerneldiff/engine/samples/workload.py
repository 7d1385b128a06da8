"""Records the calls of a user's script."""

import ast
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from kerneldiff.discovery import framework_among
from kerneldiff.engine.digests import whole_digest
from kerneldiff.engine.samples.sandboxed import (
    WORKLOAD,
    JobResult,
    job_site,
    own_modules,
    run_script,
)
from kerneldiff.environments import Site, tree_key
from kerneldiff.errors import InputError
from kerneldiff.model import Skipped
from kerneldiff.options import Options
from kerneldiff.running import Runner
from kerneldiff.static import CodeIndex
from kerneldiff.support import MIB, cache_key, read_text

_MOST_FILES, _MOST_BYTES, _LARGEST_FILE = 2000, 64 * MIB, 16 * MIB
_MOST_VALUES = 1 << 18  # Of one array.
_SHARE_OF_TIMEOUT = 0.8


def record_workload(script: Path, code: CodeIndex, options: Options, runner: Runner) -> JobResult:
    try:
        tree = ast.parse(read_text(script))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"--workload: {script} is not Python: {error}") from None
    options.progress(f"Recording the calls of {script.name}")
    files = dict(_folder(script.parent.resolve(), options))
    files[script.name] = ast.unparse(tree).encode() if _is_wide(script) else script.read_bytes()
    local = {name.partition(".")[0] for name in own_modules(code.release)}
    local |= {path.partition("/")[0].removesuffix(".py") for path in files}
    stated = set(_imports(tree.body)) - local - sys.stdlib_module_names
    imported = stated | code.imported_packages(code.names.paths)
    framework = (framework_among(stated) or framework_among(imported) or ["numpy"])[0]
    site = job_site(runner, code.release, framework, imported, stated)
    if isinstance(site, Skipped):
        return JobResult(failure=site.why)
    laid = {f"{WORKLOAD}/{path}": data for path, data in files.items()}
    release = code.release.with_files(laid, code.release.version)
    site, digest = Site(release, site.environment), cache_key(whole_digest(code), tree_key(release))
    path, seconds = f"{WORKLOAD}/{script.name}", options.timeout * _SHARE_OF_TIMEOUT
    return run_script(runner, site, digest, path, framework, _MOST_VALUES, seconds, stated)


def _is_wide(script: Path) -> bool:
    """UTF-16, which Python does not read."""
    return b"\0" in script.read_bytes()


def _imports(body: list[ast.stmt]) -> Iterator[str]:
    """Those that it cannot do without."""
    for node in body:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _folder(root: Path, options: Options) -> Iterator[tuple[str, bytes]]:
    """The nearest files first. Hidden ones, links, environments and large files stay outside."""
    pending, count, room = [root], 0, _MOST_BYTES
    for folder in pending:
        if (folder / "pyvenv.cfg").exists() or folder == options.cache:
            continue
        for path in sorted(folder.iterdir()):
            if path.name.startswith((".", "__pycache__")) or path.is_symlink():
                continue
            if (count := count + 1) > _MOST_FILES:
                return
            if not os.access(path, os.R_OK):
                continue
            if path.is_dir():
                pending.append(path)
            elif path.is_file() and (size := path.stat().st_size) <= min(room, _LARGEST_FILE):
                room -= size
                yield path.relative_to(root).as_posix(), path.read_bytes()
