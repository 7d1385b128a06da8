"""Read a TOML table, with errors that name the file and the key."""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterable
from typing import Any

from kerneldiff.errors import InputError


def parse_toml(text: str, file: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        at = re.search(r"at line (\d+)", str(error))
        # In ASCII, so that a pasted no-break space or curly quote shows.
        line = ": " + ascii(text.split("\n")[int(at[1]) - 1][:80]) if at else ""
        raise InputError(f"{file} is not valid TOML: {error}{line}") from None


def nearest(word: str, choices: Collection[str]) -> str:
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(choices)}"


class ConfigTable:
    """Keys are read in any letter case, and with `_` for `-`."""

    def __init__(self, value: Any, file: str, name: str, keys: Collection[str]) -> None:
        self.file, self.name = file, name
        if not isinstance(value, dict):
            raise InputError(f"{file}: {name} must be a table, not {value!r}")
        self._values: dict[str, Any] = {}
        for written, item in value.items():
            key = written.lower().replace("_", "-")
            if key not in keys:
                hint = nearest(key, keys)
                if item == {} and hint.startswith("use"):  # As [packages.a.b] gives.
                    hint = "a name with a dot needs quotes"
                raise InputError(f"{file}: unknown key {self.at(written)}; {hint}")
            if key in self._values:
                raise self.error(key, "is given twice")
            self._values[key] = item

    def at(self, key: str) -> str:
        return f"{self.name}.{key}" if self.name else key

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.file}: {self.at(key)} {problem}")

    def raw(self, key: str) -> Any:
        return self._values.get(key)

    def text(self, key: str) -> str | None:
        value = self.raw(key)
        if value is not None and not _is_text(value):
            raise self.error(key, f"must be text in quotes, not {value!r}")
        return None if value is None else str(value).strip()

    def texts(self, key: str) -> tuple[str, ...] | None:
        """One text may stand for a list of one."""
        if (value := self.raw(key)) is None:
            return None
        values: Iterable[Any] = value if isinstance(value, list) else [value]
        if not all(map(_is_text, values)):
            raise self.error(key, f"must be a list of texts in quotes, not {value!r}")
        return tuple(text.strip() for text in values)

    def choice(self, key: str, choices: Collection[str]) -> str | None:
        value = self.text(key)
        if value is not None and value.lower() not in choices:
            raise self.error(key, f"cannot be {value!r}; {nearest(value, choices)}")
        return value and value.lower()

    def flag(self, key: str) -> bool | None:
        value = self.raw(key)
        if value is not None and not isinstance(value, bool):
            raise self.error(key, f"must be true or false, without quotes, not {value!r}")
        return value

    def seconds(self, key: str) -> float | None:
        if (value := self.raw(key)) is None:
            return None
        if type(value) not in (int, float) or not 0 < value < 1e12:
            raise self.error(key, f"must be a number of seconds above 0, not {value!r}")
        return float(value)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value
