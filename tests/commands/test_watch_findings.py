"""One regression is one finding, however many comparisons show it."""

import pytest

from kerneldiff.commands.watch.findings import each_once
from kerneldiff.model import Verdict
from tests.report import samples


@pytest.mark.parametrize(
    ("kept", "folded", "fail_on"),
    [
        (["1.0 1.1 introduced"], ["1.1 1.2 present", "1.0 1.2 introduced"], []),
        (["1.1 1.2 worsened"], ["1.0 1.2 introduced"], []),
        (["1.1 1.2 worsened", "1.0 1.2 introduced"], [], ["introduced"]),
        (["1.0 1.1 introduced", "1.1 1.2 fixed", "1.2 1.3 introduced"], [], []),
        (["1.0 1.1 introduced", "1.0 1.1 masked", "1.0 1.1 present"], [], []),
        (["1.1 1.2 present"], [], []),
    ],
)
def test_what_repeats_is_folded(kept, folded, fail_on):
    found = [
        samples.divergence(previous=old, release=new, verdict=Verdict(verdict))
        for old, new, verdict in map(str.split, kept + folded)
    ]
    report = samples.pair(divergences=tuple(found))
    assert list(each_once(report, "1.0", fail_on)) == found[: len(kept)]
