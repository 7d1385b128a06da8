"""`blame`: `diff`, and for each divergence the edits that experiments prove to cause it."""

from kerneldiff.provenance.blame.run import blame

__all__ = ["blame"]
