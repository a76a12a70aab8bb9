import numpy as np
import pytest
import soundfile

from allograph.audio import augmentation
from allograph.audio.augmentation import CLEAN, Augmenter, View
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
