import pytest

from allograph.models.probe.model import SHAPE
from tests.training.launched import shrink

STOCK_WIDTH = SHAPE["width"]


@pytest.fixture(autouse=True)
def shrunk(monkeypatch):
    shrink(monkeypatch)


@pytest.fixture
def stock_head(shrunk, monkeypatch):
    """For a probe that has to learn well in a few steps."""
    monkeypatch.setitem(SHAPE, "width", STOCK_WIDTH)
