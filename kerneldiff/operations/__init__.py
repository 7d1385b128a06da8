"""Mathematics that knows no package: inputs by role, float64 definitions, stress cases."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
