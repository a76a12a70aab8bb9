import pytest

from tests.editor.kit import draft, save_sound, serving


@pytest.fixture
def folder(tmp_path):
    draft(save_sound(tmp_path / "tapes/story.wav"))
    return tmp_path / "tapes"


@pytest.fixture
def story(folder):
    return folder / "story.eaf"


@pytest.fixture
def client(folder):
    with serving(folder) as client:
        yield client
