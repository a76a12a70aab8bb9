"""A long recording as scores for the units of a text, frame by frame, from any kind of model."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from allograph.audio.files import SAMPLE_RATE
from allograph.audio.pauses import FRAME_SECONDS, quiet_frames, stands_out, tiles
from allograph.core.console import progress
from allograph.decoding.alphabet import Alphabet
from allograph.decoding.long_alignment import ANY, FIRST_UNIT, GAP
from allograph.decoding.output import Output, ctc_log_probs
from allograph.inference.engine import Engine, Utterance
from allograph.inference.evidence import word_evidence
from allograph.inference.transcriber import timed_words
from allograph.inference.word_times import LAG
from allograph.models.saved import SavedModel

_NEVER = -30.0
# What stands in for the scores of a model that gives only a text: of another unit in a unit's place, and elsewhere.
_REPLACED, _INSERTED = -6.0, -8.0


class Listened(NamedTuple):
    scores: np.ndarray
    """As `align_words` takes them. Only the text's own units are kept, or an hour of hanzi would take gigabytes."""
    frame_seconds: float
    quiet: np.ndarray
    """In the frames of `quiet_frames`."""
    seconds: float
    has_units: bool
    """Whether the times of single units mean anything."""


def listen(saved: SavedModel, blocks: Iterable[np.ndarray], units: Sequence[str], lang: str | None) -> Listened:
    """All the audio is heard, since the text may have what a detector would miss."""
    scores, quiet, frames, seconds, step = [], [], 0, 0.0, FRAME_SECONDS

    def work(batch: Sequence[Utterance], outputs: Sequence[Output]) -> Iterable[tuple[np.ndarray, float]]:
        return zip(_scores(saved, batch, outputs, units), (output.frame_seconds for output in outputs), strict=True)

    heard = Engine.of(saved).map(work, (Utterance(samples, lang, start) for start, samples in tiles(blocks)))
    for (samples, _, start, *_), (found, step) in progress(heard, "Listening", unit="utterance"):
        seconds = (start + len(samples)) / SAMPLE_RATE
        scores.append(_fitted(found, max(1, round(seconds / step) - frames), stands_out(samples)))
        frames += len(scores[-1])
        quiet.append(quiet_frames(samples))
    return Listened(np.concatenate(scores), step, np.concatenate(quiet), seconds, bool(saved.model.alphabet))


def _scores(
    saved: SavedModel, batch: Sequence[Utterance], outputs: Sequence[Output], units: Sequence[str]
) -> list[np.ndarray]:
    if alphabet := saved.model.alphabet:
        ids = alphabet.encode(units)
        return [_from_ctc(ctc_log_probs(output), alphabet, ids) for output in outputs]
    columns = {unit: column for column, unit in enumerate(units, FIRST_UNIT)}
    texts = saved.decoder(outputs)
    return [_from_text(saved, *clip, columns) for clip in zip(batch, outputs, texts, strict=True)]


def _from_ctc(log_probs: np.ndarray, alphabet: Alphabet, ids: Sequence[int]) -> np.ndarray:
    # Models of little speech often misplace spaces, so a space counts as a blank.
    gaps = [alphabet.blank, *alphabet.encode(" ")]
    gap, best = np.logaddexp.reduce(log_probs[:, gaps], 1), np.delete(log_probs, gaps, 1).max(1)
    return np.column_stack([gap, best, log_probs[:, ids]]) - np.maximum(gap, best)[:, None]


def _from_text(
    saved: SavedModel, utterance: Utterance, output: Output, text: str, columns: dict[str, int]
) -> np.ndarray:
    """The spikes that a CTC model would give if it read what Whisper's decoder wrote, at the times of its attention."""
    scores = np.full((max(1, output.frames), FIRST_UNIT + len(columns)), _INSERTED)
    scores[:, GAP] = 0
    frame = -2
    for word in timed_words((0, utterance.samples), word_evidence(saved, output, text), saved.config.calibration):
        units = saved.spelling.segment(word.word)
        for unit, time in zip(units, np.linspace(word.start, word.end, len(units), endpoint=False), strict=True):
            frame = max(frame + 2, round((time + LAG) / output.frame_seconds))
            if frame < len(scores):
                scores[frame] = _REPLACED
                scores[frame, [ANY, columns.get(unit, ANY)]] = 0
    return scores


def _fitted(scores: np.ndarray, frames: int, has_sound: bool) -> np.ndarray:
    """Exactly so many frames, so that times do not drift. A model may give a few more or fewer."""
    fitted = np.full((frames, scores.shape[1]), _NEVER, np.float16)
    fitted[:, GAP] = 0
    if has_sound:
        fitted[: len(scores)] = np.maximum(scores[:frames], _NEVER)
    return fitted
