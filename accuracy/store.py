"""The finished runs of one version of kerneldiff, a file for each trial."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from accuracy.product import Run
from accuracy.trial import Trial


@dataclass(frozen=True)
class Store:
    folder: Path

    def get(self, trial: Trial) -> Run | None:
        path = self._path(trial)
        return Run(**json.loads(path.read_text())) if path.exists() else None

    def put(self, trial: Trial, run: Run) -> None:
        path = self._path(trial)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Whole or not at all, since a run may be stopped, or read, at any time.
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(run), indent=1))
        draft.replace(path)

    def _path(self, trial: Trial) -> Path:
        return self.folder / trial.half / f"{trial.id}.json"
