import pytest
from hypothesis import settings

settings.register_profile("kerneldiff", derandomize=True, database=None, deadline=None)
settings.load_profile("kerneldiff")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """For fixtures that outlive a test, which `isolated_cache` does not cover."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("session-cache")))
        yield


@pytest.fixture(autouse=True)
def isolated_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
