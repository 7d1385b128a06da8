"""Why a kernel, or a batch of its programs, stops."""

from ...protocol import Array


class StaticAssertion(AssertionError):
    """A kernel's own `static_assert` failed."""


class DoesNotCompile(Exception):
    """Triton's compiler rejects the kernel, so the launch would fail on any device."""


class Diverged(Exception):
    """The programs of a batch go different ways. Those with equal `ways` stay together."""

    def __init__(self, ways: Array) -> None:
        self.ways = ways


class TooManyPrograms(Exception):
    """This kernel must, or had better, run at most so many programs at once."""

    def __init__(self, most: int) -> None:
        self.most = most
