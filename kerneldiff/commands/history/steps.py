"""Reads the step from each release to the next, once, and with several processes where it pays.

Assistants only fill the cache, working backwards while this process works forwards. So nothing
depends on them, and an interrupted reading resumes.
"""

import contextlib
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from kerneldiff.commands.history.storing import StoredResult, digest_of_code
from kerneldiff.options import Options, silent
from kerneldiff.sources import Release, list_releases
from kerneldiff.static import CodeIndex, StaticResult, diff_code

_SECONDS_ALONE = 1.0  # Of processor time. An assistant takes about as long to start.
_LEAST_STEPS = 6  # For each process.
_ASSIST = f"import {__name__} as steps; steps.assist()"


@dataclass(frozen=True)
class Span:
    """The releases that the user asked for."""

    package: str
    start: str | None
    end: str | None
    tags: bool


class StepReader:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._code = digest_of_code(options, ("static", "sources"))
        self._latest: dict[Release, CodeIndex] = {}  # Two at a time: a history can be long.

    def slot(self, old: Release, new: Release) -> StoredResult[StaticResult]:
        options = self._options
        releases = [
            (one.name, one.version, one.requires, one.requires_python, sorted(one.files.items()))
            for one in (old, new)
        ]
        scope = options.path, options.static and options.only
        return StoredResult(StaticResult, options, (self._code, scope, releases))

    def read(self, old: Release, new: Release) -> StaticResult:
        slot = self.slot(old, new)
        if (result := slot.read()) is None:
            self._options.progress(f"Reading {new.name} {new.version}")
            known = self._latest
            self._latest = {r: known.get(r) or CodeIndex(r, self._options) for r in (old, new)}
            codes, deadline = (self._latest[old], self._latest[new]), self._options.deadline
            result = diff_code(*codes, self._options, deadline=deadline)
            if not result.is_cut_short:
                slot.write(result)
        return result


def read_steps(span: Span, releases: Sequence[Release], options: Options) -> list[StaticResult]:
    """The first so many, if the budget ends."""
    steps, results, alone = StepReader(options), [], True
    patience = time.process_time() + _SECONDS_ALONE
    with contextlib.ExitStack() as stack:
        for index, (old, new) in enumerate(pairwise(releases)):
            if alone and time.process_time() > patience and not steps.slot(old, new).is_filled:
                alone, rest = False, [release.version for release in releases[index:]]
                count = min(options.jobs, len(rest) // _LEAST_STEPS) - 1
                for share in range(count, 0, -1):
                    stack.enter_context(
                        _assistant(span, rest[: len(rest) * share // count], options)
                    )
            if options.is_over_budget or (result := steps.read(old, new)).is_cut_short:
                break
            results.append(result)
    return results


@contextlib.contextmanager
def _assistant(span: Span, versions: list[str], options: Options) -> Iterator[None]:
    """Not by `multiprocessing`, which would import the main module of whoever calls us."""
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _ASSIST],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdin
        try:
            with contextlib.suppress(BrokenPipeError), process.stdin:
                offline = replace(options, progress=silent, offline=True)
                process.stdin.write(pickle.dumps((span, versions, offline)))
            yield
        finally:
            process.kill()


def assist() -> None:
    """From the last of these versions back, until it meets another's work."""
    span, versions, options = pickle.load(sys.stdin.buffer)
    listed = list_releases(span.package, options, span.start, span.end, span.tags)
    fetchers = {item.version: item.fetch for item in listed}
    steps, started = StepReader(options), False
    for new, old in pairwise(fetchers[version]() for version in reversed(versions)):
        if not steps.slot(old, new).is_filled:
            steps.read(old, new)
            started = True
        elif started:
            return
