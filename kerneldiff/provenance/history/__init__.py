"""`history`: which release introduced, worsened, masked or fixed each divergence."""

from kerneldiff.provenance.history.run import history

__all__ = ["history"]
