"""Which recording a tier of an ELAN or Praat file is about, and where in it the tier's clock starts."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from allograph.audio.files import SAMPLE_RATE, AudioError, stream_audio
from allograph.core.errors import UserError
from allograph.corpus.layouts.tiers import Document, Link, Tier
from allograph.corpus.reading.files import AudioFolder, is_audio, without_audio_suffix
from allograph.corpus.reading.provenance import timed

_SAME_LENGTH_SECONDS = 0.002
# Lossy codecs pad a recording a little.
_NEARLY_SAME_SECONDS = 0.2
_STEPS_PER_SECOND = 10
_CLEARLY_LOUDER = 2


class Recording(NamedTuple):
    audio: str
    origin: float = 0.0


class Media:
    """The recordings of one annotation file."""

    def __init__(self, file: Path, document: Document, store: AudioFolder) -> None:
        self._file, self._document, self._store = file, document, store
        self._links = sorted((link for link in document.links if link.urls), key=lambda link: not link.is_audio)
        self.original: Path | None = None
        """`story.wav` for `story_checked.TextGrid`, which has no recording of its own name."""
        self.main = self._find(self._links, f"{file.stem}.wav")
        if not store.find(self.main.audio) and (original := self._recording_of_copy()):
            self.original, self.main = original, Recording(original.name)
        if document.start:
            self.main = self.main._replace(origin=self._textgrid_origin())

    def of_speakers(self, tiers: Sequence[Tier], speakers: Sequence[str | None]) -> list[Recording]:
        """Where each speaker wore a microphone, the one that is named for them, or else on which they are loudest."""
        if len(self._microphones) < 2:
            return [self.main] * len(tiers)
        recordings = []
        for tier, speaker in zip(tiers, speakers, strict=True):
            named = [links for name, links in self._microphones.items() if speaker and _is_named_for(name, speaker)]
            if len(named) == 1:
                recordings.append(self._find(named[0]))
            else:
                recordings.append(self._loudest(tier) if len(tiers) > 1 else self.main)
        return recordings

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
        if not self._document.end:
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

    def _loudest(self, tier: Tier) -> Recording:
        """Measured against the rest of the same recording, since gains differ."""
        shares = {}
        for recording, power in self._powers.items():
            inside = np.zeros(len(power), bool)
            for start, end, _ in timed(tier):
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


def _power(path: Path) -> np.ndarray:
    step = SAMPLE_RATE // _STEPS_PER_SECOND
    powers, rest = [], np.zeros(0, np.float32)
    for block in stream_audio(path):
        samples = np.concatenate([rest, block])
        whole, rest = np.split(samples, [len(samples) // step * step])
        powers.append(whole.reshape(-1, step).var(axis=1))
    return np.concatenate(powers)
