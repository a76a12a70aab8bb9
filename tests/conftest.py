import functools
import os
import shutil

import pytest

from allograph.core import plugin
from allograph.core.console import quiet_libraries
from benchmarks.chromium import find_chromium, launched
from benchmarks.corpora import SPEECH
from tests import tiny
from tests.workspace import PREPARE, Workspace

os.environ["DVC_NO_ANALYTICS"] = "1"
os.environ.pop("ACCELERATE_CONFIG_FILE", None)
# A developer's own Accelerate configuration must not replace the test process with a launcher.
os.environ["ALLOGRAPH_LAUNCHED"] = "1"
quiet_libraries()


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="use the GPU, which is otherwise hidden")
    parser.addoption("--large", action="store_true", help="also test large real models, which takes minutes")


def pytest_configure(config):
    # Many tests expect the same bits from two runs, which only a CPU gives.
    if not config.getoption("gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(scope="session")
def speech():
    """Real speech, kept beside the repository because their licences differ from ours."""
    if not SPEECH.is_dir():
        pytest.skip("needs real speech: set ALLOGRAPH_SPEECH")
    return SPEECH


@pytest.fixture(scope="module")
def browser():
    """Not for the session, since Playwright keeps an event loop running in this thread while it is open."""
    if not find_chromium():
        pytest.skip("needs Chromium on PATH")
    with launched() as chromium:
        yield chromium


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ALLOGRAPH_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    """Gives the folder of a tiny random model, for any kind in `tiny.KINDS`."""
    root = tmp_path_factory.mktemp("pretrained")
    return functools.cache(lambda kind: tiny.save_tiny_model(kind, root / kind))


@pytest.fixture(scope="session")
def tone_corpus(tmp_path_factory):
    return tiny.save_corpus(tmp_path_factory.mktemp("corpus") / "tones")


@pytest.fixture(scope="session")
def prepared(tmp_path_factory, tone_corpus):
    return Workspace(tmp_path_factory.mktemp("prepared"), corpus=tone_corpus).run(*PREPARE)


@pytest.fixture
def workspace(tmp_path, prepared, pretrained):
    """Gives workspaces that are ready to train a kind of tiny model on the tone corpus."""

    def make(kind, **train):
        folder = tmp_path / f"run{len(list(tmp_path.glob('run*')))}"
        shutil.copytree(prepared.folder, folder)
        train = {"precision": "fp32", "epochs": 1, **train}
        return Workspace(folder, **prepared.params, model=pretrained(kind), train=train, evaluate={"untrained": False})

    return make


@pytest.fixture(autouse=True)
def no_plugin_left():
    yield
    plugin.activate(None)
