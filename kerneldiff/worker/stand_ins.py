"""Placeholders for names that a module failed to bind. Using one makes the call unavailable."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from .failures import Unavailable

_uses: list[Unavailable] = []


class StandIn:
    """May be named, passed around and asked for attributes, but never computed with."""

    def __init__(self, name: str, cause: Unavailable) -> None:
        self._stands_for = name
        self._cause = cause

    def __getattr__(self, name: str) -> StandIn:
        if name.startswith("__"):
            raise AttributeError(name)
        return StandIn(f"{self._stands_for}.{name}", self._cause)

    def __repr__(self) -> str:
        return f"<StandIn for {self._stands_for}>"

    def __instancecheck__(self, instance: object) -> bool:
        return False  # Nothing can be an instance of a class that does not exist.

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        error = Unavailable(str(self._cause), self._cause.missing_module)
        _uses.append(error)
        raise error


_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_PROTOCOLS = (
    "call bool int float index str format len iter contains getitem setitem enter exit neg abs "
    "invert eq ne lt le gt ge mro_entries fspath array"
)
for _name in [*_PROTOCOLS.split(), *(r + name for name in _OPERATORS.split() for r in ("", "r"))]:
    setattr(StandIn, f"__{_name}__", StandIn._refuse)


def require(value: object) -> object:
    """The value itself, unless it is a stand-in."""
    if type(value) is StandIn:
        value._refuse()
    return value


@contextmanager
def refusing_stand_ins() -> Iterator[None]:
    """Raise `Unavailable` if the block used a stand-in, even where the release caught that."""
    _uses.clear()
    try:
        yield
    except Exception as error:
        if _uses:
            raise _uses[0] from None
        if StandIn.__name__ in str(error):  # Compiled code rejects one by its type alone.
            raise Unavailable("needs a name that failed to import") from error
        raise
    if _uses:
        raise _uses[0]


def forget_uses(since: int) -> None:
    del _uses[since:]


def count_uses() -> int:
    return len(_uses)
