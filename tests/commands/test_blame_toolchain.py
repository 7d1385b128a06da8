"""`blame` where a dependency moves with the package, in environments built for the two."""

import pytest

import kerneldiff
from tests.commands.test_history_toolchain import settings  # noqa: F401
from tests.running.test_environments import index, installing, no_pip_configuration  # noqa: F401


@pytest.fixture(scope="module")
def divergences(settings):  # noqa: F811
    return {one.entry: one for one in kerneldiff.blame("scaling", "1", "2", **settings).divergences}


def test_no_edit_is_blamed_for_what_the_toolchain_did(divergences):
    found = divergences["by_toolchain"]
    assert (found.attribution, found.causes, found.patch) == ("toolchain", (), None)
    assert "lib 1.0 → 2.0" in found.notes[0]


@pytest.mark.parametrize("culprit", ["package", "both"])
def test_an_edit_is_proven_although_the_toolchain_moved(divergences, culprit):
    found = divergences[f"by_{culprit}"]
    assert found.attribution == culprit
    assert [(cause.function, cause.proven) for cause in found.causes] == [(f"by_{culprit}", True)]
