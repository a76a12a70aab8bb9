import shlex
from types import SimpleNamespace

import pytest
from dvc.utils.hydra import apply_overrides
from dvc.utils.serialize import load_yaml

from allograph.models import recommendation
from allograph.models.recommendation import Gpu, Speech, recommend


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    def have(gigabytes=16, cores=2, gpu=None):
        monkeypatch.setattr(recommendation.psutil, "virtual_memory", lambda: SimpleNamespace(total=gigabytes * 2**30))
        monkeypatch.setattr(recommendation.psutil, "cpu_count", lambda logical: cores)
        monkeypatch.setattr(recommendation, "find_gpu", lambda: gpu and Gpu("H100", gpu * 2**30))

    have()
    return have


def speech(hours):
    return Speech(hours * 3600, 400, round(hours * 500))


@pytest.mark.parametrize(
    ("lang", "hours", "has", "model"),
    [
        ("cs", 0.2, {}, "openai/whisper-large-v3-turbo"),
        ("cs", 0.2, {"gigabytes": 7.6}, "openai/whisper-large-v3-turbo"),
        ("cs", 0.2, {"gigabytes": 4}, "openai/whisper-base"),
        ("cs", 20, {}, "openai/whisper-small"),
        ("cs", 20, {"gpu": 16}, "openai/whisper-large-v3-turbo"),
        ("cs", 0.2, {"gigabytes": 6}, "openai/whisper-small"),
        ("qu", 0.2, {}, "openai/whisper-small"),
        ("qu", 0.2, {"gigabytes": 4}, "openai/whisper-base"),
        ("qu", 2, {"gpu": 80}, "openai/whisper-small"),
        ("qu", 1000, {"gpu": 80}, "facebook/w2v-bert-2.0"),
    ],
)
def test_the_model_suits_the_language_the_speech_and_the_machine(machine, lang, hours, has, model):
    machine(**has)
    assert recommend(lang, "x", speech(hours)).command == f"dvc exp run -S lang={lang} -S corpus=x -S model={model}"


def test_a_thousand_hours_are_sent_to_a_gpu_and_only_sampled_without_one(machine):
    without = recommend("qu", "x", speech(1000))
    assert without.reason.startswith("Train on a GPU")
    assert "data.train_seconds=" in without.command
    assert without.minutes <= recommendation.LONGEST_WAIT_MINUTES
    machine(gpu=80)
    large = recommend("qu", "x", speech(1000))
    assert "fine-tuned whole" in large.reason
    assert 250 < large.disk_gb < 350
    machine(gpu=16)
    assert "LoRA" in recommend("qu", "x", speech(1000)).reason


def test_more_cores_and_a_larger_cache_shorten_the_wait(machine, monkeypatch):
    machine(cores=1)
    slow = recommend("cs", "x", speech(1 / 6)).minutes
    machine(cores=4)
    fast = recommend("cs", "x", speech(1 / 6)).minutes
    monkeypatch.setenv("ALLOGRAPH_CACHE_GB", "0")
    assert 2 * fast < slow < recommend("cs", "x", speech(1 / 6)).minutes


@pytest.mark.parametrize("corpus", ["recordings/čeština", "/home/Jiří/rec", "Story (2019)", "2019", 'a,b\'s "c"\\'])
def test_dvc_reads_the_printed_command_as_it_was_meant(corpus, tmp_path):
    (params := tmp_path / "params.yaml").write_text("lang: en\ncorpus: x\nmodel: y\n")
    apply_overrides(params, shlex.split(recommend("nan", corpus, speech(0.2)).command)[4::2])
    assert load_yaml(params) == {"lang": "nan", "corpus": corpus, "model": "openai/whisper-small"}
