import json
import re
import shutil

import numpy as np
import pympi
import pytest
import soundfile
import soxr

import allograph
from allograph.cli import main
from allograph.cli.recordings import SUFFIXES
from allograph.corpus.clips import read_clips
from tests import tiny
from tests.inference.recordings import PROBE, SAVED, long_recording
from tests.workspace import Workspace


@pytest.mark.parametrize("kind", ["probe", "ctc", "whisper"])
def test_models_saved_by_earlier_versions_still_write_the_same(kind, tmp_path):
    assert {path.suffix for path in (SAVED / kind).rglob("*.*")} <= {".json", ".safetensors", ".md"}
    model = allograph.load(SAVED / kind)
    for spoken, written in json.loads((SAVED / "transcripts.json").read_text())[kind].items():
        soundfile.write(tmp_path / "clip.wav", tiny.tones(spoken), 16000)
        assert model.transcribe(tmp_path / "clip.wav") == written != ""


def test_loading_runs_no_code_and_refuses_a_newer_format(tmp_path):
    folder = shutil.copytree(SAVED / "ctc", tmp_path / "model")
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = ["AutoConfig", "AutoModel", "AutoModelForCTC", "AutoFeatureExtractor"]
    for name in ("config.json", "preprocessor_config.json"):
        content = json.loads((folder / name).read_text()) | {"auto_map": dict.fromkeys(classes, "custom.Anything")}
        (folder / name).write_text(json.dumps(content))
    allograph.load(folder)
    assert not (tmp_path / "ran").exists()
    (folder / "allograph.json").write_text('{"format": 99}')
    with pytest.raises(ValueError, match="Upgrade allograph"):
        allograph.load(folder)


def test_an_unreadable_file_is_reported_and_the_rest_go_on(tmp_path, capsys):
    soundfile.write(tmp_path / "a.flac", tiny.tones("abc de"), 16000)
    (tmp_path / "b.wav").write_text("not audio")
    soundfile.write(tmp_path / "c.wav", np.repeat(tiny.tones("bad cab"), 3)[:, None] * [1, 1], 48000)
    assert main(["transcribe", PROBE, str(tmp_path), "missing.wav"]) == 1
    printed = capsys.readouterr()
    assert [line.split("\t")[0] for line in printed.out.splitlines()] == [
        str(tmp_path / n) for n in ("a.flac", "c.wav")
    ]
    assert printed.out.startswith(f"{tmp_path / 'a.flac'}\tabc de\n")
    assert "b.wav" in printed.err
    assert "missing.wav does not exist" in printed.err


def test_a_long_recording_is_cut_between_its_sentences(tmp_path, capsys):
    spoken = long_recording(tmp_path / "story.wav")
    assert main(["transcribe", PROBE, str(tmp_path / "story.wav"), "--format", "jsonl"]) == 0
    segments = json.loads(capsys.readouterr().out)["segments"]
    assert len(segments) == len(spoken)
    for segment, (_, start, end) in zip(segments, spoken, strict=True):
        assert start - 0.5 < segment["start"] <= start + 0.03
        assert end - 0.03 <= segment["end"] < end + 0.5


@pytest.mark.parametrize("format", ["elan", "textgrid"])
def test_a_corrected_draft_comes_back_as_training_data(format, tmp_path):
    spoken = long_recording(tmp_path / "field work" / "story.wav", 12)
    assert main(["transcribe", PROBE, str(tmp_path / "field work"), "--format", format]) == 0
    draft = tmp_path / "field work" / f"story{SUFFIXES[format]}"
    corrected = [f"{text} ž" for text, _, _ in spoken]
    if format == "elan":
        document = pympi.Eaf(str(draft))
        annotations = document.get_annotation_data_for_tier("transcription")
        document.remove_all_annotations_from_tier("transcription")
        for (start, end, _), text in zip(sorted(annotations), corrected, strict=True):
            document.add_annotation("transcription", start, end, text)
        document.to_file(draft)
    else:
        texts = iter(corrected)
        draft.write_text(
            re.sub(r'text = "[^"]+"', lambda _: f'text = "{next(texts)}"', draft.read_text(), count=len(spoken)),
            "utf-8",
        )
    saved = draft.read_bytes()
    assert main(["transcribe", PROBE, str(tmp_path / "field work"), "--format", format]) == 0
    assert draft.read_bytes() == saved

    moved = (tmp_path / "field work").rename(tmp_path / "elsewhere")
    run = Workspace(tmp_path / "run", corpus=moved)
    clips = read_clips(run.run("download").paths.corpus)
    assert sorted(clip.text for clip in clips) == sorted(corrected)
    for clip in clips:
        energy = np.square(clip.waveform()).sum()
        assert energy == pytest.approx(np.square(tiny.tones(clip.text[:-2])).sum(), rel=0.01)


@pytest.mark.parametrize("format", SUFFIXES)
def test_an_uncorrected_draft_is_no_reference(format, tmp_path, capsys):
    long_recording(tmp_path / "story.wav", 2)
    assert main(["transcribe", PROBE, str(tmp_path), "--format", format]) == 0
    with pytest.raises(SystemExit):
        main(["check", str(tmp_path), "--lang", "en"])
    assert "uncorrected draft" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["probe", "ctc", "whisper"])
def test_every_model_times_its_words_in_order(kind, tmp_path, capsys):
    soundfile.write(tmp_path / "a.wav", np.pad(tiny.tones("abc de"), 8000), 16000)
    assert main(["transcribe", str(SAVED / kind), str(tmp_path / "a.wav"), "--format", "jsonl"]) == 0
    (segment,) = json.loads(capsys.readouterr().out)["segments"]
    assert [word["word"] for word in segment["words"]] == segment["text"].split() != []
    times = [time for word in segment["words"] for time in (word["start"], word["end"])]
    assert [segment["start"], *times, segment["end"]] == sorted([0, *times, 1.84])
    for word in segment["words"]:
        assert word["start"] < word["end"]
        assert 0 <= word["confidence"] <= 1
        assert "".join(unit["unit"] for unit in word.get("units", [])) == ("" if kind == "whisper" else word["word"])


def test_a_folder_is_ranked_by_its_errors_and_finished_files_are_skipped(tmp_path, capsys):
    clean = tiny.tones("abc de bad cab")
    soundfile.write(tmp_path / "clean.wav", clean, 16000)
    soundfile.write(tmp_path / "garbled.wav", clean + tiny.tones("edb ca cde bba"), 16000)
    command = ["transcribe", PROBE, str(tmp_path), "--format", "elan"]
    assert main(command) == 0
    assert re.findall(r"\d\. .*?(\w+)\.wav", capsys.readouterr().err) == ["garbled", "clean"]
    (tmp_path / "clean.eaf").write_text("corrected")
    assert main(command) == 0
    assert "Skipped 2 files" in capsys.readouterr().err
    assert main(["transcribe", PROBE, str(tmp_path / "clean.wav"), "--format", "elan"]) == 1
    assert (tmp_path / "clean.eaf").read_text() == "corrected"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "srt", "--output", __file__], "needs a folder"),
        (["--format", "srt", "--output", f"{__file__}/inside"], "needs a folder"),
        (["--lang", "ko"], "Use one of: en"),
        (["--in-place", "--output", "elsewhere"], "Leave out"),
    ],
)
def test_impossible_options_are_refused(flags, message):
    with pytest.raises(SystemExit, match=message):
        main(["transcribe", PROBE, "a.wav", *flags])


def test_a_notebook_may_give_arrays_and_datasets_values(tmp_path):
    model, samples = allograph.load(PROBE), tiny.tones("abc de")
    soundfile.write(tmp_path / "a.wav", samples, 16000)
    fast = soxr.resample(samples, 16000, 44100)
    forms = [
        (fast, 44100),
        (44100, (np.stack([fast, fast], 1) * 32767).astype(np.int16)),
        {"array": np.stack([fast, fast]), "sampling_rate": 44100, "path": "gone.wav"},
        {"bytes": (tmp_path / "a.wav").read_bytes(), "path": None},
        tmp_path / "a.wav",
    ]
    assert model.transcribe(forms) == ["abc de"] * len(forms)
    assert model.transcribe(fast, 44100) == model.transcribe(samples.tolist(), sampling_rate=16000) == "abc de"
    assert [word.word for word in model.segments(forms[0])[0].words] == ["abc", "de"]
    for bad, message in ((samples, "needs its rate"), ((samples * np.nan, 16000), "not numbers"), (None, "no samples")):
        with pytest.raises(ValueError, match=message):
            model.transcribe(bad)


def test_jamo_is_composed_on_request(tmp_path, capsys):
    folder = shutil.copytree(PROBE, tmp_path / "model")
    for name, changes in (
        ("allograph.json", {'"en"': '"ko"', '"native"': '"jamo"'}),
        ("probe.json", {'"a"': '"ᄂ"', '"b"': '"ᅡ"'}),
    ):
        text = (folder / name).read_text(encoding="utf-8")
        for old, new in changes.items():
            text = text.replace(old, new)
        (folder / name).write_text(text, encoding="utf-8")
    soundfile.write(tmp_path / "a.wav", tiny.tones("abc de"), 16000)
    for flags, expected in (([], "\u1102\u1161c de"), (["--native"], "나c de")):
        main(["transcribe", str(folder), str(tmp_path / "a.wav"), *flags])
        assert capsys.readouterr().out.endswith(f"\t{expected}\n")
