"""What earlier runs have seen: one small JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from packaging.version import Version

from kerneldiff.errors import InputError
from kerneldiff.support import write_atomically

VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Seen:
    fingerprint: str
    yanked: bool
    reported: bool = False  # It was checked, and the report delivered.
    basis: str = ""  # The pin and the settings that the next two hold for.
    regressions: tuple[str, ...] = ()  # Fingerprints, accepted ones too.
    extent: str = ""  # How much was checked, in words.
    stuck_on: str = ""  # The basis on which it could not be run, and failed a run for that.


@dataclass
class PackageState:
    """Of one package."""

    since: str | None = None  # Stands in for a pin: the release at which watching began.
    releases: dict[str, Seen] = field(default_factory=dict)


class DamagedState(Exception):
    pass


def read_state(path: Path) -> dict[str, PackageState]:
    try:
        document = json.loads(path.read_bytes())
        if document["version"] > VERSION:
            raise InputError(f"{path} was written by a later kerneldiff; upgrade, or delete it")
        return {name: _memory(value) for name, value in document["packages"].items()}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DamagedState from error


def _memory(value: dict[str, Any]) -> PackageState:
    releases = {
        str(Version(version)): Seen(**seen | {"regressions": tuple(map(str, seen["regressions"]))})
        for version, seen in value["releases"].items()
    }
    return PackageState(value["since"] and str(Version(value["since"])), releases)


def write_state(path: Path, state: dict[str, PackageState]) -> None:
    packages = {name: asdict(memory) for name, memory in state.items()}
    text = json.dumps({"version": VERSION, "packages": packages}, indent=1, sort_keys=True)
    write_atomically(path, f"{text}\n".encode(), durable=True)
