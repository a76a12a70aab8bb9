import pytest

from allograph.models.probe import model as probe
from allograph.training import finishing


@pytest.fixture(autouse=True)
def one_language_model_weight(monkeypatch):
    """Trying every weight takes half of a tiny run's time, and is no subject of these tests."""
    monkeypatch.setattr(finishing, "LM_WEIGHTS", finishing.LM_WEIGHTS[:1])
    monkeypatch.setattr(finishing, "LM_BONUSES", finishing.LM_BONUSES[:1])


@pytest.fixture
def narrow_head(monkeypatch):
    """For probes whose scores do not matter, and that run in this process alone."""
    monkeypatch.setitem(probe.SHAPE, "width", 32)
