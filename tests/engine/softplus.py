"""A kernel in NumPy alone, in several states, and its probe: quick to run in many releases."""

RIGHT = "np.logaddexp(x, 0)"
OVERFLOWS = "np.log1p(np.exp(x))"
SCRUBBED = "np.nan_to_num(np.log1p(np.exp(x)), posinf=0)"
SHIFTED = "np.logaddexp(x, 0) + (x < -50)"

UNJUDGED_PROBE = """\
from __future__ import annotations

import numpy as np


def cases():
    x = np.linspace(-1, 1, 64, dtype=np.float32)
    return {"small": {"x": x}, "large": {"x": 101 - x}, "negative": {"x": x - 100}}


def run(x):
    from smooth import softplus

    return {"y": softplus(x)}


if __name__ == "__main__":
    raise SystemExit("only kerneldiff runs this")
"""
PROBE = f"""{UNJUDGED_PROBE}

def expected(x):
    return {{"y": np.logaddexp(x.astype(np.float64), 0)}}
"""


def smooth(formula, start=""):
    return {"smooth.py": f"import numpy as np\n{start}\n\ndef softplus(x):\n    return {formula}\n"}


def probe_file(folder, text=PROBE):
    (folder / "softplus_probe.py").write_text(text)
    return folder / "softplus_probe.py"
