import os

import numpy as np

FACTOR = float(os.environ.get("SAMPLE_FACTOR", "1"))


def scaled(x):
    return x * FACTOR


def rounds(x):
    return x.astype(np.float16) + 1


def rounds_by_name(x):
    return x.astype("float16")


def doubles_in_place(x):
    x *= 2
    return x, np.array(x.strides) // x.itemsize


class Total:
    def __init__(self, start):
        self.total = np.full(2, start)

    def add(self, x):
        self.total += x
