"""What follows a probe's head: tuned layers, a student, and the choice of a decoder."""

import json
import shutil
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import allograph
from allograph.audio.augmentation import Augmenter
from allograph.core.errors import UserError
from allograph.inference.engine import Engine
from allograph.models.decoders import build_decoder
from allograph.models.probe.encoder import FrozenEncoder
from allograph.models.saved import open_model
from allograph.training import self_training
from allograph.training.loop import Loop
from allograph.training.phases import Training
from allograph.training.validation import sure_gain
from tests import tiny
from tests.workspace import PREPARE, Workspace

RELEASED = Path(__file__).parents[1] / "saved_models" / "format-1"
QUICK = {"batch_size": 2, "mask_time": 0.0, "mask_feature": 0.1, "consistency": 0.0, "precision": "fp32"}


def final_transcripts(run):
    return {row["id"]: row["hypothesis_final"] for row in run.predictions() if row["split"] == "test"}


def assert_transcribes_as_scored(run, corpus):
    model = allograph.load(run.paths.model)
    assert {id: model.transcribe(corpus / f"{id}.wav") for id in final_transcripts(run)} == final_transcripts(run)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["whisper", "wavlm", "w2v-bert"])
def test_tuned_layers_move_and_the_saved_model_is_the_one_that_was_validated(kind, workspace, tone_corpus, tmp_path):
    run = workspace(kind, **QUICK, epochs=1, tuned_layers=1, tuned_epochs=3, tuned_lr=3e-3, int8=kind == "w2v-bert")
    summary = run.run("train", "evaluate").summary()
    assert [point["step"] for point in run.curve()] == [12, 24, 36, 48]
    assert summary["best_step"] > 12
    assert run.metrics()["valid"]["cer"] == pytest.approx(summary["validation"]["cer"], abs=1e-4)
    name, tuned = next((key[4:], w) for key, w in run.weights().items() if key.startswith("top.") and w.ndim == 2)
    probe = open_model(run.paths.model, torch.device("cpu")).model
    assert not torch.equal(tuned, probe.parts.encoder_class.top_layers(probe.parts.pretrained, 1, 2).state_dict()[name])
    shutil.rmtree(tmp_path / "cache")
    assert_transcribes_as_scored(run, tone_corpus)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["whisper", "w2v-bert"])
def test_tuning_in_bf16_never_extracts_features_under_autocast(kind, workspace, monkeypatch):
    under_autocast, encode = [], FrozenEncoder.__call__

    def encoding(encoder, waveforms):
        under_autocast.append(torch.is_autocast_enabled("cpu"))
        return encode(encoder, waveforms)

    monkeypatch.setattr(FrozenEncoder, "__call__", encoding)
    workspace(kind, **QUICK | {"precision": "bf16"}, steps=2, tuned_layers=1, tuned_epochs=1).run("train", "evaluate")
    assert set(under_autocast) == {False}


@pytest.mark.slow
def test_the_frozen_layers_are_loaded_once_and_leave_memory_before_tuning(workspace, monkeypatch):
    weights, held = [], []
    load, loop = FrozenEncoder.__init__, Loop.run

    def loading(encoder, *arguments):
        load(encoder, *arguments)
        weights.append([weakref.ref(weight) for weight in encoder.network.parameters()])

    def looping(phase):
        held.append(any(weight() is not None for weight in weights[0]))
        return loop(phase)

    monkeypatch.setattr(FrozenEncoder, "__init__", loading)
    monkeypatch.setattr(Loop, "run", looping)
    workspace("w2v-bert", **QUICK, epochs=1, tuned_layers=1, tuned_epochs=1).run("train")
    assert (len(weights), held) == (1, [True, False])


@pytest.mark.slow
def test_only_tuning_hears_perturbed_copies(workspace, monkeypatch):
    heard, loop, augment = [], Loop.run, Augmenter.__call__
    monkeypatch.setattr(Loop, "run", lambda phase: heard.append(set()) or loop(phase))
    monkeypatch.setattr(Augmenter, "__call__", lambda *given: heard[-1].add(given[2].microphone) or augment(*given))
    workspace("whisper", **QUICK, epochs=1, tuned_layers=1, tuned_epochs=1, tuned_copies=2).run("train")
    assert heard == [set(), {1, 2}]


@pytest.mark.parametrize(
    ("errors", "replaces"),
    [([2] * 20, False), ([0] + [2] * 19, False), ([0, 4] * 9 + [2, 0], False), ([1] * 10 + [2] * 10, True)],
)
def test_the_usual_choice_gives_way_only_to_more_than_luck(errors, replaces):
    written = ["a" * (9 - count) for count in errors]
    assert (sure_gain(["a" * 9] * 20, ["a" * 7] * 20, written, ["cer"]) > 0) == replaces


def test_errors_gathered_in_fewer_words_are_a_gain():
    texts = [[text] * 9 for text in ("abc def", "xbc xef", "xxc def")]
    assert sure_gain(*texts, ["cer", "wer"]) > 0 > sure_gain(*texts, ["cer"])


def test_one_valid_clip_is_enough_to_show_a_ruined_model():
    assert sure_gain(["a long sentence"], [""], ["a long sentence"], ["cer"]) > 0


@pytest.mark.slow
def test_tuning_is_kept_although_valid_is_worse_by_one_letter(workspace, monkeypatch):
    outcomes, run_phase = [], Training._run

    def scripted(training, *arguments):
        texts = [clip.reference for clip in training.valid]
        written = [texts[0] + "aa", *texts[1:]] if not outcomes else [texts[0], texts[1] + "aaa", *texts[2:]]
        outcome = run_phase(training, *arguments)
        outcomes.append(outcome._replace(hypotheses=written, scores=outcome.scores | {"cer": 0.1 + len(outcomes) / 99}))
        return outcomes[-1]

    monkeypatch.setattr(Training, "_run", scripted)
    run = workspace("whisper", **QUICK, epochs=1, tuned_layers=1, tuned_epochs=1).run("train")
    assert run.summary()["best_step"] == outcomes[1].best_step > outcomes[0].best_step


@pytest.mark.slow
def test_tuning_that_does_harm_is_undone(workspace):
    run = workspace("w2v-bert", **QUICK, epochs=3, tuned_layers=1, tuned_epochs=1, tuned_lr=30.0).run(
        "train", "evaluate"
    )
    assert run.summary()["best_step"] <= 36 < run.summary()["steps"]
    assert run.metrics()["valid"]["cer"] == pytest.approx(run.summary()["validation"]["cer"], abs=1e-4)


@pytest.mark.slow
def test_joint_decoding_follows_ctc_where_the_decoder_would_loop(workspace, tone_corpus):
    run = workspace("whisper", **QUICK, epochs=6).run("train")
    saved = open_model(run.paths.model, torch.device("cpu"))
    choice = saved.config.decoder
    assert choice.valid_cer[choice.name] == min(choice.valid_cer.values()) < 0.1
    assert choice.valid_cer["attention"] > 1
    outputs = Engine.of(saved).outputs([tiny.tones("abc dea"), tiny.tones("eb ca")])
    joint = replace(choice, name="joint", ctc_weight=0.8, forbidden=r"[\p{N}\p{S}]")
    assert build_decoder(saved.model, saved.config, joint, saved.search)(outputs) == ["abc dea", "eb ca"]


@pytest.mark.slow
def test_a_model_that_training_ruined_transcribes_as_it_did_before(workspace, tone_corpus):
    start = workspace("wav2vec2", method="full", lr=4e-3, epochs=8, batch_size=2).run("train", "evaluate")
    run = workspace("wav2vec2", lr=1e-9).set(model=start.paths.model, evaluate={"untrained": True})
    scores = run.run("train", "evaluate").metrics()["test"]
    assert run.summary()["decoder"]["name"] == "untrained"
    assert scores["cer_final"] == scores["cer_untrained"] == start.metrics()["test"]["cer"] < scores["cer"]
    assert_transcribes_as_scored(run, tone_corpus)


@pytest.mark.slow
def test_audio_is_prepared_for_transcribing_as_it_was_for_training(workspace, tone_corpus, tmp_path):
    run = workspace("whisper", **QUICK, epochs=6).set(preprocess={"normalize": True}).run("preprocess", "train")
    soundfile.write(tmp_path / "faint.wav", tiny.tones("abc dea") / 100, 16000, "FLOAT")
    saved = open_model(run.paths.model, torch.device("cpu"))
    loud, faint = Engine.of(saved).outputs([tiny.tones("abc dea"), tiny.tones("abc dea") / 10])
    np.testing.assert_allclose(loud.log_probs, faint.log_probs, atol=0.02)
    assert allograph.load(run.paths.model).transcribe(tmp_path / "faint.wav") == "abc dea"


@pytest.mark.slow
def test_noise_costs_one_more_pass_and_only_over_training_clips(workspace, monkeypatch):
    workspace("wav2vec2").run("train")
    encoded, encode = [], FrozenEncoder.__call__
    monkeypatch.setattr(FrozenEncoder, "__call__", lambda self, clips: encoded.extend(clips) or encode(self, clips))
    workspace("wav2vec2", noise="synthetic", epochs=4).run("train")
    assert 18 < len(encoded) <= 24
    with pytest.raises(UserError, match="no folder of audio files"):
        workspace("wav2vec2", noise="nowhere").run("train")


@pytest.fixture(scope="module")
def few_labels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    tiny.save_corpus(folder / "few", sizes=(("train", 4), ("valid", 7), ("test", 5)))
    tiny.save_corpus(folder / "tapes", sizes=(("tape", 30),), seed=3)
    (folder / "tapes/manifest.tsv").unlink()
    (folder / "card.yaml").write_text(json.dumps({"sources": ["few", {"path": "tapes", "role": "unlabelled"}]}))
    return Workspace(folder / "run", corpus=folder / "card.yaml", evaluate={"untrained": False}).run(*PREPARE)


@pytest.mark.slow
def test_a_good_teacher_lifts_a_student_and_a_kill_in_its_phase_changes_nothing(
    few_labels, pretrained, monkeypatch, stock_head
):
    train = {**QUICK, "epochs": 2, "save_steps": 2, "teacher": RELEASED / "probe"}
    run = few_labels.set(model=pretrained("w2v-bert"), train=train).run("train", "evaluate")
    outcome, unbroken = run.summary()["self_training"], run.weights()
    # One of the thirty tapes is a held-out clip, and is left out.
    assert (outcome["teacher"], outcome["clips"], outcome["kept"]) == ("probe", 29, True)
    assert outcome["valid_cer_after"] < outcome["valid_cer_before"] / 2
    assert run.metrics()["valid"]["cer_final"] == pytest.approx(outcome["valid_cer_after"], abs=1e-4)
    assert run.metrics().keys() == {"format", "valid", "test"}

    steps, step = [], Loop._step

    def dying(loop, *arguments):
        steps.append(loop.progress.step)
        if len(steps) == 10:
            raise KeyboardInterrupt
        return step(loop, *arguments)

    monkeypatch.setattr(Loop, "_step", dying)
    with pytest.raises(KeyboardInterrupt):
        run.run("train")
    run.run("train")
    assert steps[9:11] == [5, 4]
    torch.testing.assert_close(run.weights(), unbroken, atol=0, rtol=0)


@pytest.mark.slow
def test_a_student_that_is_no_better_on_valid_is_not_kept(few_labels, pretrained, monkeypatch):
    label = self_training.pseudo_labels
    wrong = lambda *given: [found._replace(text="e e e") for found in label(*given)]  # noqa: E731
    monkeypatch.setattr(self_training, "pseudo_labels", wrong)
    run = few_labels.set(
        model=pretrained("w2v-bert"), train={**QUICK, "epochs": 6, "teacher": None, "save_steps": None}
    )
    outcome = run.run("train", "evaluate").summary()["self_training"]
    assert (outcome["teacher"], outcome["kept"]) == ("itself", False)
    assert run.metrics()["valid"]["cer_final"] == pytest.approx(outcome["valid_cer_before"], abs=1e-4)


def test_a_teacher_without_unlabelled_audio_is_refused_before_training(workspace):
    with pytest.raises(UserError, match="no source with `role: unlabelled`"):
        workspace("wav2vec2", teacher=RELEASED / "probe").run("train")
