"""Rank a corpus's transcripts by how likely they are to be wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from allograph.audio.pauses import FRAME_SECONDS, quiet_frames
from allograph.corpus.clips import Clip
from allograph.decoding.output import Greedy, Output, ctc_log_probs
from allograph.inference.confidence import ctc_loss, word_evidence
from allograph.inference.engine import Engine, over_clips
from allograph.models.ctc import frames_needed
from allograph.models.devices.hardware import best_device
from allograph.models.saved import SavedModel, open_model

# Added to a text's length, so that one misread word of three letters does not outrank a wrong sentence.
_FEW_UNITS = 8
_WORST_LOSS = 10.0
_FEWEST_TO_COMPARE = 5


class Suspect(NamedTuple):
    id: str
    score: float
    """Higher is worse. About 0 is as usual among the clips that the model trained on, or among the others."""
    reading: str
    trained_on: bool


class Signs(NamedTuple):
    reading: str
    distance: float
    """The share of units that differ between the text and the reading."""
    loss: float
    """The model's loss on the text, for each unit."""
    pace: float
    """The log of the seconds of sound for each unit. A model that learnt a wrong text by heart cannot hide this."""


def suspects(model: Path, clips: Sequence[Clip], folder: Path) -> list[Suspect]:
    """Every clip that has a text, worst first. A model reads what it trained on far better, so those stand apart."""
    saved = open_model(model, best_device())
    clips = [replace(clip, folder=folder) for clip in clips if clip.text.strip()]
    signs = over_clips(partial(signs_of, saved), clips, "Listening")
    seen, pooled = [saved.trained_on.covers(clip) for clip in clips], scores(signs)
    found = []
    for trained_on in (True, False):
        numbers = [number for number, own in enumerate(seen) if own == trained_on]
        is_enough = len(numbers) >= _FEWEST_TO_COMPARE
        own = scores([signs[n] for n in numbers]) if is_enough else [pooled[n] for n in numbers]
        found += [
            Suspect(clips[n].id, score, signs[n].reading, trained_on) for n, score in zip(numbers, own, strict=True)
        ]
    return sorted(found, key=lambda suspect: -suspect.score)


def scores(signs: Sequence[Signs]) -> list[float]:
    if not signs:
        return []
    distance, loss, pace = np.array([sign[1:] for sign in signs]).T
    return (_unusual(distance, 0.02) + _unusual(loss, 0.05) + np.abs(_unusual(pace, 0.1))).tolist()


def signs_of(saved: SavedModel, clips: Sequence[Clip]) -> Iterator[Signs]:
    alphabet = saved.model.alphabet
    # The best decoder may cost as much again, and its language model knows the very texts that are in doubt.
    decode = Greedy(alphabet) if alphabet else saved.decoder
    heard = Engine.of(saved).map_clips(lambda _, outputs: zip(outputs, decode(outputs), strict=True), clips)
    for clip, parts in zip(clips, heard, strict=True):
        text, reading = saved.spelling(clip.text, saved.language_for(clip.lang)), " ".join(t for _, t in parts if t)
        yield _signs(saved, [output for output, _ in parts], text, reading, clip.waveform())


def _signs(saved: SavedModel, outputs: Sequence[Output], text: str, reading: str, waveform: np.ndarray) -> Signs:
    written, read = (saved.vocabulary.segment(each.replace(" ", "")) for each in (text, reading))
    length = max(len(written), len(read)) + _FEW_UNITS
    seconds = (~quiet_frames(waveform)).sum() * FRAME_SECONDS
    distance = Levenshtein.distance(written, read) / length
    loss = min(_loss(saved, outputs, text, distance * length) / length, _WORST_LOSS)
    return Signs(reading, distance, loss, float(np.log((seconds + 0.3) / (len(written) + 4))))


def _loss(saved: SavedModel, outputs: Sequence[Output], text: str, edits: float) -> float:
    alphabet = saved.model.alphabet
    if alphabet and outputs:
        log_probs = np.concatenate([ctc_log_probs(output) for output in outputs])
        labels = alphabet.encode(saved.vocabulary.segment(text))
        return ctc_loss(log_probs, labels, alphabet.blank) if frames_needed(labels) <= len(log_probs) else np.inf
    # Whisper's decoder can score a text against only one window.
    return sum(word.loss for word in word_evidence(saved, outputs[0], text)) if len(outputs) == 1 else 2 * edits


def _unusual(values: np.ndarray, least_spread: float) -> np.ndarray:
    """Standard scores, from a centre and a spread that the wrong transcripts themselves hardly move."""
    low, middle, high = np.percentile(values, [25, 50, 75])
    return (values - middle) / max((high - low) / 1.35, least_spread)
