"""Any common audio or video file as 16 kHz mono, without a system FFmpeg."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import soundfile
import soxr

from allograph.audio.decoders import BLOCK, AudioError, Blocks, decoded, open_with_libsndfile, read_head, read_header

__all__ = ["SAMPLE_RATE", "AudioError", "is_nearly_silent", "own_channels", "read_audio", "stream_audio"]

SAMPLE_RATE = 16_000
MAX_RECORDING_HOURS = 24

CANCELLING = "channels that cancel, of which one was read"
INTEGER_SCALE = "float samples at integer scale, which were scaled down"

_RATES = range(1_000, 768_001)
_NOT_MPEG = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"caff", b".snd", b"fLaC")
_NEAR_SILENCE = 10 ** (-60 / 20)
# Of the power that unrelated channels keep when they are averaged.
_LEAST_POWER_KEPT = 0.3
_FEWEST_FRAMES_TO_JUDGE = 1024
_LEVEL_SECONDS = 0.05
# How much better than the average speaker one must be heard on a channel, for it to be their own.
_OWN_CHANNEL_DB = 3
# A float recorder may pass full scale for a moment, but not by this much, nor so often.
_LOUDEST_FLOAT, _LARGEST_SHARE_OVER_FULL_SCALE = 128, 0.01


def read_audio(path: Path | str, channel: int | None = None) -> np.ndarray:
    """The whole file as float32 samples."""
    return np.concatenate(list(stream_audio(path, channel)))


def stream_audio(path: Path | str, channel: int | None = None, mended: set[str] | None = None) -> Iterator[np.ndarray]:
    """The samples of `read_audio` in blocks. Channels are averaged unless one is chosen, counting from 0.

    Each fault that is put right is added to `mended`, no later than the first block that it touches.
    """
    path = Path(path)
    total = 0
    for block in _resampled(_mono(path, channel, set() if mended is None else mended)):
        total += len(block)
        if total > MAX_RECORDING_HOURS * 3600 * SAMPLE_RATE:
            raise _too_long(path)
        if not np.isfinite(block).all():
            raise AudioError(path, "non-finite audio", "holds samples that are not numbers. Export it again.")
        if len(block):
            yield block
    if not total:
        raise AudioError(path, "empty audio", "holds no samples. Record or copy it again.")


def own_channels(path: Path, turns: Mapping[str, Sequence[tuple[float, float]]]) -> dict[str, int]:
    """The channel of each speaker who has a microphone of their own. `turns` are each one's starts and ends.

    Speakers are compared with each other, since one microphone may be turned up so far that it is loudest for all.
    """
    if len(turns) < 2 or read_header(path).channels < 2:
        return {}
    power = _power_by_frame(path, max((end for spans in turns.values() for _, end in spans), default=0))
    speaking = np.zeros((len(turns), len(power)), bool)
    for frames, spans in zip(speaking, turns.values(), strict=True):
        for start, end in spans:
            frames[round(start / _LEVEL_SECONDS) : round(end / _LEVEL_SECONDS)] = True
    alone = speaking & (speaking.sum(axis=0) == 1)
    heard = {name: frames for name, frames in zip(turns, alone, strict=True) if frames.any()}
    if len(heard) < 2:
        return {}
    levels = 10 * np.log10(np.stack([power[frames].mean(axis=0) for frames in heard.values()]) + 1e-12)
    # A channel that nothing is plugged into is nobody's, however steady its hiss.
    live = np.flatnonzero(levels.max(axis=0) > max(levels.max() - 40, 20 * np.log10(_NEAR_SILENCE)))
    if len(live) < 2:
        return {}
    relative = (levels - levels.mean(axis=0))[:, live]
    margins = np.diff(np.sort(relative)[:, -2:])[:, 0]
    best = live[relative.argmax(axis=1)]
    return {name: int(best[at]) for at, name in enumerate(heard) if margins[at] >= _OWN_CHANNEL_DB}


def _power_by_frame(path: Path, seconds: float) -> np.ndarray:
    """Frames by channels, up to that time."""
    sums: np.ndarray | None = None
    time = 0.0
    for block, rate in decoded(path, set()):
        if sums is None:
            sums = np.zeros((int(min(seconds, MAX_RECORDING_HOURS * 3600) / _LEVEL_SECONDS) + 1, block.shape[1]))
        frames = ((time + np.arange(len(block)) / rate) / _LEVEL_SECONDS).astype(int)
        if not len(block) or frames[0] >= len(sums) or block.shape[1] != sums.shape[1]:
            break
        starts = np.flatnonzero(np.diff(frames, prepend=-1) * (frames < len(sums)))
        centred = (block - block.mean(axis=0))[: np.searchsorted(frames, len(sums))]
        sums[frames[starts]] += np.add.reduceat(np.square(centred), starts) / (rate * _LEVEL_SECONDS)
        time += len(block) / rate
    return np.zeros((0, 1)) if sums is None else sums


def is_nearly_silent(samples: np.ndarray) -> bool:
    """Below -60 dB of full scale, not counting a constant offset."""
    return bool(samples.std() < _NEAR_SILENCE)


def _mono(path: Path, channel: int | None, mended: set[str]) -> Blocks:
    scale = _full_scale(path)
    if scale != 1:
        mended.add(INTEGER_SCALE)
    rescue = None
    for block, rate in decoded(path, mended):
        if rate not in _RATES:
            raise AudioError(path, "unreadable audio", f"claims a sample rate of {rate} Hz. Export it again.")
        if channel is not None and channel >= block.shape[1]:
            raise AudioError(path, "unreadable audio", f"has no channel {channel + 1}. Name one that it has.")
        if channel is not None or block.shape[1] == 1:
            mono = block[:, channel or 0]
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                mono = block.mean(axis=1)
                if len(block) >= _FEWEST_FRAMES_TO_JUDGE:
                    rescue = _channel_to_rescue(block, mono)
            if rescue is not None and rescue < block.shape[1]:
                mended.add(CANCELLING)
                mono = block[:, rescue]
        yield np.ascontiguousarray(mono if scale == 1 else mono / scale), rate


def _channel_to_rescue(block: np.ndarray, average: np.ndarray) -> int | None:
    """The first loud channel, if the average has lost the sound, as when a microphone is wired in reverse."""
    powers = np.array([channel.var() for channel in block.T])
    if not average.var() < _LEAST_POWER_KEPT * powers.mean() / len(powers):
        return None
    return int(np.argmax(powers >= powers.max() / 2))


def _full_scale(path: Path) -> int:
    """1, unless a program stored 16-, 24- or 32-bit sample values as floats without scaling them."""
    sound = open_with_libsndfile(path) if read_head(path).startswith(_NOT_MPEG) else None
    if sound is None:
        return 1
    peak = over = 0.0
    with sound, contextlib.suppress(soundfile.SoundFileError):
        if MAX_RECORDING_HOURS * 3600 * sound.samplerate < sound.frames < 2**62:
            raise _too_long(path)
        while sound.subtype in ("FLOAT", "DOUBLE") and len(block := sound.read(BLOCK)):
            peak = np.maximum(peak, np.abs(block).max())
            over += np.count_nonzero(np.abs(block) > 1) / sound.channels
    if not np.isfinite(peak) or peak <= _LOUDEST_FLOAT or over <= _LARGEST_SHARE_OVER_FULL_SCALE * sound.frames:
        return 1
    # Processing may have pushed the peak a little past the integers' range.
    return next((2**bits for bits in (15, 23) if peak <= 2 * 2**bits), 2**31)


def _resampled(blocks: Blocks) -> Iterator[np.ndarray]:
    for rate, run in itertools.groupby(blocks, key=lambda block: block[1]):
        if rate == SAMPLE_RATE:
            yield from (block for block, _ in run)
            continue
        resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1, dtype="float32")
        yield from (resampler.resample_chunk(block) for block, _ in run)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _too_long(path: Path) -> AudioError:
    return AudioError(path, "too long", f"is longer than the limit of {MAX_RECORDING_HOURS} hours. Cut it into parts.")
