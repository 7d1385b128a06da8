"""Wrappers that time their candidates unless the environment says otherwise."""

import os
from typing import Literal

Policy = Literal["autotune", "error", "heuristics"]
POLICY: Policy = os.getenv("SAMPLE_ON_MISS", "autotune")
BACKEND = os.getenv("SAMPLE_BACKEND", "auto")


def doubled(x):
    if (POLICY, BACKEND) != ("heuristics", "auto"):
        raise TimeoutError(f"{POLICY} on {BACKEND}")
    return 2 * x
