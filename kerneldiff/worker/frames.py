"""Messages on a pipe: a length, then that many bytes."""

from __future__ import annotations

import struct
from typing import BinaryIO

LENGTH = struct.Struct("<Q")


def framed(message: bytes) -> bytes:
    return LENGTH.pack(len(message)) + message


def send(pipe: BinaryIO, message: bytes) -> None:
    pipe.write(framed(message))
    pipe.flush()


def receive(pipe: BinaryIO, longest: int = 1 << 40) -> bytes | None:
    """None when the pipe has closed, or the message is too long."""
    header = pipe.read(LENGTH.size)
    if len(header) < LENGTH.size or (size := LENGTH.unpack(header)[0]) > longest:
        return None
    message = pipe.read(size)
    return message if len(message) == size else None
