"""`tl.load`, `tl.store` and their kin. Hints about caches and ordering are taken and ignored."""

from __future__ import annotations

from typing import Any

import numpy as np
import triton.language as tl

from ...protocol import Array
from .block_pointers import BlockPointer
from .blocks import Block, unwrap
from .builder import Builder

NOTHING_STORED = object()


class Access:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    def load(
        self,
        pointer: Any,
        mask: Any = None,
        other: Any = None,
        boundary_check: Any = (),
        padding_option: Any = "",
        *_: Any,
        **__: Any,
    ) -> Any:
        dtype = pointer.dtype.element_ty
        if type(pointer) is BlockPointer:
            addresses, live = pointer.lanes(boundary_check)
            other = np.nan if unwrap(padding_option) == "nan" else None
        else:
            addresses, live = pointer.data, self._live(mask)
        return self._builder.load(addresses, dtype, live, other)

    def store(
        self,
        pointer: Any,
        value: Any,
        mask: Any = None,
        boundary_check: Any = (),
        *_: Any,
        **__: Any,
    ) -> object:
        dtype = pointer.dtype.element_ty
        if type(pointer) is BlockPointer:
            addresses, live = pointer.lanes(boundary_check)
        else:
            addresses, live = pointer.data, self._live(mask)
        if live is not None and not np.count_nonzero(live):
            return NOTHING_STORED
        self._builder.store(addresses, self._builder.as_type(value, dtype), live)
        return None

    def atomic_max(self, pointer: Any, val: Any, mask: Any = None, *_: Any, **__: Any) -> Any:
        return self._atomic(np.fmax, pointer, val, mask)

    def atomic_min(self, pointer: Any, val: Any, mask: Any = None, *_: Any, **__: Any) -> Any:
        return self._atomic(np.fmin, pointer, val, mask)

    def _atomic(self, change: Any, pointer: Any, value: Any, mask: Any) -> Any:
        """Triton would go through the bits of floats, which a float64 run does not have."""
        value = self._builder.as_type(value, pointer.dtype.element_ty)
        return self._builder.atomic(change, pointer.data, self._live(mask), value)

    def _live(self, mask: Any) -> Array | None:
        if isinstance(mask, Block) and mask.kind == "int1":
            return mask.data
        return None if unwrap(mask) is None else self._builder.as_type(mask, tl.int1).data
