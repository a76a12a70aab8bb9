import numpy as np
import pytest
import soundfile

from allograph.audio import augmentation
from allograph.audio.augmentation import CLEAN, Augmenter, View, perturbed_copies
from allograph.core.errors import UserError
from tests import tiny

CLIP = tiny.tones("abcde abcde")


def test_a_noisy_copy_is_the_same_each_time_and_differs_between_clips():
    augment = Augmenter()
    assert augment(CLIP, CLEAN, "a1") is CLIP
    noisy = augment(CLIP, View(noise=1), "a1")
    assert (noisy.shape, noisy.dtype) == (CLIP.shape, np.float32)
    assert np.array_equal(noisy, Augmenter()(CLIP, View(noise=1), "a1"))
    assert not np.array_equal(noisy, augment(CLIP, View(noise=1), "a2"))


def test_the_users_noise_is_added_at_the_stated_levels_and_names_the_cached_features(tmp_path, monkeypatch):
    monkeypatch.setattr(augmentation, "SHARE_REVERBERANT", 0)
    soundfile.write(tmp_path / "hum.wav", 0.5 * np.sin(np.arange(3200) * 2 * np.pi * 50 / 16000), 16000)
    augment = Augmenter([tmp_path / "hum.wav"])
    for name in range(10):
        added = augment(CLIP, View(noise=1), str(name)) - CLIP
        assert 4.9 < 20 * np.log10(CLIP.std() / added.std()) < 20.1
        assert np.abs(np.fft.rfft(added, 16000)).argmax() == 50
    assert augment.key != Augmenter().key


def test_reverberation_fills_the_silence_after_a_sound(monkeypatch):
    monkeypatch.setattr(augmentation, "SHARE_REVERBERANT", 1)
    monkeypatch.setattr(augmentation, "SIGNAL_TO_NOISE_DB", (200, 200))
    click = np.zeros(16000, np.float32)
    click[100] = 1
    heard = np.abs(Augmenter()(click, View(noise=1), "1"))
    assert heard.argmax() == 100
    assert heard[200:1000].mean() > 5 * heard[4000:].mean()
    assert heard[200:1000].mean() > 1e-4 > heard[:100].max()


def test_a_silent_noise_file_is_refused(tmp_path):
    soundfile.write(tmp_path / "quiet.wav", np.zeros(800), 16000)
    with pytest.raises(UserError, match=r"quiet.wav is silent"):
        Augmenter([tmp_path / "quiet.wav"])


def test_perturbed_copies_differ_in_speed_and_tone_and_are_the_same_each_time(monkeypatch):
    monkeypatch.setattr(augmentation, "SHARE_OF_COPIES_NOISY", 0.0)
    white = np.random.default_rng(0).standard_normal(32_000).astype(np.float32)
    slow, fast = (Augmenter()(white, view, "ab") for view in perturbed_copies(2))
    assert len(slow) > 1.1 * len(white) > 1.2 * len(fast)
    assert np.array_equal(slow, Augmenter(seed=5)(white, perturbed_copies(1)[0], "ab"))

    def band_levels(name):
        heard = Augmenter()(white, View(microphone=1), name)
        gains = np.abs(np.fft.rfft(heard)) / np.abs(np.fft.rfft(white))
        return np.array([20 * np.log10(np.median(band)) for band in np.array_split(gains, 40)])

    assert 3 < np.ptp(band_levels("ab")) < 25
    assert np.abs(band_levels("ab") - band_levels("cd")).max() > 3
