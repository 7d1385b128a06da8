"""A TOML table whose values are checked as they are read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kerneldiff.errors import InputError


class Table:
    """Hands out a table's values, and names the file and the key in every complaint."""

    def __init__(self, path: Path, values: dict[str, Any], prefix: str = "") -> None:
        self.path, self.values, self.prefix = path, dict(values), prefix

    @contextmanager
    def about(self, key: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise InputError(f"{self.path}: key '{self.prefix}{key}': {error}") from None

    def take(self, key: str, kind: type, default: Any = ..., among: Sequence[Any] = ()) -> Any:
        with self.about(key):
            if key not in self.values:
                if default is ...:
                    raise ValueError("is missing")
                return default
            value = self.values.pop(key)
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise ValueError(f"must be of type {kind.__name__}, not {type(value).__name__}")
            if among and value not in among:
                raise ValueError(f"{value!r} is not one of {', '.join(map(str, among))}")
            return value

    def strings(self, key: str, default: Any = ...) -> tuple[str, ...]:
        if isinstance(self.values.get(key), str):
            return (self.take(key, str),)
        values = self.take(key, list, default)
        with self.about(key):
            if not all(isinstance(value, str) for value in values):
                raise ValueError("must be a string or a list of strings")
        return tuple(values)

    def converted(self, key: str, convert: Callable[[str], Any]) -> Any:
        text = self.take(key, str, None)
        with self.about(key):
            return text and convert(text)

    def table(self, key: str) -> "Table":
        return Table(self.path, self.take(key, dict, {}), f"{self.prefix}{key}.")

    def tables(self, key: str) -> Iterator["Table"]:
        for number, values in enumerate(self.take(key, list, []), 1):
            with self.about(key):
                if not isinstance(values, dict):
                    raise ValueError(f"must be written as [[{key}]] tables")
            yield (table := Table(self.path, values, f"{key}[{number}]."))
            table.finish()

    def finish(self) -> None:
        for key in self.values:
            with self.about(key):
                raise ValueError("is not a known key")
