"""A public function that picks its kernel by the device, in a file that says nothing of one."""

import jax
import launchers


def dispatch(x, wanted, launches=True):
    if jax.default_backend() != wanted:
        raise NotImplementedError(f"Not supported on {jax.default_backend()}.")
    return launchers.launch(x, wanted, "double") if launches else x
