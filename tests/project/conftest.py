import pytest

from tests.project.kit import start


@pytest.fixture
def repository(tmp_path, monkeypatch):
    start(tmp_path / "repository", monkeypatch)
    return tmp_path / "repository"
