"""Every family through the real stages, as tiny random models of the real classes."""

import shutil

import numpy as np
import pytest
import soundfile
import torch
import transformers
from safetensors.torch import load_file

import allograph
from allograph.core.errors import UserError
from allograph.core.stages import MODEL_FILES
from allograph.inference.engine import Engine
from allograph.models.config import read_config
from allograph.models.folder import model_digest, model_files
from allograph.models.saved import open_plain
from allograph.settings.evaluate import EvaluateSettings
from tests import tiny
from tests.models.test_tuned_paths import built

# Each class is trained both ways, by one of its kinds.
WITH_LORA = ["xls-r", "wavlm", "w2v-bert-adapter", "whisper-v3"]


def stock_transcripts(run, corpus, **options):
    pipeline = transformers.pipeline("automatic-speech-recognition", str(run.paths.model), device="cpu")
    clips = [soundfile.read(corpus / f"test{number}.wav", dtype="float32")[0] for number in range(5)]
    return sorted(" ".join(pipeline(clip, **options)["text"].split()) for clip in clips)


def plain_transcripts(run, corpus, **settings):
    """What the evaluate stage scores as `cer`, without its other decoders and splits."""
    saved = open_plain(run.paths.model, EvaluateSettings(**settings), torch.device("cpu"))
    clips = [soundfile.read(corpus / f"test{number}.wav", dtype="float32")[0] for number in range(5)]
    return sorted(saved.decoder(Engine.of(saved).outputs(clips)))


def own_transcripts(run):
    return sorted(row["hypothesis"] for row in run.predictions() if row["split"] == "test")


@pytest.mark.parametrize("kind", ["wav2vec2", "mms", "wavlm", "w2v-bert-adapter", "omnilingual", "whisper-v3"])
def test_a_probe_learns_and_works_when_moved_away_from_its_cache(kind, workspace, tone_corpus, tmp_path):
    run = workspace(kind, epochs=8, batch_size=2, mask_time=0.0, speeds=[1.0]).run("train", "evaluate")
    assert run.metrics()["test"]["cer"] < 0.3
    assert run.summary()["learned"]
    assert run.metrics()["valid"]["cer"] == pytest.approx(run.summary()["validation"]["cer"], abs=1e-4)

    shutil.rmtree(tmp_path / "cache")
    model = allograph.load(run.paths.model.rename(tmp_path / "moved"))
    assert sorted(model.transcribe(tone_corpus / f"test{n}.wav") for n in range(5)) == own_transcripts(run)


@pytest.mark.parametrize(("kind", "method"), [(kind, "lora" if kind in WITH_LORA else "full") for kind in tiny.KINDS])
def test_the_stock_pipeline_gives_our_transcripts(kind, method, workspace, tone_corpus):
    run = workspace(kind, method=method, epochs=4, lr=4e-3, batch_size=2, eval_steps=24, whisper_padding="sampled")
    first, last = run.run("train").curve()
    assert last["train_loss"] < first["train_loss"]
    transcripts = plain_transcripts(run, tone_corpus)
    assert any(transcripts)
    assert stock_transcripts(run, tone_corpus) == transcripts
    assert not any("lora" in name for name in run.weights())
    if kind == "whisper":
        searched = stock_transcripts(run, tone_corpus, generate_kwargs={"num_beams": 3, "max_new_tokens": 9})
        assert plain_transcripts(run, tone_corpus, beams=3, max_tokens=9) == searched
    elif kind in ("wav2vec2", "xls-r", "w2v-bert-adapter"):
        # The export, with any adapters merged, is the model that validation chose.
        assert run.run("evaluate").metrics()["valid"]["cer"] == pytest.approx(
            run.summary()["validation"]["cer"], abs=1e-4
        )


def test_a_looping_whisper_is_stopped_as_the_stock_pipeline_stops_it(workspace, tone_corpus):
    run = workspace("whisper", method="full", steps=1, lr=1e-8).run("train")
    guarded = plain_transcripts(run, tone_corpus)
    assert guarded == stock_transcripts(run, tone_corpus)
    looping = plain_transcripts(run, tone_corpus, no_repeat_ngram=0)
    assert guarded != looping == stock_transcripts(run, tone_corpus, generate_kwargs={"no_repeat_ngram_size": 0})


@pytest.mark.parametrize("method", ["probe", "full"])
@pytest.mark.parametrize("kind", ["wav2vec2", "w2v-bert-adapter", "whisper"])
def test_audio_of_any_length_gives_finite_outputs_for_its_whole_duration(kind, method, pretrained):
    model = built(pretrained(kind), method=method)
    for samples in (1, 399, 400, 401, 3000, 29 * 16000 + 1, 30 * 16000):
        waveform = np.random.default_rng(0).normal(0, 0.1, samples).astype(np.float32)
        (output,) = model.outputs([model.inputs(waveform)], [None])
        assert 0 < output.frames == pytest.approx(samples / 16000 / output.frame_seconds, abs=6)
        if output.log_probs is None:
            assert output.encoded().states.isfinite().all()
        else:
            np.testing.assert_allclose(np.exp(output.log_probs).sum(1), np.ones(output.frames), rtol=1e-4)


@pytest.mark.parametrize("kind", ["wav2vec2", "w2v-bert", "whisper"])
def test_a_probe_hears_all_of_a_clip_longer_than_whispers_window(kind, pretrained):
    model = built(pretrained(kind), method="probe")
    assert len(model.inputs(np.tile(tiny.tones("abcd "), 80)).frames) == pytest.approx(56 * 50, abs=6)


def test_every_method_saves_the_same_file_names_and_leaves_a_users_files_alone(workspace):
    run = workspace("hubert", steps=1, method="full")
    folder = run.run("train").paths.model
    mine, before = [folder / "speakers.json", folder / "base/mine.txt"], model_digest(folder)
    for path in mine:
        path.write_text("mine")
    assert model_digest(folder) == before
    for method in "probe", "lora":
        run.set(train={"method": method}).run("train")
        assert {path for path in folder.rglob("*") if path.is_file()} == {*mine, *map(folder.joinpath, MODEL_FILES)}
        assert ("base/model.safetensors" in model_files(folder)) == (method == "probe")

    (folder / "allograph.json").write_text('{"format": 3, "lang": "en", "script": "native", "units": 5}')
    with pytest.raises(UserError, match="damaged: its method is missing"):
        read_config(folder)
    (folder / "allograph.json").unlink()
    with pytest.raises(UserError, match="not allograph's"):
        run.run("train")


@pytest.mark.parametrize("kind", ["wav2vec2", "mms"])
def test_extending_a_vocabulary_keeps_ids_rows_and_transcripts(kind, workspace, pretrained):
    published = workspace(kind, epochs=0).run("train", "evaluate")
    extended = workspace(kind, epochs=0, method="full", vocabulary="extend").run("train", "evaluate")
    assert own_transcripts(extended) == own_transcripts(published)
    assert any(own_transcripts(published))

    vocabulary = transformers.AutoTokenizer.from_pretrained(extended.paths.model).get_vocab()
    assert sorted(vocabulary, key=vocabulary.get) == ["<pad>", "<s>", "</s>", "<unk>", "|", *"ABCDE"]
    old = load_file(pretrained(kind) / "model.safetensors")["lm_head.weight"]
    assert torch.equal(extended.weights()["lm_head.weight"][:8], old)


def test_an_extended_model_learns_its_new_letters(workspace, tone_corpus):
    run = workspace("wav2vec2", method="full", vocabulary="extend", epochs=10, lr=3e-3, batch_size=2)
    run.run("train", "evaluate")
    assert {"d", "e"} <= set("".join(own_transcripts(run)))
    assert stock_transcripts(run, tone_corpus) == own_transcripts(run)


def test_frozen_parts_do_not_move_and_cut_layers_are_gone(workspace, pretrained):
    run = workspace("xls-r", method="full", layers=2, freeze_layers=1, head_steps=0, lr=1e-2, batch_size=4).run("train")
    before, after = load_file(pretrained("xls-r") / "model.safetensors"), run.weights()
    moved = {name for name in after if name in before and not torch.equal(before[name], after[name])}
    assert moved
    assert all(".layers.1." in name or "encoder.layer_norm" in name for name in moved)
    assert not any(".encoder.layers.2." in name for name in after)


@pytest.mark.parametrize("kind", ["wav2vec2", "xls-r"])
def test_the_front_end_can_be_trained(kind, workspace, pretrained):
    run = workspace(kind, method="full", freeze_front_end=False, head_steps=0, batch_size=4).run("train")
    name = "wav2vec2.feature_extractor.conv_layers.0.conv.weight"
    assert not torch.equal(run.weights()[name], load_file(pretrained(kind) / "model.safetensors")[name])


def test_the_first_phase_trains_the_output_layer_alone(workspace, pretrained):
    after = workspace("xls-r", method="full", steps=3, head_steps=3).run("train").weights()
    before = load_file(pretrained("xls-r") / "model.safetensors")
    assert after["lm_head.weight"].any()
    assert all(torch.equal(before[name], after[name]) for name in after if name in before)


def test_parts_can_come_from_other_checkpoints(workspace, pretrained, tmp_path):
    bare = tmp_path / "bare"
    bare.mkdir()
    for name in ("model.safetensors", "generation_config.json"):
        shutil.copy(pretrained("whisper") / name, bare)
    run = workspace("whisper", method="full").set(model=bare)
    for part, complaint in (
        ("config", "config_from"),
        ("feature_extractor", "extractor_from"),
        ("tokenizer", "r_from"),
    ):
        with pytest.raises(UserError, match=complaint):
            run.run("train")
        run.set(train={f"{part}_from": pretrained("whisper")})
    assert run.run("train").summary()["steps"] > 0


def test_weights_that_do_not_fit_are_refused_not_replaced_by_random_ones(workspace, pretrained):
    with pytest.raises(UserError, match="do not fit its configuration"):
        workspace("hubert", config_from=pretrained("wavlm")).run("train")


@pytest.mark.parametrize(
    ("kind", "train", "message"),
    [
        ("w2v-bert", {"epochs": 0}, "cannot transcribe until it is trained"),
        ("hubert", {"method": "full", "vocabulary": "extend"}, "needs a trained CTC output layer"),
        ("whisper", {"layers": 9}, "Use 1 to 2"),
        ("whisper", {"method": "full", "whisper_language": "xx"}, "Use one of: de, en"),
        ("whisper", {"min_label_length": 99}, "24 with fewer labels"),
    ],
)
def test_an_impossible_request_says_what_to_do(kind, train, message, workspace):
    with pytest.raises(UserError, match=message):
        workspace(kind, **train).run("train")


def test_fp16_is_refused_on_a_cpu(workspace, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    with pytest.raises(UserError, match="needs a GPU"):
        workspace("whisper", precision="fp16").run("train")
