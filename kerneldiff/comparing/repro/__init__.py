"""`--repro`: a stand-alone script for each divergence."""

from kerneldiff.comparing.repro.writing import reproduce

__all__ = ["reproduce"]
