"""Which recording and channel a tier of an annotation file is about, and where in it the tier's clock starts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from allograph.annotation.document import Document, Link
from allograph.annotation.tiers import Tier
from allograph.annotation.transcript import Span, Timeline
from allograph.audio.decoders import read_header
from allograph.audio.files import SAMPLE_RATE, AudioError, own_channels, stream_audio
from allograph.audio.pauses import POWER_SECONDS, power_profile, runs
from allograph.core.errors import UserError
from allograph.corpus.files import AudioFolder, is_audio, without_audio_suffix

_SAME_LENGTH_SECONDS = 0.002
# Lossy codecs pad a recording a little.
_NEARLY_SAME_SECONDS = 0.2
_STEPS_PER_SECOND = round(1 / POWER_SECONDS)
_CLEARLY_LOUDER = 2
# In decibels, between channels that are each measured against their own loud moments.
_OTHER_MICROPHONE, _ACTIVE = 6, -25
_LEAST_OWN_SHARE, _LEAST_CLEAR_SHARE = 0.05, 0.7


class Recording(NamedTuple):
    audio: str
    origin: float = 0.0


class Microphone(NamedTuple):
    path: Path
    origin: float = 0.0
    channel: int | None = None


class Media:
    """The recordings of one annotation file."""

    def __init__(self, document: Document, store: AudioFolder) -> None:
        file = document.path
        self._file, self._document, self._store = file, document, store
        self._links = sorted((link for link in document.links if link.urls), key=lambda link: not link.is_audio)
        self.original: Path | None = None
        """`story.wav` for `story_checked.TextGrid`, which has no recording of its own name."""
        self.main = self._find(self._links, f"{file.stem}.wav")
        if not store.find(self.main.audio) and (original := self._recording_of_copy()):
            self.original, self.main = original, Recording(original.name)
        if document.start:
            self.main = self.main._replace(origin=self._textgrid_origin())

    @property
    def linked(self) -> list[Recording]:
        return [self._find([link]) for link in self._links]

    def of_tiers(self, tiers: Sequence[Tier]) -> list[Recording]:
        """Where each speaker wore a microphone, the one that is named for them, or else on which they are loudest."""
        if len(self._microphones) < 2:
            return [self.main] * len(tiers)
        found = []
        for tier in tiers:
            speaker = tier.speaker
            named = [links for name, links in self._microphones.items() if speaker and _is_named_for(name, speaker)]
            if len(named) == 1:
                found.append(self._find(named[0]))
            else:
                found.append(self._loudest(_turns(tier, tiers, self._document)) if len(tiers) > 1 else self.main)
        return found

    @cached_property
    def _microphones(self) -> dict[str, list[Link]]:
        by_stem: dict[str, list[Link]] = {}
        for link in self._links:
            if link.is_audio:
                by_stem.setdefault(without_audio_suffix(_names(link)[-1]), []).append(link)
        return by_stem

    def _find(self, links: Sequence[Link], *own: str) -> Recording:
        """The first link that leads to a file, else a recording of the same name as a link, or as the file itself."""
        urls = [Recording(url, link.origin) for link in links for url in _urls(link)]
        names = [Recording(name, link.origin) for link in links for name in _names(link)]
        names += [Recording(name, links[0].origin if links else 0.0) for name in own]
        # A leading slash has the store look for the name in the usual folders nearby.
        nearby = [Recording(f"/{name}", origin) for name, origin in names]
        for recording in [*urls, *names, *nearby]:
            if path := self._store.find(recording.audio):
                # The store takes story.mp4 for a missing story.wav, and the video has an origin of its own.
                exact = (link for link in self._links if path.name.lower() in map(str.lower, _names(link)))
                is_namesake = not recording.audio.lower().endswith(path.name.lower())
                return recording._replace(origin=next(exact, recording).origin) if is_namesake else recording
        return names[0]

    def _recording_of_copy(self) -> Path | None:
        if not self._document.end or not self._file.parent.is_dir():
            return None
        stem = self._file.stem
        for path in sorted(self._file.parent.iterdir(), reverse=True):
            if is_audio(path.name) and stem.startswith(path.stem) and not stem[len(path.stem) :][:1].isalnum():
                seconds = _seconds(path)
                if seconds is not None and abs(seconds - self._document.end) < _SAME_LENGTH_SECONDS:
                    return path
        return None

    def _textgrid_origin(self) -> float:
        """A part that Praat extracted keeps its times in the TextGrid, but a sound file always starts at 0."""
        start, end = self._document.start, self._document.end or 0
        seconds = _seconds(self._store.fetch(self.main.audio))
        if seconds is None:
            return 0.0
        if abs(seconds - (end - start)) < min(_NEARLY_SAME_SECONDS, abs(seconds - end)):
            return -start
        if start < _NEARLY_SAME_SECONDS or seconds > end - _NEARLY_SAME_SECONDS:
            return 0.0
        raise UserError(
            f"{self._file} runs from {start:g} to {end:g} s, but its sound lasts {seconds:g} s, so it is not clear "
            "where they meet. In Praat, use Modify times > Shift times to put the TextGrid on the sound's clock."
        )

    def _loudest(self, turns: Sequence[Span]) -> Recording:
        """Measured against the rest of the same recording, since gains differ."""
        shares = {}
        for recording, power in self._powers.items():
            inside = np.zeros(len(power), bool)
            for start, end in turns:
                edges = np.nan_to_num(np.array([start, end]) + recording.origin).clip(0, 1e6) * _STEPS_PER_SECOND
                inside[int(edges[0]) : int(edges[1])] = True
            shares[recording] = power[inside].sum() / (power[~inside].sum() + 1e-9)
        best = max(shares, key=lambda recording: shares[recording], default=self.main)
        return best if shares.get(best, 0) > _CLEARLY_LOUDER * shares.get(self.main, 0) else self.main

    @cached_property
    def _powers(self) -> dict[Recording, np.ndarray]:
        powers = {}
        for recording in map(self._find, self._microphones.values()):
            try:
                powers[recording] = _power(self._store.fetch(recording.audio))
            except AudioError:
                continue
        return powers


def recordings(document: Document) -> list[Path]:
    """The file that the document annotates, which may be missing, and then the others that it links to."""
    store = AudioFolder(document.path.parent)
    media = Media(document, store)
    return [store.fetch(recording.audio) for recording in (media.main, *media.linked)]


def microphones(document: Document, audio: Path | None = None, original: Path | None = None) -> dict[str, Microphone]:
    """Where to hear each transcript tier, by its name, and under "" the whole recording.

    `audio` is the recording, unless the file links to one. A copy finds its recording as its `original` does.
    """
    store, tiers = AudioFolder((original or document.path).parent), document.transcripts()
    media = Media(replace(document, path=original or document.path), store)
    own = store.find(media.main.audio)
    if audio and not (own and (document.links or own == audio.absolute())):
        found = dict.fromkeys(["", *(tier.name for tier in tiers)], Microphone(audio))
    else:
        by_tier = {"": media.main} | dict(zip((tier.name for tier in tiers), media.of_tiers(tiers), strict=True))
        found = {name: Microphone(store.fetch(each.audio), each.origin) for name, each in by_tier.items()}
    if len(set(found.values())) == 1:
        path, origin, _ = found[""]
        turns = {
            tier.name: [(max(0, s + origin), max(0, e + origin)) for s, e in _turns(tier, tiers, document)]
            for tier in tiers
        }
        channels = own_channels(path, {name: spans for name, spans in turns.items() if spans})
        found |= {name: Microphone(path, origin, channel) for name, channel in channels.items()}
    return found


def separate_channels(path: Path) -> list[int]:
    """The channels of a recording in which each speaker has a microphone of their own. None for ordinary stereo."""
    count = read_header(path).channels
    if count < 2:
        return []
    levels = _levels([Microphone(path, channel=channel) for channel in range(count)])
    active = levels[:, levels.max(axis=0) > _ACTIVE]
    second, first = np.sort(active, axis=0)[-2:]
    is_clear = first - second >= _OTHER_MICROPHONE
    if not is_clear.size or is_clear.mean() < _LEAST_CLEAR_SHARE:
        return []
    shares = np.bincount(active.argmax(axis=0)[is_clear], minlength=count) / is_clear.size
    channels = np.flatnonzero(shares >= _LEAST_OWN_SHARE).tolist()
    return channels if len(channels) > 1 else []


def crosstalk(sources: Sequence[Microphone]) -> list[list[Span]]:
    """For each microphone, the stretches in which it only picks up a speaker who is nearer to another."""
    if len(sources) < 2:
        return [[] for _ in sources]
    levels = _levels(sources)
    is_other = (levels.max(axis=0) - levels >= _OTHER_MICROPHONE) & (levels.max(axis=0) > _ACTIVE)
    spans = []
    for level, other in zip(levels, is_other, strict=True):
        # Where two speak at once, a turn goes on through its soft moments.
        is_own = np.convolve((level > _ACTIVE) & ~other, np.ones(5), "same") > 0
        spans.append([Span(*span) for span in (runs(other & ~is_own) / _STEPS_PER_SECOND).tolist()])
    return spans


def _levels(sources: Sequence[Microphone]) -> np.ndarray:
    """Microphones by steps of the annotations' clock, in decibels from each one's loud moments, since gains differ."""
    powers = [_power(path, channel) for path, _, channel in sources]
    shifts = [round(source.origin * _STEPS_PER_SECOND) for source in sources]
    powers = [np.pad(power[max(shift, 0) :], (max(-shift, 0), 0)) for power, shift in zip(powers, shifts, strict=True)]
    length = max(map(len, powers)) + 5
    smooth = np.stack([np.convolve(np.pad(power, (0, length - len(power))), np.ones(3), "same") for power in powers])
    levels = 10 * np.log10(np.maximum(smooth, 1e-12))
    loud, quiet = np.percentile(levels[:, : max(length - 5, 1)], [98, 5], axis=1, keepdims=True)
    # The hiss of a channel that nothing is plugged into is as steady as it is loud.
    is_live = (loud - quiet > 2 * _OTHER_MICROPHONE) & (loud > loud.max() - 40)
    return np.where(is_live, levels - loud, -120)


def _turns(tier: Tier, tiers: Sequence[Tier], document: Document) -> list[Span]:
    """When the tier's speaker speaks. In Praat, an empty interval is a turn only if no other tier divides it."""
    if not document.has_gaps or tier.texts:
        return [Span(*segment[:2]) for segment in tier.segments if segment.text.strip() or not document.has_gaps]
    others = Timeline(segment for other in tiers if other is not tier for segment in other.segments)
    return [
        Span(*segment[:2])
        for segment in tier.segments
        if all(
            o.start <= segment.start and segment.end <= o.end and not o.text.strip()
            for o in others.overlapping(segment)
        )
    ]


def _urls(link: Link) -> list[str]:
    return list(dict.fromkeys(form for url in link.urls for form in (url, unquote(url))))


def _names(link: Link) -> list[str]:
    return [re.split(r"[/\\]", url)[-1] for url in _urls(link)]


def _is_named_for(name: str, speaker: str) -> bool:
    def words(text: str) -> str:
        return " ".join(re.findall(r"[^\W_]+", text.casefold()))

    return f" {words(speaker)} " in f" {words(name)} "


def _seconds(path: Path) -> float | None:
    try:
        return sum(map(len, stream_audio(path))) / SAMPLE_RATE
    except AudioError:
        return None


def _power(path: Path, channel: int | None = None) -> np.ndarray:
    return power_profile(stream_audio(path, channel))
