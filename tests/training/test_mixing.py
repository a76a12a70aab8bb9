"""Several sources and languages in one training."""

import collections
import json

import pytest
import torch

import allograph
from allograph.audio.augmentation import CLEAN
from allograph.core.errors import UserError
from allograph.inference.engine import Engine
from allograph.models.saved import open_model
from allograph.models.whisper.model import TunedWhisper
from allograph.training.batching import Plan
from allograph.training.examples import Example
from allograph.training.mixing import language_repeats
from tests import tiny
from tests.workspace import PREPARE, Workspace


def test_a_small_language_is_not_drowned_by_a_large_one():
    seconds = {"cs": 180, "pl": 360_000, "sk": 45, "hu": 1}
    repeats = language_repeats(seconds, "cs")
    assert {lang: repeats[lang] * seconds[lang] for lang in seconds} == {"cs": 180, "pl": 360, "sk": 90, "hu": 3}


def test_an_epoch_has_each_clip_as_often_as_its_weight_says_and_in_time_every_clip():
    weights = [1.0] * 10 + [0.25] * 40 + [2.5] * 10
    examples = [Example(index, 1 + index % 7, [1], {CLEAN: 50}, None, weight) for index, weight in enumerate(weights)]
    plan, heard = Plan(examples, 20, None, seed=0), set()
    for number in range(40):
        picks = [pick.example for update in plan.epoch(number) for pick in update]
        assert collections.Counter(example.repeats for example in picks) == {1.0: 10, 0.25: 10, 2.5: 25}
        heard |= {example.index for example in picks}
    assert heard == set(range(60))


@pytest.fixture(scope="module")
def two_languages(tmp_path_factory, tone_corpus):
    """The second has the same sounds as the first, and writes them with other letters."""
    folder = tmp_path_factory.mktemp("languages")
    tiny.save_corpus(folder / "other", "vwxyz", sizes=(("train", 30),), seed=1)
    sources = [{"path": str(tone_corpus)}, {"path": "other", "lang": "de", "role": "train"}]
    (folder / "card.yaml").write_text(json.dumps({"sources": sources}))
    return Workspace(folder / "run", corpus=folder / "card.yaml", evaluate={"untrained": False}).run(*PREPARE)


@pytest.mark.slow
def test_a_probe_writes_each_language_in_its_own_letters(two_languages, pretrained):
    train = {"method": "probe", "epochs": 5, "batch_size": 4, "mask_time": 0.0, "consistency": 0.0}
    run = two_languages.set(model=pretrained("w2v-bert"), train=train).run("train")
    saved = open_model(run.paths.model, torch.device("cpu"))
    assert saved.config.langs == ("en", "de")
    written = [saved.decoder(Engine.of(saved).outputs([tiny.tones("abd ec")], lang))[0] for lang in (None, "en", "de")]
    assert written == ["abd ec", "abd ec", "vwy zx"]
    with pytest.raises(UserError, match="Use one of: en, de"):
        allograph.load(run.paths.model).transcribe(tiny.tones("a"), 16000, lang="fr")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["full", "lora"])
def test_whisper_is_given_each_rows_own_language_token(method, two_languages, pretrained, monkeypatch):
    given, losses = set(), TunedWhisper._losses

    def spy(whisper, encoded, batch):
        for lang, labels in zip(batch.langs, batch.labels.tolist(), strict=True):
            given.add((whisper.tokenizer.decode(whisper.prefix(lang)[1]), whisper.tokenizer.decode(labels[0]) > "e"))
        return losses(whisper, encoded, batch)

    monkeypatch.setattr(TunedWhisper, "_losses", spy)
    train = {"method": method, "epochs": 1, "batch_size": 8, "mask_time": "auto", "consistency": "auto"}
    two_languages.set(model=pretrained("whisper"), train=train).run("train")
    assert given == {("<|en|>", False), ("<|de|>", True)}
