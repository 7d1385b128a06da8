"""Records the calls of the example scripts that a release ships."""

import re
from collections.abc import Sequence

from kerneldiff.discovery import framework_among
from kerneldiff.engine.digests import whole_digest
from kerneldiff.engine.samples.observed import Observed
from kerneldiff.engine.samples.sandboxed import job_site, run_script
from kerneldiff.model import Origin, Skipped
from kerneldiff.running import Runner
from kerneldiff.static import CodeIndex, Definition

_EXAMPLE = re.compile(r"(^|/)(examples?|tutorials?)/.*\.py$")
_MOST_SCRIPTS, _SECONDS = 2, 20
_MOST_VALUES = 1 << 14  # Of one array.


def hear_examples(observed: Observed, runner: Runner, wanted: Sequence[Definition]) -> None:
    code = observed.codes[-1]
    imported = code.imported_packages({d.path for one in wanted for d in code.reach(one)})
    framework = (framework_among(imported) or ["numpy"])[0]
    for script in _scripts(code, wanted, imported | {"numpy"})[:_MOST_SCRIPTS]:
        site = job_site(runner, code.release, framework, imported, {"numpy"})
        if isinstance(site, Skipped):
            return
        job = run_script(
            runner, site, whole_digest(code), script, framework, _MOST_VALUES, _SECONDS
        )
        for call in (call for call in job.calls if code.lookup(call.dotted) in wanted):
            observed.hear(call, code, Origin.TESTS)


def _scripts(code: CodeIndex, wanted: Sequence[Definition], at_hand: frozenset[str]) -> list[str]:
    """Those that name one of them and need no further package, the shortest first."""
    names = {one.qualname.partition(".")[0] for one in wanted}
    texts = {path: code.release.text(path) for path in code.release.files if _EXAMPLE.search(path)}
    naming = (path for path, text in texts.items() if names & set(re.findall(r"\w+", text)))
    found = (path for path in naming if code.imported_packages([path]) <= at_hand)
    return sorted(found, key=lambda path: (len(texts[path]), path))
