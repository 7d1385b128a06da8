"""Has a worker record a job's calls."""

import hashlib
import json
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from pydantic import ValidationError

import kerneldiff.worker
from kerneldiff.engine.samples.recordings import RecordedCall, fault_in, recording_of
from kerneldiff.environments import Site
from kerneldiff.model import Skipped
from kerneldiff.running import Runner
from kerneldiff.sources import Release
from kerneldiff.static import is_test_path
from kerneldiff.support import cache_key
from kerneldiff.worker.protocol import Call, Target, Tensor, Value

WORKLOAD = "_workload"  # A script's folder is laid into a copy of the release, under this name.


@dataclass(frozen=True)
class JobResult:
    calls: list[RecordedCall] = field(default_factory=list)  # Also those made before a failure.
    notes: tuple[str, ...] = ()
    failure: str = ""


def own_modules(release: Release) -> list[str]:
    paths = (path for path in release.files if path.endswith(".py") and not is_test_path(path))
    return sorted(map(release.module_name, paths))


def job_site(
    runner: Runner, release: Release, framework: str, imports: Set[str], needed: Set[str]
) -> Site | Skipped:
    """A package that serves both frameworks gets the other one only if the job needs it."""
    other = {"torch"} if framework == "jax" else {"jax", "jax_triton", "flax"}
    return runner.prepare([release], frozenset({framework, *needed, *(imports - other)}))[0]


def run_job(
    runner: Runner, site: Site, digest: str, job: str, given: Mapping[str, Value]
) -> JobResult:
    """`digest` is that of all the code that the job runs."""
    call = Call(Target("", job, "recording"), dict(given))
    (outcome,) = runner.run(site, cache_key(digest, _source(given["framework"])), [call])
    failure = "" if outcome.status == "ok" else outcome.message or outcome.status
    result = JobResult(notes=outcome.notes, failure=failure)
    if not isinstance(outcome.value, Tensor):
        return result
    try:
        heard = list(json.loads(outcome.value.data.tobytes()))
    except (TypeError, ValueError, RecursionError):
        return replace(result, failure="what it recorded is malformed")
    calls: list[RecordedCall] = []
    for one in heard:  # One odd call must not cost all the others.
        try:
            calls += recording_of([one]).calls
        except ValidationError as error:
            result = replace(result, failure=f"a recorded call is malformed at {fault_in(error)}")
    return replace(result, calls=calls)


def run_script(
    runner: Runner,
    site: Site,
    digest: str,
    script: str,
    framework: str,
    most_values: int,
    seconds: float,
    imports: Set[str] = frozenset(),
) -> JobResult:
    """`script` is a path in the site's release. `most_values` are kept of one array."""
    given = {
        "framework": framework,
        "modules": [name for name in own_modules(site.release) if name.split(".")[0] != WORKLOAD],
        "script": script,
        "imports": sorted(imports),
        "most_values": most_values,
        "seconds": seconds,
    }
    return run_job(runner, site, digest, "workload", given)


@cache
def _source(framework: str) -> str:
    """The cache's own key does not cover the recorder, nor the back end that a job runs on."""
    folder = Path(kerneldiff.worker.__file__).parent
    files = [*folder.glob("recording/*.py"), *folder.glob(f"{framework}_backend/**/*.py")]
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in sorted(files))).hexdigest()
