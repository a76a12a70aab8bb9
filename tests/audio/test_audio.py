import contextlib

import av
import numpy as np
import pytest
import soundfile

from allograph.audio import files
from allograph.audio.decoders import SEVERAL_TRACKS
from allograph.audio.files import (
    CANCELLING,
    INTEGER_SCALE,
    AudioError,
    is_nearly_silent,
    own_channels,
    read_audio,
    stream_audio,
)
from tests.corpus.kit import encode, pitch, tone, write, write_tone, write_two_channels
from tests.mutations import mutations

MAKERS = {
    "8k.wav": lambda path: write_tone(path, 3, rate=8000),
    "u8.wav": lambda path: write_tone(path, 3, rate=11_025, subtype="PCM_U8"),
    "24bit.wav": lambda path: write_tone(path, 3, rate=44_100, subtype="PCM_24"),
    "float.wav": lambda path: write_tone(path, 3, rate=48_000, subtype="FLOAT"),
    "a.aiff": lambda path: write_tone(path, 3),
    "a.flac": lambda path: write_tone(path, 3, rate=96_000),
    "a.ogg": lambda path: write_tone(path, 3, rate=22_050),
    "a.sph": lambda path: write_tone(path, 3, rate=8000, format="NIST", subtype="ULAW"),
    "large.wav": lambda path: write_tone(path, 3, format="RF64"),
    "a.w64": lambda path: write_tone(path, 3),
    "a.au": lambda path: write_tone(path, 3),
    "a.caf": lambda path: write_tone(path, 3),
    "variable.mp3": lambda path: write_tone(path, 3, rate=44_100, bitrate_mode="VARIABLE", compression_level=0.5),
    "a.webm": lambda path: encode(path, "libopus"),
    "a.aac": lambda path: encode(path, "aac"),
    "a.opus": lambda path: encode(path, "libopus"),
    "a.mp3": lambda path: encode(path, "libmp3lame"),
    "headerless.mp3": lambda path: encode(path, "libmp3lame", write_xing="0"),
    "a.m4a": lambda path: encode(path, "aac"),
    "streamable.mp4": lambda path: encode(path, "aac", movflags="faststart"),
}


def reason(path):
    with pytest.raises(AudioError, match=path.name) as caught:
        read_audio(path)
    return caught.value.reason


@pytest.mark.parametrize("name", MAKERS)
def test_every_format_gives_the_same_tone_at_16_khz(tmp_path, name):
    samples = read_audio(MAKERS[name](tmp_path / name))
    assert samples.dtype == np.float32
    assert len(samples) == pytest.approx(48_000, abs=1000)
    assert pitch(samples) == 440
    assert samples.std() == pytest.approx(tone().std(), rel=0.1)


@pytest.mark.parametrize("name", MAKERS)
def test_a_file_cut_off_part_way_is_refused(tmp_path, name):
    content = MAKERS[name](tmp_path / name).read_bytes()
    cut = write(tmp_path / name, content[: len(content) * 5 // 7])
    assert reason(cut) == ("unreadable audio" if name == "a.m4a" else "truncated audio")


@pytest.mark.parametrize("name", ["8k.wav", "24bit.wav", "float.wav", "large.wav", "a.w64", "a.aiff", "a.sph", "a.caf"])
def test_a_header_may_overstate_by_a_recorders_buffer_but_not_by_a_word(tmp_path, name):
    content = MAKERS[name](tmp_path / name).read_bytes()
    per_second = len(content) / 3
    nearly_whole = write(tmp_path / name, content[: -round(0.045 * per_second) - 1])
    assert len(read_audio(nearly_whole)) == pytest.approx(47_280, abs=100)
    assert reason(write(tmp_path / name, content[: -round(0.2 * per_second)])) == "truncated audio"


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
@pytest.mark.parametrize("default", [0, 1])
def test_of_several_tracks_the_default_one_is_read(tmp_path, name, default):
    with av.open(str(tmp_path / name), "w") as container:
        tracks = [container.add_stream("aac", rate=48_000, layout="mono") for _ in range(2)]
        tracks[default].disposition = av.stream.Disposition.default
        for track, hertz in zip(tracks, (300, 700), strict=True):
            frame = av.AudioFrame.from_ndarray(tone(1, hertz, 48_000)[None], format="flt", layout="mono")
            frame.rate, frame.pts = 48_000, 0
            container.mux([*track.encode(frame), *track.encode(None)])
    samples, mended = mend(tmp_path / name)
    assert (pitch(samples), mended) == ((300, 700)[default], {SEVERAL_TRACKS})


@pytest.mark.parametrize(
    ("ann", "bob", "expected"),
    [
        ((1, 0.2), (0.2, 1), {"ann": 0, "bob": 1}),
        ((0.02, 1), (0.1, 0.2), {"ann": 1, "bob": 0}),
        ((1, 0.9), (0.2, 0.2), {}),
        ((1, 0), (0.1, 0), {}),
    ],
)
def test_speakers_get_a_channel_only_where_each_has_a_microphone(tmp_path, ann, bob, expected):
    parts = [np.outer(tone(5, 300), ann), np.outer(tone(5, 700), bob), np.outer(tone(2, 300), ann)]
    hiss = np.random.default_rng(0).normal(0, 0.0002, (192_000, 2))
    soundfile.write(tmp_path / "a.wav", np.concatenate(parts) + hiss, 16_000)
    assert own_channels(tmp_path / "a.wav", {"ann": [(0, 5.5), (10, 11)], "bob": [(4.5, 10)], "cy": []}) == expected


def test_each_kind_of_bad_file_has_its_reason(tmp_path):
    soundfile.write(tmp_path / "nan.wav", np.array([0.1, np.nan] * 500), 16_000, "FLOAT")
    assert reason(tmp_path / "nan.wav") == "non-finite audio"
    assert reason(tmp_path / "absent.wav") == "missing audio"
    assert reason(write(tmp_path / "nothing.wav", b"")) == "empty audio"
    assert reason(write_tone(tmp_path / "header.wav", 0)) == "empty audio"
    assert reason(write(tmp_path / "page.wav", "<html>Not found</html>")) == "unreadable audio"


def test_a_playlist_is_not_followed(tmp_path):
    write_tone(tmp_path / "real.wav")
    assert reason(write(tmp_path / "list.mp4", "ffconcat version 1.0\nfile real.wav\n")) == "unreadable audio"


@pytest.mark.parametrize("length", [0xFFFFFFFF, 0x7FFFF000, 0])
def test_a_wav_written_to_a_pipe_is_whole(tmp_path, length):
    content = bytearray(write_tone(tmp_path / "a.wav").read_bytes())
    content[40:44] = length.to_bytes(4, "little")
    assert len(read_audio(write(tmp_path / "a.wav", bytes(content)))) == 8000


def test_the_content_decides_the_format_not_the_name(tmp_path):
    assert pitch(read_audio(encode(tmp_path / "a.mp3", "libmp3lame").rename(tmp_path / "a.wav"))) == 440


def test_channels_are_averaged_unless_one_is_chosen(tmp_path):
    path = write_two_channels(tmp_path / "call.wav")
    first, second = (np.concatenate(list(stream_audio(path, channel))) for channel in (0, 1))
    assert (pitch(first), pitch(second)) == (300, 700)
    np.testing.assert_allclose(read_audio(path), (first + second) / 2, atol=1e-4)


def test_a_long_recording_streams_in_small_blocks(tmp_path):
    blocks = list(stream_audio(write_tone(tmp_path / "a.wav", 30, rate=22_050)))
    assert max(map(len, blocks)) < 100_000
    assert sum(map(len, blocks)) == 30 * 16_000


def test_a_recording_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_RECORDING_HOURS", 1 / 3600)
    assert reason(write_tone(tmp_path / "a.wav", 2)) == "too long"
    assert reason(encode(tmp_path / "a.mp3", "libmp3lame")) == "too long"


def mend(path, channel=None):
    mended = set()
    return np.concatenate(list(stream_audio(path, channel, mended))), mended


@pytest.mark.parametrize("name", ["a.ogg", "a.opus", "a.mp3", "headerless.mp3", "variable.mp3", "a.aac"])
def test_files_joined_end_to_end_are_read_whole(tmp_path, name):
    first, second = (MAKERS[name](tmp_path / f"{part}{name}").read_bytes() for part in "12")
    assert len(read_audio(write(tmp_path / name, first + second))) == pytest.approx(96_000, abs=2500)


@pytest.mark.parametrize("place", [0, 0.5, 1])
def test_stray_bytes_in_an_mp3_are_skipped(tmp_path, place):
    content = encode(tmp_path / "a.mp3", "libmp3lame", id3v2_version="0").read_bytes()
    cut = round(place * len(content))
    samples = read_audio(write(tmp_path / "a.mp3", content[:cut] + b"not a frame " * 40 + content[cut:]))
    assert len(samples) == pytest.approx(48_000, abs=1500)


def test_an_mp3_whose_download_left_zeros_is_refused(tmp_path):
    content = encode(tmp_path / "a.mp3", "libmp3lame").read_bytes()
    assert (
        reason(write(tmp_path / "a.mp3", content[: len(content) // 2].ljust(len(content), b"\0"))) == "truncated audio"
    )


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts"])
def test_sound_that_starts_late_and_ends_early_keeps_its_place_in_a_video(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as container:
        video = container.add_stream("mpeg2video", rate=25, width=16, height=16)
        audio = container.add_stream("aac", rate=48_000, layout="mono")
        packets = [p for _ in range(100) for p in video.encode(av.VideoFrame(16, 16, "yuv420p"))] + video.encode(None)
        frame = av.AudioFrame.from_ndarray(tone(1, rate=48_000)[None], format="flt", layout="mono")
        frame.rate, frame.pts = 48_000, 72_000
        container.mux([*packets, *audio.encode(frame), *audio.encode(None)])
    assert np.argmax(np.abs(read_audio(tmp_path / name)) > 0.1) / 16_000 == pytest.approx(1.5, abs=0.05)


@pytest.mark.parametrize(("gains", "cancel"), [((1, -1), True), ((1, -0.7), True), ((1, 0), False), ((1, 1), False)])
def test_channels_that_cancel_give_one_channel(tmp_path, gains, cancel):
    hiss = np.random.default_rng(0).normal(0, 0.001, (160_000, 2))
    speech = np.concatenate([np.zeros(131_072), tone(10)])[:160_000]
    soundfile.write(tmp_path / "a.wav", np.outer(speech, gains) + hiss, 16_000)
    samples, mended = mend(tmp_path / "a.wav")
    assert mended == ({CANCELLING} if cancel else set())
    assert samples.std() == pytest.approx(speech.std() * (1 if cancel else np.mean(gains)), rel=0.02)
    assert not mend(tmp_path / "a.wav", channel=1)[1]


@pytest.mark.parametrize("name", ["a.wav", "a.aiff"])
@pytest.mark.parametrize(("scale", "is_mended"), [(2**15, True), (2**31, True), (10, False)])
def test_floats_at_integer_scale_are_scaled_down_from_the_start(tmp_path, name, scale, is_mended):
    speech = np.concatenate([tone(5) / 10_000, tone(1)])
    soundfile.write(tmp_path / name, speech * scale, 16_000, "FLOAT")
    samples, mended = mend(tmp_path / name)
    assert mended == ({INTEGER_SCALE} if is_mended else set())
    np.testing.assert_allclose(samples, speech * (1 if is_mended else scale), atol=1e-6)


def test_near_silence_is_told_from_quiet_speech():
    assert is_nearly_silent(tone() / 1000 + 0.1)
    assert not is_nearly_silent(tone() / 100)


def test_odd_file_names_give_no_traceback(tmp_path):
    assert reason(tmp_path / ("a" * 300)) == "missing audio"
    assert pitch(read_audio(write_tone(tmp_path / "a.wav").rename(tmp_path / "\udce9.wav"))) == 440


@pytest.mark.parametrize(
    "name", ["8k.wav", "float.wav", "a.flac", "a.ogg", "a.sph", "a.caf", "a.mp3", "a.webm", "a.m4a"]
)
def test_damaged_audio_is_read_or_refused(tmp_path, name):
    outcomes = []
    for content in mutations(MAKERS[name](tmp_path / name).read_bytes(), 20):
        with contextlib.suppress(AudioError):
            outcomes.append(np.isfinite(read_audio(write(tmp_path / name, content))).all())
    assert all(outcomes)
    assert len(outcomes) < 20
