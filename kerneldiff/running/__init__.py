"""Calls to cached outcomes: the sandbox, the pool and the cluster."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
