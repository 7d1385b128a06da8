"""Which functions a call ran, although JAX reused an earlier trace of some and skipped them."""

from __future__ import annotations

from collections import defaultdict
from types import CodeType, FrameType

from ..settings import WorkerSettings
from ..tracing import Recorder


class NestingRecorder(Recorder):
    """Also notes which of the release's functions started within which."""

    def __init__(self, settings: WorkerSettings) -> None:
        super().__init__(settings)
        self._prefixes = settings.prefixes
        self._within: dict[int, set[int]] = defaultdict(set)

    def within(self, code: CodeType) -> frozenset[CodeType]:
        return frozenset(self._seen[inner] for inner in self._within[id(code)])

    def _on_call(self, frame: FrameType, event: str, argument: object) -> None:
        if frame.f_code.co_filename.startswith(self._prefixes):
            super()._on_call(frame, event, argument)
            outer = frame.f_back
            while outer is not None:
                if id(outer.f_code) in self._seen:
                    self._within[id(outer.f_code)].add(id(frame.f_code))
                outer = outer.f_back


class EarlierTraces:
    """What ran within each function, in all the recordings so far."""

    def __init__(self) -> None:
        self._always: dict[CodeType, frozenset[CodeType]] = {}
        self._ever: dict[CodeType, frozenset[CodeType]] = {}

    def complete(self, recorder: NestingRecorder, named: set[CodeType]) -> bool:
        """Adds what was skipped. False if that is in doubt, and the call must be traced afresh.

        The jaxpr has `named` the functions that made an equation, but not those that only chose
        a block size, say.
        """
        started = recorder.started()
        skipped = named - started
        sure = named.union(started, *(self._always.get(code, ()) for code in skipped))
        if not all(code in self._ever and self._ever[code] <= sure for code in skipped):
            return False
        for code in started:
            within = recorder.within(code)
            self._always[code] = self._always.get(code, within) & within
            self._ever[code] = self._ever.get(code, within) | within
        recorder.add(sure)
        return True
