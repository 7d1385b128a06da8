"""The cheapest whole run: a probe that finds a sum narrowed to float16, in NumPy."""

import sys

RIGHT = "def total(x):\n    return x.sum()\n"
WRONG = "def total(x):\n    return x.astype('float16').sum().astype(x.dtype)\n"
PROBE = """
import numpy as np

def cases():
    return {"short": {"x": np.ones(2, "float32")}, "long": {"x": np.full(99, 0.1, "float32")}}

def run(x):
    from kernels import total
    return total(x)

def expected(x):
    return x.astype("float64").sum()
"""


def publish(index):
    for version, source in (("1.0", RIGHT), ("1.1", WRONG)):
        index.publish("sample", version, {"kernels.py": source})


def command(url, probe, new="1.1"):
    flags = ["--index-url", url, "--probe", probe, "--python", sys.executable]
    return ["diff", "sample", "1.0", new, *flags, "--format", "json"]


def verdicts(report):
    return sorted({divergence["verdict"] for divergence in report["divergences"]})
