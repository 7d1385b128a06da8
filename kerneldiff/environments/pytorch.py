"""The PyTorch that all releases share on a CPU, whatever their dates, and a Triton for each."""

import contextlib
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.tags import platform_tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from kerneldiff.environments.needs import is_listed, known
from kerneldiff.environments.resolver import Request, Resolution, Resolver, Unsatisfiable
from kerneldiff.options import Options
from kerneldiff.sources import Index
from kerneldiff.support import read_record, write_record


def cpu_builds(resolver: Resolver, options: Options) -> dict[str, str]:
    """The newest `+cpu` version that this machine can install, by version of Python."""
    entry = resolver.entry("CPU builds of torch")
    builds: dict[str, str] | None = read_record(entry)
    if builds is None:
        builds, platforms = {}, {*platform_tags(), "any"}
        for file in Index(options).files("torch"):
            if file.yanked or file.version.is_prerelease or "cpu" not in (file.version.local or ""):
                continue
            with contextlib.suppress(InvalidWheelFilename):
                for tag in parse_wheel_filename(file.filename)[3]:
                    if tag.platform in platforms and tag.abi in (tag.interpreter, "none"):
                        builds[f"3.{tag.interpreter[3:]}"] = str(file.version)
        write_record(entry, builds)
    return builds


def shared_torch(
    resolver: Resolver, python: str, options: Options, forced: str | None
) -> Resolution:
    build = None if forced else cpu_builds(resolver, options).get(python)
    wanted = frozenset({f"torch=={build}" if build else forced or "torch"})
    found = resolver.resolve(Request(wanted, python, None, frozenset({"triton", "numpy"})))
    if any(is_listed(name, "accelerator") for name in found.versions):
        note = "no CPU build of PyTorch is on offer, so a CUDA build runs on the CPU"
        return Resolution(found.request, found.versions, found.sizes, (note,))
    return found


def forced_triton(requirement: str, resolver: Resolver, python: str) -> Resolution:
    found = resolver.resolve(Request(frozenset({requirement}), python, None))
    note = "on a CPU Triton is interpreted, so only --device gpu shows what its compiler changes"
    return Resolution(found.request, found.versions, found.sizes, (note,))


def triton_for(requirements: Iterable[str], resolver: Resolver, python: str) -> Resolution:
    """The oldest that both they and the interpreter's layer admit; upper bounds do not count."""
    floors = [
        Version(bound.version.removesuffix(".*"))
        for requirement in map(Requirement, requirements)
        for bound in requirement.specifier
        if requirement.name == "triton" and bound.operator in (">=", ">", "==", "~=")
    ]
    floor = max([Version(known()["oldest_triton"]), *floors])
    request = Request(frozenset({f"triton>={floor}"}), python, None, lowest=True)
    try:
        return resolver.resolve(request)
    except Unsatisfiable:
        return Resolution(request, {}, {}, ("triton is left out: there is no wheel of it here",))
