"""What a repeat on an accelerator says of a call's noise."""

import numpy as np
import pytest

from kerneldiff.worker.outputs import with_noise
from kerneldiff.worker.protocol import Outcome
from tests.worker.sample import tensor


@pytest.mark.parametrize(
    ("first", "repeat", "noise"),
    [
        ([3, 4, np.nan], [3, 4, np.nan], 0),
        ([3, 4, np.inf], [3, 3.5, np.inf], 0.1),
        ([3, 4], [3, np.nan], 1),
        ([3, 4], [3], 1),
        ([0], [0], 0),
    ],
)
def test_noise_is_the_relative_distance_of_a_repeat(first, repeat, noise):
    runs = (
        Outcome("ok", outputs={"0": tensor([1])}, gradients={"x": tensor(values)})
        for values in (first, repeat)
    )
    assert with_noise(*runs).noise == {"0": 0, "gradient of x": pytest.approx(noise)}
