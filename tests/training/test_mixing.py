"""Several sources and languages in one training."""

import json

import pytest
import torch

import allograph
from allograph.core.errors import UserError
from allograph.inference.engine import Engine
from allograph.models.saved import open_model
from allograph.models.whisper.model import TunedWhisper
from tests import tiny
from tests.workspace import PREPARE, Workspace


@pytest.fixture(scope="module")
def two_languages(tmp_path_factory, tone_corpus):
    """The second has the same sounds as the first, and writes them with other letters."""
    folder = tmp_path_factory.mktemp("languages")
    tiny.save_corpus(folder / "other", "vwxyz", sizes=(("train", 30),), seed=1)
    sources = [{"path": str(tone_corpus)}, {"path": "other", "lang": "de", "role": "train"}]
    (folder / "card.yaml").write_text(json.dumps({"sources": sources}))
    return Workspace(folder / "run", corpus=folder / "card.yaml", evaluate={"untrained": False}).run(*PREPARE)


@pytest.mark.slow
def test_a_probe_writes_each_language_in_its_own_letters(two_languages, pretrained, stock_head):
    train = {"method": "probe", "epochs": 5, "batch_size": 4, "mask_time": 0.0, "consistency": 0.0}
    run = two_languages.set(model=pretrained("w2v-bert"), train=train).run("train")
    saved = open_model(run.paths.model, torch.device("cpu"))
    assert saved.config.langs == ("en", "de")
    written = [saved.decoder(Engine.of(saved).outputs([tiny.tones("abd ec")], lang))[0] for lang in (None, "en", "de")]
    assert written == ["abd ec", "abd ec", "vwy zx"]
    with pytest.raises(UserError, match="Use one of: en, de"):
        allograph.load(run.paths.model).transcribe(tiny.tones("a"), 16000, lang="fr")


@pytest.mark.slow
def test_whisper_is_given_each_rows_own_language_token(two_languages, pretrained, monkeypatch):
    given, decode = set(), TunedWhisper._decode

    def spy(whisper, encoded, batch):
        for lang, labels in zip(batch.langs, batch.labels.tolist(), strict=True):
            given.add((whisper.tokenizer.decode(whisper.prefix(lang)[1]), whisper.tokenizer.decode(labels[0]) > "e"))
        return decode(whisper, encoded, batch)

    monkeypatch.setattr(TunedWhisper, "_decode", spy)
    train = {"method": "lora", "epochs": 1, "batch_size": 8, "mask_time": "auto", "consistency": "auto"}
    two_languages.set(model=pretrained("whisper"), train=train).run("train")
    assert given == {("<|en|>", False), ("<|de|>", True)}
