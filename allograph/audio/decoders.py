"""A file's samples as FFmpeg would give them, or the reason why there are none.

libsndfile reads plain WAV, FLAC and Ogg files. It is several times as fast on short clips, and saved models have heard
Opus as it decodes it. Both return what there is of a truncated file without a word, so the lengths are checked here.
"""

import itertools
import mmap
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import soundfile

from allograph.core.errors import UserError

if TYPE_CHECKING:
    import av

BLOCK = 1 << 16
SEVERAL_TRACKS = "several audio tracks, of which the default one was read"

_FOR_LIBSNDFILE = (b"RIFF", b"RIFX", b"RF64", b"riff", b"fLaC", b"OggS")
_FIRST_OGG_PAGE = b"OggS\0\x02"
# FFmpeg also reads playlists, which would make it open other files and addresses.
_CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dv,flac,flv,ircam,matroska,mov,mp3,mpeg,mpegts,mxf,nistsphere,ogg,shn,voc,w64,"
    "wav,wv"
)
# Codecs' own delays are shorter than this.
_LEAST_LATENESS = 0.05
_LARGEST_OGG_PAGE = 65_307
# Programs that write to a pipe cannot go back to fill in the length, and leave one near 2 or 4 GiB instead.
_UNKNOWN_LENGTHS = (range(0x7F00_0000, 0x8000_0100), range(0xFFFF_0000, 0x1_0000_0100))
# Long MP3 files taken from a broadcast often end inside a frame, and are none the worse for it.
_LARGEST_MP3_CLIP = 2_000_000
_LARGEST_MP3_FRAME = 2_881
# FFmpeg guesses the length of these, and finds its feet again after bytes that are not audio.
_STREAMS = ("mp3", "aac", "ac3", "amr", "mpeg", "mpegts")
# Some recorders count their last buffer or two without writing them.
_LOST_BUFFER_SECONDS = 0.1
_SAMPLE_EXACT = ("aiff", "au", "nistsphere", "flac", "wav")

Blocks = Iterator[tuple[np.ndarray, int]]
"""Samples as frames by channels, each with its sample rate."""


class AudioError(UserError):
    """A file that gives no usable audio. `reason` names the kind of fault, and `cause` the fault without the path."""

    def __init__(self, path: Path | str, reason: str, cause: str) -> None:
        super().__init__(f"{path} {cause}")
        self.reason = reason
        self.cause = cause


def decoded(path: Path, mended: set[str]) -> Blocks:
    head = read_head(path)
    if head.startswith(b"OggS") and _is_cut_ogg(path):
        raise _truncated(path)
    sound = open_with_libsndfile(path) if head.startswith(_FOR_LIBSNDFILE) else None
    if sound is not None:
        with sound:
            if _is_cut_wav(sound, path.stat().st_size):
                raise _truncated(path)
            if _is_plain(path, sound):
                yield from _with_libsndfile(path, sound)
                return
    yield from _with_ffmpeg(path, mended)


class Header(NamedTuple):
    """What a file says of itself, which is known without decoding it and may be wrong."""

    seconds: float
    channels: int


def read_header(path: Path) -> Header:
    sound = open_with_libsndfile(path) if read_head(path).startswith(_FOR_LIBSNDFILE) else None
    if sound is not None:
        with sound:
            if _is_plain(path, sound):
                return Header(sound.frames / sound.samplerate, sound.channels)
    with _opened(path) as container:
        return Header((container.duration or 0) / 1e6, _track(container).channels)


def read_head(path: Path) -> bytes:
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        raise AudioError(path, "missing audio", "does not exist, or is not a file. Check the path.")
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError as error:
        raise AudioError(path, "unreadable audio", f"cannot be opened: {error.strerror}.") from None
    if not head:
        raise AudioError(path, "empty audio", "is an empty file. Record or copy it again.")
    if head.startswith(b"version https://git-lfs"):
        raise AudioError(path, "missing audio", "is a Git LFS pointer, not the audio. Run `git lfs pull`.")
    return head


def open_with_libsndfile(path: Path) -> soundfile.SoundFile | None:
    try:
        return soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path)
    except (soundfile.SoundFileError, TypeError):
        return None


def _is_plain(path: Path, sound: soundfile.SoundFile) -> bool:
    """Whether libsndfile would read all of it. It guesses the length of MP3, and stops after an Ogg's first link."""
    if not 0 < sound.frames < 2**62 or sound.subtype.startswith("MPEG"):
        return False
    if sound.format != "OGG":
        return True
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(_FIRST_OGG_PAGE, 1) < 0


def _with_libsndfile(path: Path, sound: soundfile.SoundFile) -> Blocks:
    frames = 0
    try:
        while len(block := sound.read(BLOCK, dtype="float32", always_2d=True)):
            frames += len(block)
            yield block, sound.samplerate
    except soundfile.SoundFileError:
        raise _truncated(path) from None
    if _lacks_sound(frames / sound.samplerate, sound.frames / sound.samplerate):
        raise _truncated(path)


@contextmanager
def _opened(path: Path) -> Iterator["av.container.InputContainer"]:
    import av

    is_open = False
    try:
        options = {"format_whitelist": _CONTAINERS}
        with path.open("rb") as file, av.open(file, "r", options=options, metadata_errors="ignore") as container:
            if not container.streams.audio:
                raise AudioError(path, "unreadable audio", "has no audio track. Export it again with its sound.")
            if _track(container).codec_context is None:
                raise _unreadable(path)
            is_open = True
            yield container
    except (av.FFmpegError, OSError):
        raise _truncated(path) if is_open else _unreadable(path) from None


def _track(container: "av.container.InputContainer") -> "av.AudioStream":
    """The one that a player would choose: the first that is marked as the default, or else the first."""
    import av

    tracks = container.streams.audio
    return next((track for track in tracks if track.disposition & av.stream.Disposition.default), tracks[0])


def _with_ffmpeg(path: Path, mended: set[str]) -> Blocks:
    import av

    with _opened(path) as container:
        if len(container.streams.audio) > 1:
            mended.add(SEVERAL_TRACKS)
        tally = _Tally(container)
        frames = _frames(container, tally)
        first = next(frames, None)
        if first is None and tally.last_failed:
            raise _unreadable(path)
        if first is not None:
            yield from _silence_before(first, container)
            frames = itertools.chain([first], frames)
        for (rate, _, _), run in itertools.groupby(frames, lambda f: (f.rate, f.layout.name, f.format.name)):
            to_float = av.AudioResampler("flt", frame_size=BLOCK)
            for frame in itertools.chain(run, [None]):
                for block in to_float.resample(frame):
                    yield block.to_ndarray().reshape(block.samples, -1), rate
        if tally.falls_short():
            raise _truncated(path)


def _frames(container: "av.container.InputContainer", tally: "_Tally") -> Iterator["av.AudioFrame"]:
    import av

    stream = _track(container)
    for packet in container.demux() if container.format.name.startswith("matroska") else container.demux(stream):
        tally.add(packet)
        if packet.stream is not stream:
            continue
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            if container.format.name not in _STREAMS and tally.seconds:
                raise
            tally.last_failed = True
            continue
        tally.last_failed = tally.last_failed and not packet.size
        tally.seconds += sum(frame.samples / frame.rate for frame in frames)
        yield from frames


def _silence_before(first: "av.AudioFrame", container: "av.container.InputContainer") -> Blocks:
    """Annotations of a video count from its first picture, even where the sound starts later."""
    import av

    if all(stream.disposition & av.stream.Disposition.attached_pic for stream in container.streams.video):
        return
    late = (first.time or 0) - (container.start_time or 0) / av.time_base
    frames = round(late * first.rate) if late > _LEAST_LATENESS else 0
    for start in range(0, frames, BLOCK):
        yield np.zeros((min(BLOCK, frames - start), first.layout.nb_channels), np.float32), first.rate


def _truncated(path: Path) -> AudioError:
    return AudioError(path, "truncated audio", "is cut off or damaged part-way. Copy or export it again.")


def _unreadable(path: Path) -> AudioError:
    return AudioError(
        path, "unreadable audio", "is damaged, or is not audio in a known format. Export it as WAV or FLAC."
    )


def _is_cut_wav(sound: soundfile.SoundFile, size: int) -> bool:
    """Both decoders shorten a WAV file's declared length to what is there. libsndfile's log keeps the header's."""
    for chunk in ("(?:data|Data size)", "(?i:riff)(?: size)?"):
        if found := re.search(rf"^ *{chunk} : (\d+)\b", sound.extra_info, re.MULTILINE):
            declared = int(found[1])
            # Some writers count the header in the length, so it is compared with the whole file.
            if declared <= size or any(declared in lengths for lengths in _UNKNOWN_LENGTHS):
                return False
            seconds = sound.frames / sound.samplerate
            return not seconds or _lacks_sound(seconds, seconds * declared / size)
    return False


def _is_cut_ogg(path: Path) -> bool:
    """Ogg declares no length but that of each page."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _LARGEST_OGG_PAGE))
        tail = file.read()
    page = tail[max(0, tail.rfind(b"OggS\0")) :]
    if len(page) < 27:
        return True
    length = 27 + page[26] + sum(page[27 : 27 + page[26]])
    is_last_page = page[5] & 4
    return len(page) < length or (len(page) > length and not is_last_page)


class _Tally:
    """What FFmpeg found in a file, to compare with what the file declares."""

    def __init__(self, container: "av.container.InputContainer") -> None:
        self._container = container
        self._stream = _track(container)
        self._format = container.format.name
        self.seconds = 0.0
        """Of audio, as decoded."""
        self.last_failed = False
        self._reached = 0.0
        self._first_byte: int | None = None
        self._sizes: Counter[int] = Counter()
        self._last = b""
        self._stray_bytes = 0

    def add(self, packet: "av.Packet") -> None:
        if packet.pts is not None and packet.time_base:
            self._reached = max(self._reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if self._format == "mp3" and packet.stream.type == "audio" and packet.size:
            self._first_byte = (packet.pos or 0) if self._first_byte is None else self._first_byte
            self._last = bytes(packet)
            self._sizes[packet.size] += 1
            if packet.size > _LARGEST_MP3_FRAME and not re.search(b"ID3|APETAG", self._last):
                self._stray_bytes += packet.size

    def falls_short(self) -> bool:
        if self._format == "mp3":
            return self._mp3_falls_short()
        if self._format in _STREAMS:
            return self._format == "aac" and self.last_failed
        if self._format.startswith("matroska"):
            # Only the whole file has a length, and its picture may outlast its sound.
            return _is_short(self._reached, (self._container.duration or 0) / 1e6)
        if self._format in _SAMPLE_EXACT:
            return _lacks_sound(self.seconds, self._declared())
        if self._format == "caf" and self._stream.codec_context.name.startswith("pcm"):
            return _lacks_sound(self.seconds, self._stream.frames / self._stream.rate)
        return self._format.startswith(("mov", "wv", "ape")) and _is_short(self.seconds, self._declared())

    def _declared(self) -> float:
        return float((self._stream.duration or 0) * (self._stream.time_base or 0))

    def _mp3_falls_short(self) -> bool:
        size = (self._container.size or 0) - (self._first_byte or 0)
        if self.seconds < self._declared() - 0.05:
            # A length that FFmpeg guessed from the bit rate always fits the file, so one that does not was declared.
            declared_bytes = self._declared() * (self._stream.bit_rate or 0) / 8
            if size < 0.98 * declared_bytes or self._stray_bytes > size / 4:
                return True
        # With no length at all, the sign is a last frame that is shorter than a constant bit rate allows.
        frames = self._sizes - Counter([len(self._last)])
        is_constant = frames.total() > 8 and max(frames) - min(frames) <= 1
        ends_in_a_frame = is_constant and self._last.startswith(b"\xff") and len(self._last) < min(frames) - 1
        return ends_in_a_frame and size < _LARGEST_MP3_CLIP


def _lacks_sound(seconds: float, declared: float) -> bool:
    """For formats that count their samples."""
    return seconds < declared - min(_LOST_BUFFER_SECONDS, declared / 5)


def _is_short(seconds: float, declared: float) -> bool:
    """For formats whose length is only near that of their sound."""
    return seconds < 0.99 * declared - 0.25
