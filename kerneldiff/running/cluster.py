"""Runs calls on a Dask cluster. A task carries all that it needs, so no folder is shared."""

import io
import itertools
import threading
import time
import uuid
import zipfile
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

from kerneldiff.environments import Environment, Site, tree_key
from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.options import Options, default_cache
from kerneldiff.running.local import LocalExecutor
from kerneldiff.running.results import is_lasting, worker_digest
from kerneldiff.sources import Release, local_path
from kerneldiff.support import redact
from kerneldiff.worker import wire
from kerneldiff.worker.protocol import Call, Outcome

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1.0
_CALLS_IN_A_TASK = 32  # A lost machine, or Ctrl-C, costs no more than these.
_IDLE_SECONDS = 60.0


class ClusterExecutor:
    def __init__(self, options: Options) -> None:
        try:
            import distributed
        except ImportError as error:
            raise InputError("--scheduler needs Dask: install kerneldiff[cluster]") from error
        self.troubled = False
        self._options = options
        self._where = f"the Dask scheduler at {redact(str(options.scheduler))}"
        self._resources = {} if options.device == "cpu" else {options.device.upper(): 1}
        self._files: dict[str, Any] = {}
        self._last_machine: dict[object, list[str]] = {}
        self._lock = threading.Lock()
        self._closed = False
        try:
            self._client = distributed.Client(
                options.scheduler,
                timeout=min(_CONNECT_SECONDS, max(options.timeout, 1)),
                set_as_default=False,
            )
        except (ValueError, TypeError) as error:
            raise InputError(f"--scheduler: {redact(str(error))}") from error
        except OSError as error:
            raise CouldNotCheck(f"cannot reach {self._where}") from error

    def check(self) -> None:
        """Waits for a worker, as a batch queue may still be starting them."""
        deadline = time.monotonic() + self._options.timeout
        wanted = "".join(f' that declares --resources "{name}=1"' for name in self._resources)
        for attempt in itertools.count():
            if self._closed or self._client.status != "running":
                raise CouldNotCheck(f"the connection to {self._where} has closed")
            workers = self._client.scheduler_info(n_workers=-1).get("workers", {}).values()
            if any(self._resources.keys() <= worker["resources"].keys() for worker in workers):
                return
            if time.monotonic() > deadline:
                raise CouldNotCheck(f"{self._where} has no worker{wanted}")
            if not attempt:
                self._options.progress(f"Waiting for a Dask worker{wanted}")
            time.sleep(_POLL_SECONDS / 4)

    def execute(self, site: Site, calls: Sequence[Call]) -> Generator[Outcome, None, None]:
        for start in range(0, len(calls), _CALLS_IN_A_TASK):
            outcomes = self._task(site, list(calls[start : start + _CALLS_IN_A_TASK]))
            # From here, a release that does not import looks like a machine that failed.
            self.troubled |= not all(map(is_lasting, outcomes))
            yield from outcomes

    def close(self) -> None:
        self._closed = True
        self._client.close()

    def _task(self, site: Site, calls: list[Call]) -> list[Outcome]:
        from distributed import KilledWorker

        topic = (tree_key(site.release), site.environment.key, calls[0].target)
        digests = {call.target.framework: worker_digest(call.target.framework) for call in calls}
        try:
            future = self._client.submit(
                _run,
                self._sent(site.release),
                site.environment,
                _portable(self._options),
                digests,
                wire.encode(calls),
                key=f"kerneldiff-{uuid.uuid4().hex}",
                resources=self._resources,
                workers=self._last_machine.get(topic),  # It has compiled this target.
                allow_other_workers=topic in self._last_machine,
            )
            while True:
                try:
                    machine, replies = future.result(_POLL_SECONDS)
                    break
                except TimeoutError:
                    self.check()
        except KilledWorker:
            return [Outcome("unavailable", "every Dask worker that took it died")] * len(calls)
        except (CouldNotCheck, InputError):
            raise
        except Exception as error:
            raise CouldNotCheck(f"a task failed on {self._where}: {redact(repr(error))}") from error
        self._last_machine[topic] = [machine]
        return [wire.decode_reply(reply)[0] for reply in replies]

    def _sent(self, release: Release) -> Any:
        """A task and not scattered data, so that the scheduler can redo it when a worker dies."""
        with self._lock:
            if (key := tree_key(release)) not in self._files:
                archive = io.BytesIO()
                with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as blobs:
                    for digest in sorted(set(release.files.values())):
                        blobs.writestr(digest, release.load(digest))
                bare = replace(
                    release, files=dict(release.files), load=str.encode, installable=None
                )
                self._files[key] = self._client.submit(
                    _Parcel, bare, archive.getvalue(), key=f"kerneldiff-files-{uuid.uuid4().hex}"
                )
            return self._files[key]


class _Parcel:
    """A release, with its files' contents."""

    def __init__(self, release: Release, archive: bytes) -> None:
        self._release, self._archive = release, archive

    def open(self) -> Release:
        return replace(self._release, load=zipfile.ZipFile(io.BytesIO(self._archive)).read)


def _portable(options: Options) -> Options:
    """Without logins, and without what only means something on this machine."""
    places = (options.index_url or "", *options.find_links)
    public = {place for place in places if redact(place) == place}
    return Options(
        device=options.device,
        numerics=options.numerics,
        index_url=options.index_url if options.index_url in public else None,
        find_links=tuple(
            str(path.absolute()) if (path := local_path(link)) else link
            for link in options.find_links
            if link in public
        ),
        offline=options.offline,
        timeout=options.timeout,
        memory=options.memory,
        sandbox=options.sandbox,
    )


class _Host:
    """On a Dask worker: keeps worker processes warm between tasks, and ends them afterwards."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._executors: dict[Options, LocalExecutor] = {}
        self._tasks = 0
        self._timer: threading.Timer | None = None

    def run(self, site: Site, calls: list[Call], options: Options) -> list[Outcome]:
        with self._lock:
            self._tasks += 1
            if options not in self._executors:
                self._executors[options] = LocalExecutor(options)
            executor = self._executors[options]
        try:
            executor.check()
            return list(executor.execute(site, calls))
        finally:
            with self._lock:
                self._tasks -= 1
                if self._timer:
                    self._timer.cancel()
                self._timer = threading.Timer(_IDLE_SECONDS, self._rest)
                self._timer.daemon = True
                self._timer.start()

    def _rest(self) -> None:
        with self._lock:
            while self._executors and not self._tasks:
                self._executors.popitem()[1].close()


_HOST = _Host()


def _run(
    parcel: _Parcel,
    environment: Environment,
    options: Options,
    digests: dict[str, str],
    calls: bytes,
) -> tuple[str, list[bytes]]:
    from distributed import get_worker

    machine = get_worker()
    if any(worker_digest(framework) != digest for framework, digest in digests.items()):
        raise CouldNotCheck(f"the Dask worker {machine.name} has another version of kerneldiff")
    options = replace(options, cache=default_cache(), jobs=machine.state.nthreads)
    outcomes = _HOST.run(Site(parcel.open(), environment), wire.decode(calls), options)
    return machine.address, [wire.encode((outcome, False)) for outcome in outcomes]
