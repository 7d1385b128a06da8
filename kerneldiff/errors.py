"""The errors that kerneldiff raises on purpose. Each message names its cause."""


class KerneldiffError(Exception):
    """Base class. `exit_code` is what the command line exits with."""

    exit_code = 3


class InputError(KerneldiffError):
    """Bad arguments or input."""

    exit_code = 2


class CouldNotCheck(KerneldiffError):
    """The input is fine, but something outside it stopped the check."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the report so far."""

    def __init__(self, report: object) -> None:
        self.report = report
