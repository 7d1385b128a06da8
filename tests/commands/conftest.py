import pytest

from tests.commands.watching import Project
from tests.support.index import LoopbackIndex


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder: it pins acme 1.0, the only release, and watches it."""
    monkeypatch.chdir(tmp_path)
    with LoopbackIndex() as index:
        made = Project(tmp_path, index)
        made.publish("1.0")
        made.write({"requirements.txt": "# Kernels\nacme==1.0\n"})
        made.configure()
        yield made
