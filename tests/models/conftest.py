import pytest

from tests.training.launched import shrink


@pytest.fixture
def workspace(workspace, monkeypatch):
    shrink(monkeypatch)
    return workspace
