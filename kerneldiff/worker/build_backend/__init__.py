"""Compiles a release's extensions, for `--build`."""
