"""What a worker says of an array is what a recording may hold."""

import numpy as np
import pytest

from kerneldiff.engine.samples.recordings import StoredArray
from kerneldiff.worker.recording.arrays import measured


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float64", "complex64", "longdouble"])
def test_no_dtype_spoils_a_recording(dtype):
    found = measured(np.ones((2, 3), dtype), 6)
    stored = StoredArray(type="array", shape=(2, 3), dtype=dtype, **found)
    assert (stored.values is None) == (dtype in ("complex64", "longdouble"))
