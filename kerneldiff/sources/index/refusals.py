"""A server's refusals, apart from `http.py`, which is slow to import."""

from kerneldiff.errors import CouldNotCheck


class NotFound(CouldNotCheck):
    """The server answered, and has no such thing."""


class Forbidden(CouldNotCheck):
    """HTTP 403 to a request without a login. An index in a storage bucket says so for "absent"."""
