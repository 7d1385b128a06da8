import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.index import LoopbackIndex
from tests.support.upstream import Upstream

settings.register_profile("kerneldiff", derandomize=True, database=None, deadline=None)
settings.load_profile("kerneldiff")


def pytest_collection_finish():
    """As the program does: most objects here live to the end, so collecting is mostly wasted."""
    gc.freeze()
    gc.set_threshold(250_000)


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """For fixtures that outlive a test, which `isolated_cache` does not cover."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("session-cache")))
        patch.setenv("GIT_ALLOW_PROTOCOL", "file:http:git")  # No release may lead to a forge.
        yield


@pytest.fixture(autouse=True)
def isolated_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def upstream(tmp_path_factory):
    """Set KERNELDIFF_TEST_CACHE to a folder to keep the results from one session to the next."""
    session = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        session = session.parent
    cache_home = Path(os.environ.get("KERNELDIFF_TEST_CACHE") or session / "shared-cache")
    with LoopbackIndex() as index:
        index.publish_fixture("tinykernels")
        index.publish_fixture("tinytriton")
        yield Upstream(index, cache_home.absolute())
