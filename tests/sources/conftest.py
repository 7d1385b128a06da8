import os

import pytest

from kerneldiff.options import Options
from tests.support.index import LoopbackIndex


@pytest.fixture(autouse=True)
def no_pip_configuration(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")


@pytest.fixture
def index():
    with LoopbackIndex() as served:
        yield served


@pytest.fixture
def options(index):
    return Options(index_url=index.url)
