"""A script's first lines: what to install (PEP 723), what it shows, and how to run it."""

import json
import re
import shlex

from kerneldiff.engine import Run
from kerneldiff.environments import package_of
from kerneldiff.judging import figures, quantity
from kerneldiff.model import Divergence, Oracle
from kerneldiff.scripts.evidence import Demonstration
from kerneldiff.support import comment, short

_TOOLCHAINS = {"jax": ("jax", "jaxlib"), "torch": ("torch", "triton")}
_ORACLES = {
    Oracle.DEFINITION: "come from the operation's definition, in float64",
    Oracle.FLOAT64: "come from the package's own code, re-evaluated in float64",
    Oracle.REFERENCE: "come from the package's own reference implementation, in float64",
    Oracle.PROBE: "come from `expected` below",
    Oracle.NONE: "are those of the earlier release: nothing says which of the two is right",
}


def heading(found: Divergence, evidence: Demonstration, framework: str, file: str) -> list[str]:
    bad, good = evidence.bad.kernel, evidence.good and evidence.good.kernel
    release = bad.code.release
    requirements = [*filter(None, [_requirement(evidence.bad)]), *_pins(evidence.bad, framework)]
    lines = [
        "# /// script",
        f'# requires-python = "=={bad.site.environment.python_version}.*"',
        "# dependencies = [",
        *(f"#     {json.dumps(requirement)}," for requirement in requirements),
        "# ]",
        "# ///",
        "",
    ]
    where = f"{found.device}, {found.execution}" if found.execution != "hardware" else found.device
    when = " ".join(dict.fromkeys([release.name, short(found.release)]))
    text = (
        f"{found.entry}, {found.dtype}, {quantity(found)}: {found.verdict} in {when}. "
        f"Shrunk from the case {found.case!r} ({figures(found)}; {where})."
    )
    if any("wanted" in line for line in evidence.assertion):
        text += f" The wanted values {_ORACLES[found.oracle]}."
    lines += [*comment(text), "#"]
    lines += _command(f"Fails on {short(bad.version)}", evidence.bad, [], file)
    if good and evidence.good:
        others = [*filter(None, [_requirement(evidence.good)]), *_pins(evidence.good, framework)]
        extra = [one for one in others if one not in requirements]
        lines += _command(f"Passes on {short(good.version)}", evidence.good, extra, file)
    return lines


def _command(title: str, run: Run, extra: list[str], file: str) -> list[str]:
    release = run.kernel.code.release
    words = ["uv", "run", *(word for one in extra for word in ("--with", one)), file]
    command = shlex.join(words)
    if not release.installable:
        title += ", from the root of its source"
        roots = ":".join(root or "." for root in release.import_roots)
        command = f"PYTHONPATH={shlex.quote(roots)} {command}"
    return [*comment(f"{title}:"), "#     " + "".join(filter(str.isprintable, command))]


def _requirement(run: Run) -> str | None:
    """Without the login that a repository's address may hold."""
    installable = run.kernel.code.release.installable
    return installable and re.sub(r"(https?://)[^/@]*@", r"\1", installable)


def _pins(run: Run, framework: str) -> list[str]:
    """What the code imports, at the versions that it ran with."""
    kernel = run.kernel
    reach = kernel.code.reach(kernel.definition) if kernel.definition else ()
    paths = {one.path for one in reach} | {path for path, _ in run.outcome.executed}
    modules = set(kernel.code.imported_packages(paths & kernel.code.release.files.keys()))
    if run.call and run.call.target.probe:
        modules.update(re.findall(r"(?m)^\s*(?:from|import) (\w+)", run.call.target.probe))
    names = {*map(package_of, modules), *_TOOLCHAINS.get(framework, ()), "numpy"}
    versions = kernel.site.environment.versions
    names = (names & versions.keys()) - {package_of(kernel.code.release.name)}
    return [f"{name}=={versions[name].partition('+')[0]}" for name in sorted(names)]
