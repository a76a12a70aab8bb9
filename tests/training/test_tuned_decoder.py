"""In a language that Whisper lacks, a probe tunes the decoder, which then picks among CTC's best texts."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from allograph.cli.push import _uploads
from allograph.core.errors import UserError
from allograph.decoding.output import Output
from allograph.inference.engine import Engine
from allograph.models.decoders import build_decoder
from allograph.models.folder import TUNED_DECODER
from allograph.models.interface import Inputs, collate
from allograph.models.pretrained.finding import find_pretrained
from allograph.models.recipe import Task, resolve_recipe
from allograph.models.saved import open_model
from allograph.models.whisper.decoder_tuning import DecoderTuning
from allograph.models.whisper.encoder import FrozenWhisper
from allograph.models.whisper.rescoring import log_probs_of
from allograph.settings.train import TrainSettings
from tests import tiny
from tests.training.test_phases import QUICK, assert_transcribes_as_scored
from tests.workspace import PREPARE

CPU = torch.device("cpu")
TEXTS = ["abba cede dd", "abba cede", "abba", "ba dd"]
pytestmark = pytest.mark.slow


@pytest.fixture
def trained(workspace):
    run = workspace("whisper", **QUICK, tuned_layers=1, tuned_epochs=4).set(lang="qu")
    return run.run(*PREPARE, "train")


def scores(probe, clip, texts):
    whisper, (output,) = probe.remainder(), Engine(probe).outputs([clip])
    return log_probs_of(whisper, output.encoded(), whisper.prefix(), list(map(whisper.labels, texts)))


def test_the_saved_decoder_scores_a_tree_of_texts_as_training_scores_each_and_has_learnt(trained, tone_corpus):
    probe, clip = open_model(trained.paths.model, CPU).model, tiny.tones(TEXTS[0])
    tuning = DecoderTuning(probe, "qu").eval()
    (inputs,), (longer,) = tuning.batch_inputs([clip]), tuning.batch_inputs([np.tile(clip, 2)])
    with torch.no_grad():
        # The second row only pads the first.
        losses = [tuning(collate([inputs.frames, longer.frames], [tuning.labels(text), []])) for text in TEXTS]
    tuned = scores(probe, clip, TEXTS)
    assert tuned == pytest.approx([-float(loss) for loss in losses], abs=1e-3)

    probe.update_decoder({name: torch.zeros_like(factor) for name, factor in probe.decoder_updates.items()})
    assert tuned[0] > scores(probe, clip, TEXTS)[0] + 0.5
    assert "rescored" in trained.summary()["decoder"]["valid_cer"]
    assert [point["step"] for point in trained.curve()] == [12, 24, 36, 48, 60]
    assert_transcribes_as_scored(trained.run("evaluate"), tone_corpus)


def test_the_decoder_breaks_a_near_tie_and_cannot_overrule_the_audio(trained, monkeypatch):
    saved = open_model(trained.paths.model, CPU)
    choice = replace(saved.config.decoder, name="rescored", lm_weight=0.0, lm_bonus=0.0, ctc_weight=2 / 3)
    rescore, whisper = build_decoder(saved.model, saved.config, choice, saved.search), saved.model.remainder()
    monkeypatch.setattr(
        "allograph.models.whisper.rescoring.log_probs_of",
        lambda _, __, ___, labels: [0.0 if own == whisper.labels("b") else -5.0 for own in labels],
    )

    def written(share_of_b, encoded=lambda: None):
        frame = np.full((1, len(saved.model.alphabet.tokens)), 1e-9)
        frame[0, saved.model.alphabet.encode("ab")] = 1 - share_of_b, share_of_b
        return rescore([Output(1, 0.02, None, np.log(frame), encoded)])[0]

    assert [written(0.4), written(0.01), written(0.4, encoded=None)] == ["b", "a", "a"]
    (too_long,) = saved.model.outputs([Inputs(saved.model.inputs(tiny.tones("ab")).frames)], [None])
    assert too_long.encoded is None


def test_a_model_that_continues_starts_from_its_parents_decoder(trained, workspace, monkeypatch):
    monkeypatch.setattr("allograph.models.recipe.DECODER_LR", 1e-7)
    child = workspace("whisper", **QUICK, start_from=trained.paths.model, tuned_epochs=1).set(lang="qu")
    before, after = (load_file(run.paths.model / TUNED_DECODER) for run in (trained, child.run(*PREPARE, "train")))
    factors = [name for name in before if name.endswith("lora_B")]
    assert min(float(before[name].abs().max()) for name in factors) > 1e-3
    assert not all(after[name].equal(before[name]) for name in factors)
    torch.testing.assert_close([after[name] for name in factors], [before[name] for name in factors], atol=1e-4, rtol=0)

    child.set(lang="de").run(*PREPARE, "train")
    assert not open_model(child.paths.model, CPU).model.decoder_updates


def test_the_decoder_stays_private_with_the_language_model_and_is_missed_where_it_is_needed(trained):
    assert [TUNED_DECODER in _uploads(trained.paths.model, without_lm) for without_lm in (False, True)] == [True, False]
    (trained.paths.model / TUNED_DECODER).unlink()
    config = json.loads((path := trained.paths.model / "allograph.json").read_text())
    path.write_text(json.dumps(config | {"decoder": config["decoder"] | {"name": "rescored"}}))
    with pytest.raises(UserError, match=r"decoder\.safetensors is missing"):
        open_model(trained.paths.model, CPU)


@pytest.mark.parametrize(
    ("task", "tuned_layers", "expected"),
    [
        (Task(has_decoder=True), 1, True),
        (Task(has_decoder=True), 0, False),
        (Task(has_decoder=True, decoder_writes_language=True), 1, False),
        (Task(has_decoder=True, fixed_shapes=True), 1, False),
        (Task(), 1, False),
    ],
)
def test_only_a_decoder_that_lacks_the_language_is_tuned(task, tuned_layers, expected, pretrained):
    settings = TrainSettings(tuned_layers=tuned_layers)
    found = find_pretrained(str(pretrained("whisper")), settings)
    assert resolve_recipe(settings, found, "fp32", task).tunes_decoder is expected


@pytest.mark.parametrize("rounded", [True, False])
def test_a_whole_whisper_is_stored_in_half_precision_only_if_that_changes_nothing(rounded, pretrained, tmp_path):
    source = shutil.copytree(pretrained("whisper"), tmp_path / "source")
    weights = {name: weight.clone() for name, weight in load_file(source / "model.safetensors").items()}
    weights = {name: weight.half().float() if rounded else weight for name, weight in weights.items()}
    save_file(weights, source / "model.safetensors", {"format": "pt"})
    FrozenWhisper.save_whole(find_pretrained(str(source), TrainSettings()), tmp_path / "saved")
    stored = load_file(tmp_path / "saved" / "model.safetensors")
    assert {weight.dtype for weight in stored.values()} == {torch.float16 if rounded else torch.float32}
    torch.testing.assert_close({name: weight.float() for name, weight in stored.items()}, weights, atol=0, rtol=0)
