"""Triton's interpreter, completed so that unmodified releases run on a CPU."""
