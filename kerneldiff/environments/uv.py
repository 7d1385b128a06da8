"""Runs uv, with pip's configuration. Logins reach it through its environment alone."""

import json
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from kerneldiff.errors import CouldNotCheck
from kerneldiff.options import Options
from kerneldiff.sources import IndexSettings, index_settings, local_path
from kerneldiff.support import redact

_LONGEST_MESSAGE = 500
_CPU_TORCH = re.compile(r"torch(==\S+\+cpu)?")


class UvFailed(CouldNotCheck):
    """`output` is all that uv said, on one line."""

    def __init__(self, output: str) -> None:
        self.output = " ".join(redact(output).split())
        error = self.output.partition("error: ")[2] or self.output
        cause = error.partition(" hint: ")[0].replace(" cause: ", ": ")
        super().__init__(cause[:_LONGEST_MESSAGE])


def uv_pip(
    arguments: list[str], requirements: Iterable[str], python: Path, options: Options
) -> str:
    """The output of `uv pip ...`, which reads the requirements from standard input."""
    settings = index_settings(options)
    command = ["pip", *arguments, "--python", str(python), "--only-binary", ":all:"]
    command += ["--link-mode", "hardlink"]
    command += ["--index-strategy", "unsafe-best-match"]  # As pip does: the best of all indexes.
    command += ["--offline"] * options.offline + ["--no-index"] * settings.no_index
    for path in map(local_path, settings.find_links):
        if path and path.exists():  # pip passes over a missing one, where uv would stop.
            command += ["--find-links", str(path.absolute())]
    lines = sorted(requirements)
    torch = [line for line in lines if _CPU_TORCH.fullmatch(line)]
    from_pytorch = os.environ.get("UV_TORCH_BACKEND") == options.device == "cpu"
    # Alone, or uv would take Triton and others from PyTorch's index too, where files have no dates.
    if from_pytorch and torch and (torch == lines or arguments[0] == "install"):
        output = _uv([*command, "--torch-backend", "cpu"], torch[0], options)
        lines.remove(torch[0])
        if not lines:
            return output
    return _uv(command, "".join(f"{line}\n" for line in lines), options)


def forget_wheels(names: Iterable[str], options: Options) -> None:
    _uv(["cache", "clean", *names], "", options)


def list_pythons(request: str, search_path: str, options: Options) -> dict[str, Path]:
    """The newest working interpreter of each minor version."""
    command = ["python", "list", request, "--only-installed", "--output-format", "json"]
    store = {name: value for name, value in os.environ.items() if name == "UV_PYTHON_INSTALL_DIR"}
    try:
        listed = json.loads(_uv(command, "", options, PATH=search_path, **store))
    except CouldNotCheck:  # The Python that runs kerneldiff is still there.
        return {}
    return {
        f"3.{python['version_parts']['minor']}": Path(python["path"]).resolve()
        for python in reversed(listed)
        if python["variant"] == "default"
    }


def _uv(arguments: list[str], text: str, options: Options, **variables: str) -> str:
    from uv import find_uv_bin

    cache = options.cache.absolute() / "uv-v1"
    command = ["--no-config", "--no-python-downloads", "--no-progress", "--color", "never"]
    command += ["--cache-dir", str(cache), *arguments]
    try:
        done = subprocess.run(
            [find_uv_bin(), *command],
            input=text,
            env=_variables(index_settings(options)) | variables,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise CouldNotCheck(f"cannot run uv ({error}); --python does without it") from error
    if done.returncode:
        raise UvFailed(done.stderr)
    return done.stdout


def _variables(settings: IndexSettings) -> dict[str, str]:
    def url(place: str) -> str:
        path = local_path(place)
        return path.absolute().as_uri() if path else place

    inherited = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    ours = {
        "UV_INDEX_URL": url(settings.index_url),
        "UV_EXTRA_INDEX_URL": " ".join(map(url, settings.extra_index_urls)),
        "UV_FIND_LINKS": ",".join(link for link in settings.find_links if not local_path(link)),
        "UV_INSECURE_HOST": " ".join(settings.trusted_hosts),
        "UV_HTTP_TIMEOUT": str(max(round(settings.timeout), 30)),
        "UV_NO_WRAP": "1",
        "SSL_CERT_FILE": settings.cert or os.environ.get("REQUESTS_CA_BUNDLE"),
        "SSL_CLIENT_CERT": settings.client_cert,
        "HTTP_PROXY": settings.proxy,
        "HTTPS_PROXY": settings.proxy,
    }
    return inherited | {name: value for name, value in ours.items() if value}
