"""A folder to try the editor on, made of the demo's synthetic speech."""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile

from allograph.annotation import files
from allograph.annotation.transcript import Segment
from allograph.audio.files import SAMPLE_RATE, read_audio
from allograph.core.errors import UserError
from allograph.corpus.layouts.demo import spoken_sentences
from allograph.rounds.history import History
from allograph.settings.params import BASE_MODEL

LANG = "en"
_SECONDS = 360
_SHARE_TRANSCRIBED = 2 / 3
_PAUSE = np.zeros(round(0.7 * SAMPLE_RATE), np.float32)
_SPEAKERS = {"m3": "Low voice", "f2": "High voice"}


def make_demo(folder: Path) -> None:
    """One recording with its transcript, to learn from, and one without. A demo that is there stays as it is."""
    if (folder / "transcribed.eaf").exists():
        return
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty. Name a new folder for the demo, or leave --demo out.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        spoken, _ = spoken_sentences(LANG, itertools.cycle(_SPEAKERS), Path(scratch), _SECONDS)
        clips = [(read_audio(Path(scratch, file)), text, _SPEAKERS[voice]) for file, text, voice in spoken]
    History(folder, LANG, settings={"model": BASE_MODEL}).save()
    first = round(len(clips) * _SHARE_TRANSCRIBED)
    _record(folder / "untranscribed.wav", clips[first:])
    files.create(
        folder / "transcribed.eaf", folder / "transcribed.wav", _record(folder / "transcribed.wav", clips[:first])
    )


def _record(path: Path, clips: Sequence[tuple[np.ndarray, str, str]]) -> list[Segment]:
    segments = []
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as recording:
        for samples, text, speaker in clips:
            recording.write(_PAUSE)
            start = recording.tell()
            recording.write(samples)
            times = (round(frame / SAMPLE_RATE, 3) for frame in (start, recording.tell()))
            segments.append(Segment(next(times), next(times), text, speaker=speaker))
    return segments
