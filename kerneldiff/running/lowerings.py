"""Which program a JAX call lowers to. That depends on its tensors' shapes, not their values."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from kerneldiff.environments import Site, fingerprint
from kerneldiff.running.results import Key
from kerneldiff.worker.protocol import Call, Outcome
from kerneldiff.worker.values import take_apart

Execute = Callable[[Site, dict[Key, Call]], Iterator[tuple[Key, Outcome]]]


class Lowerings:
    """A worker keeps what it has lowered, so asking first costs a run almost nothing."""

    def __init__(self, execute: Execute) -> None:
        self._execute = execute
        self._known: dict[object, Outcome] = {}
        self._homes: dict[tuple[str, str], Site] = {}

    def home(self, site: Site, call: Call, lowered: Outcome) -> Site:
        """Where this program first ran for such a call. Elsewhere it would be compiled again."""
        form = _form(site, replace(call, trace=False))
        return self._homes.setdefault((form, lowered.program), site)

    def of(self, site: Site, calls: dict[Key, Call]) -> dict[Key, Outcome]:
        """For those of the calls whose whole outcome a program decides."""
        forms = {
            # The digest of code is blind to line numbers, so traced lines are one release's.
            key: (key.code, _form(site, call), call.trace and site.release)
            for key, call in calls.items()
            if _is_one_program(call)
        }
        examples = {form: key for key, form in forms.items() if form not in self._known}
        asked = {key: replace(calls[key], lower_only=True) for key in examples.values()}
        failed: dict[object, Outcome] = {}
        for key, outcome in self._execute(site, asked):
            (self._known if outcome.status == "ok" else failed)[forms[key]] = outcome
        return {key: failed.get(form) or self._known[form] for key, form in forms.items()}


def _is_one_program(call: Call) -> bool:
    """Which lines overflow, and which branches are taken, depends on the values."""
    traced = call.target.framework == "jax" and call.target.probe is None
    return traced and not (call.lines_only or call.hazards or call.branches)


def _form(site: Site, call: Call) -> str:
    return fingerprint(site.environment.key, take_apart(call, []))
