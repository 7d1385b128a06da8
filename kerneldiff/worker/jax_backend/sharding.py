"""`shard_map`, wherever this version of JAX keeps it."""

from __future__ import annotations

import importlib
from typing import Any

import jax


def shard_map(function: Any, mesh: Any, in_specs: Any, out_specs: Any, check: bool) -> Any:
    specs = {"mesh": mesh, "in_specs": in_specs, "out_specs": out_specs}
    if hasattr(jax, "shard_map"):
        return jax.shard_map(function, check_vma=check, **specs)
    module = importlib.import_module("jax.experimental.shard_map")
    return module.shard_map(function, check_rep=check, **specs)


def specs_of(params: dict[str, Any], side: str) -> tuple[Any, ...]:
    """The partition specs of a traced `shard_map`; `side` is in or out."""
    if f"{side}_specs" in params:
        return tuple(params[f"{side}_specs"])
    return tuple(
        jax.sharding.PartitionSpec(*(names.get(n) for n in range(max(names, default=-1) + 1)))
        for names in params[f"{side}_names"]
    )
