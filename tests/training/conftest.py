import pytest

from tests.training.launched import shrink


@pytest.fixture(autouse=True)
def shrunk(monkeypatch):
    shrink(monkeypatch)
