"""Runs PyTorch code and the Triton kernels that it launches."""
