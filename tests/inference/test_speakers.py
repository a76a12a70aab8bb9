import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from allograph.annotation import files
from allograph.audio.files import read_audio
from allograph.cli import main
from allograph.core.errors import UserError
from allograph.corpus.layouts.synthesis import Utterance, synthesise
from allograph.inference.speakers import Voices
from tests.inference.recordings import PROBE

SENTENCES = [
    "the river was higher than anyone could remember",
    "we walked home along the old railway line",
    "she put the bread on the table and sat down",
    "nobody knows why the bells stopped ringing",
    "my uncle keeps goats behind the church",
    "it will be dark before we reach the village",
]
VOICES = {"ana": ("en-us+f3", 160, 60), "ben": ("en-us", 170, 35), "stranger": ("en-us+f5", 160, 99)}
PAUSE = np.zeros(4000, np.float32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voices")
    said = [Utterance(f"{name}{n}.wav", text, *how) for name, how in VOICES.items() for n, text in enumerate(SENTENCES)]
    synthesise(said, folder, 99)
    rows = [f"{name}{n}.wav\t{name}" for name in ("ana", "ben") for n in range(4)]
    (folder / "named.tsv").write_text("\n".join(["path\tspeaker", *rows]))
    return folder


@pytest.fixture(scope="module")
def voices(folder):
    return Voices.in_corpus(folder / "named.tsv", "en")


def conversation(folder, *clips):
    """The samples, and the time at which each clip starts."""
    parts = [np.concatenate([np.trim_zeros(read_audio(folder / f"{clip}.wav")), PAUSE]) for clip in clips]
    return np.concatenate(parts), np.cumsum([0, *map(len, parts[:-1])]) / 16000


@pytest.mark.parametrize("noise", [0, 0.01])
def test_an_utterance_is_cut_where_the_speaker_changes(folder, voices, noise):
    samples, starts = conversation(folder, "ana4", "ben4", "ben5", "ana5")
    turns = voices.turns(samples + np.random.default_rng(0).normal(0, noise, len(samples)))
    assert [turn.speaker for turn in turns] == ["ana", "ben", "ana"]
    assert [turn.start / 16000 for turn in turns] == pytest.approx(starts[[0, 1, 3]], abs=0.3)


def test_a_stranger_two_at_once_and_silence_get_no_name(folder, voices):
    ana, ben = (read_audio(folder / name)[:32000] for name in ("ana4.wav", "ben5.wav"))
    assert [voices.name(clip) for clip in (ana, ben)] == ["ana", "ben"]
    unnamed = read_audio(folder / "stranger4.wav"), ana / ana.std() + ben / ben.std(), PAUSE, PAUSE[:0]
    assert [voices.name(clip) for clip in unnamed] == [None] * 4


def test_one_named_line_of_one_speaker_is_enough(folder):
    voices = Voices.in_spans([(folder / "ben0.wav", 0, 9, "ben")])
    assert voices.name_spans([(folder / f"{name}4.wav", 0, 9) for name in ("ben", "ana")]) == ["ben", None]
    with pytest.raises(UserError, match="holds speech"):
        Voices.of([("ben", PAUSE)])


def transcribed(capsys, folder, recording, *options):
    assert (
        main(
            ["transcribe", PROBE, str(recording), "--speakers", str(folder / "named.tsv"), "--cut", "speech", *options]
        )
        == 0
    )
    return capsys.readouterr().out


def speakers(printed):
    names = [segment["speaker"] for segment in json.loads(printed)["segments"]]
    return [name for at, name in enumerate(names) if not at or names[at - 1] != name]


def test_transcribe_names_each_segment_and_writes_a_tier_for_each_speaker(folder, tmp_path, capsys):
    soundfile.write(talk := tmp_path / "talk.wav", conversation(folder, "ben4", "ana4", "stranger5", "ben5")[0], 16000)
    assert speakers(transcribed(capsys, folder, talk, "--format", "jsonl")) == ["ben", "ana", None, "ben"]
    assert [line.split("\t")[1] for line in transcribed(capsys, folder, talk).splitlines()] == [
        "ben",
        "ana",
        "unknown",
        "ben",
    ]
    transcribed(capsys, folder, talk, "--format", "elan")
    assert {tier.speaker for tier in files.read(talk.with_suffix(".eaf")).transcripts()} == {"ana", "ben", None}


def test_a_channel_of_ones_own_outranks_the_voice(folder, tmp_path, capsys):
    samples, starts = conversation(folder, "ana4", "ben4", "ana5", "stranger5", "ben5")
    is_right = np.isin(np.searchsorted(starts, np.arange(len(samples)) / 16000, "right"), [2, 5])
    soundfile.write(tmp_path / "talk.wav", np.column_stack([samples * ~is_right, samples * is_right]), 16000)
    assert speakers(transcribed(capsys, folder, tmp_path / "talk.wav", "--format", "jsonl")) == [
        "ana",
        "ben",
        "ana",
        "ben",
    ]


def test_a_corpus_that_names_no_speaker_is_refused(folder):
    (folder / "nameless.tsv").write_text("path\ttext\nana0.wav\tthe river\n")
    with pytest.raises(UserError, match="names 0 speakers"):
        Voices.in_corpus(Path(folder / "nameless.tsv"), "en")
