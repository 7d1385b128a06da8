import numpy as np


def cases():
    return {"short": {"x": np.ones(2, "float32")}, "long": {"x": np.full(99, 0.1, "float32")}}


def run(x):
    from kernels import total

    return total(x)


def expected(x):
    return x.astype("float64").sum()
