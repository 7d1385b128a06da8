"""Why Triton refuses a kernel."""


class StaticAssertion(AssertionError):
    """A kernel's own `static_assert` failed."""
