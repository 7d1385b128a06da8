import pytest

import kerneldiff
from tests.engine.modules import write_pair


@pytest.fixture
def diff(upstream, tmp_path):
    """The report on one module, before and after some replacements."""

    def run(source, *edits, **settings):
        pair = write_pair(tmp_path, source, *edits)
        return kerneldiff.diff(*pair, **upstream.settings | settings)

    return run
