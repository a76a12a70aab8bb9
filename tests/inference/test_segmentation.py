import numpy as np
import pytest

from allograph.annotation.transcript import Word
from allograph.audio.files import read_audio
from allograph.corpus.layouts.synthesis import Utterance, synthesise
from allograph.inference.segmentation import Loudness, divided, pieces, segmentation_for
from tests import tiny

RATE = 16000


@pytest.fixture(scope="module")
def spoken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spoken")
    synthesise([Utterance("a.wav", "the river was higher than anyone could remember", "en-us", 170, 50)], folder, 9)
    return read_audio(folder / "a.wav")


def noise(seconds, level=0.1):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype(np.float32)


def music(seconds):
    time = np.arange(RATE // 2) / RATE
    roots = np.random.default_rng(0).choice([220, 262, 294, 330, 392], 2 * seconds)
    chords = [sum(np.sin(2 * np.pi * root * step * time) for step in (1, 1.25, 1.5, 2)) for root in roots]
    return np.concatenate([0.1 * chord * np.exp(-3 * time) for chord in chords]).astype(np.float32)


@pytest.mark.parametrize("count", [8, 40])
@pytest.mark.parametrize("gain", [1, 0.005])
def test_each_sentence_is_a_piece_whatever_the_blocks(spoken, count, gain):
    one = np.pad(spoken, 4000)
    recording = gain * (np.tile(one, count) + noise(count * len(one) / RATE, 0.002))
    found = list(pieces(np.array_split(recording, 13), "speech"))
    assert [(start, len(piece)) for start, piece in pieces([recording], "speech")] == [(s, len(p)) for s, p in found]
    assert len(found) == count
    for number, (start, piece) in enumerate(found):
        assert start <= number * len(one) + 5600 < (number + 1) * len(one) - 5600 <= start + len(piece)
        assert np.array_equal(piece, recording[start : start + len(piece)])


@pytest.mark.parametrize("sound", [music(10), music(70), noise(2), noise(40), np.zeros(RATE, np.float32)], ids=len)
def test_music_and_noise_give_nothing(sound):
    assert list(pieces([sound], "speech")) == []


def test_music_around_a_sentence_is_left_out(spoken):
    ((start, piece),) = pieces([np.concatenate([music(6), spoken, music(6)])], "speech")
    assert 5.3 * RATE < start <= 6.1 * RATE
    assert len(piece) < len(spoken) + 1.5 * RATE


def test_a_clip_of_a_sentence_or_of_a_faint_word_stays_whole(spoken):
    for clip in (np.pad(np.tile(spoken, 3), RATE), np.pad(tiny.tones("a"), 4000) / 100):
        ((start, piece),) = pieces([clip], "speech")
        assert start == 0
        assert np.array_equal(piece, clip)


def test_speech_without_a_pause_is_still_cut(spoken):
    found = list(pieces([np.tile(spoken[2000:-3000], 30)], "speech"))
    assert max(len(piece) for _, piece in found) <= 16 * RATE
    assert sum(len(piece) for _, piece in found) >= 0.99 * 30 * (len(spoken) - 5000)


def test_words_are_divided_at_clear_pauses():
    spans = [(0.5, 1.2), (1.3, 2.0), (2.5, 3.8), (4.8, 5.0)]
    segments = divided(0, 6, [Word(name, *span, 1.0) for name, span in zip("abcd", spans, strict=True)])
    assert [segment[:3] for segment in segments] == [(0.25, 2.25, "a b"), (2.25, 4.05, "c"), (4.55, 5.25, "d")]


def test_a_model_of_what_the_detector_cannot_hear_is_cut_by_loudness(spoken):
    assert segmentation_for([spoken]) == "speech"
    assert segmentation_for([music(3)]) == "loudness"


@pytest.mark.parametrize("decibels", [-36, -48])
def test_a_quiet_speaker_beside_a_loud_one_is_heard(spoken, decibels):
    turn = np.pad(spoken, 2400)
    recording = np.tile(np.concatenate([turn, turn * 10 ** (decibels / 20)]), 12)
    kept = np.zeros(len(recording), bool)
    for start, piece in pieces([recording], "speech"):
        kept[start : start + len(piece)] = True
    assert kept.reshape(12, 2, -1)[:, 1, np.abs(turn) > 0.02].mean() > 0.98


def test_loud_sound_that_is_not_speech_is_reported_but_not_pauses_or_noise(spoken):
    recording = np.concatenate([spoken, np.zeros(3 * RATE), noise(6), np.zeros(2 * RATE), spoken, np.zeros(30 * RATE)])
    loudness, blocks = Loudness(), np.array_split(recording + noise(len(recording) / RATE, 0.001), 7)
    heard = [(at / RATE, (at + len(piece)) / RATE) for at, piece in pieces(loudness.measuring(blocks), "speech")]
    start = len(spoken) / RATE + 3
    assert loudness.sound_outside(heard) == [pytest.approx((start, start + 6), abs=0.2)]
