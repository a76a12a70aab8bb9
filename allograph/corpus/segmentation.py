"""Cut long recordings into clips: by their untimed text where a source has `align_with`, or else at their pauses."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from allograph.audio.files import SAMPLE_RATE, AudioError
from allograph.core.console import counted, progress
from allograph.core.errors import UserError
from allograph.core.parallel import worker_count
from allograph.core.roles import UNLABELLED_SPLIT
from allograph.corpus.extraction import TOO_LONG, Audio, Extractor, drop_unreadable
from allograph.corpus.rows import Row
from allograph.corpus.splitting.selection import OVER_BUDGET, TOO_SHORT, sampling_order, select
from allograph.corpus.subcorpus import Subcorpus, with_times
from allograph.settings.data import DataSettings

NOT_ALIGNED = "could not be aligned"
SILENT = "silence"


class Stretch(Protocol):
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...
    @property
    def text(self) -> str: ...


class Segmented(Protocol):
    @property
    def stretches(self) -> Sequence[Stretch]: ...
    @property
    def left_out(self) -> Mapping[str, int]:
        """The number of words for each reason."""


Aligner = Callable[[Path, Path, str, str], Segmented]
"""Takes a model's folder, a recording, its text and its language. Models lie above this package, so it is passed in."""


def check_aligner(model: str) -> None:
    if not Path(model).is_dir():
        raise UserError(f"`align_with` names {model}, which is not a folder. Give the folder of an earlier model.")


def cut_by_text(part: Subcorpus, model: Path, align: Aligner) -> None:
    """Put each recording's confident stretches in the place of its row. Rows that have times stay as they are."""
    left_out: Counter[str] = Counter()
    segments: dict[Row, list[Row]] = {}
    for row in progress([row for row in part.usable if not row.is_segment], "Aligning", unit="file"):
        try:
            found = align(model, row.store.fetch(row.audio), row.text, row.lang or part.source.lang)
        except AudioError as error:
            drop_unreadable(row, error.reason, error.cause)
            continue
        left_out.update(found.left_out)
        if found.stretches:
            segments[row] = [_aligned(row, stretch) for stretch in found.stretches]
        else:
            row.drop(NOT_ALIGNED, "the model was sure of no part of it. Is this the recording's own text?")
    part.rows = [segment for row in part.rows for segment in segments.get(row, [row])]
    placed = sum(len(segment.text.split()) for rows in segments.values() for segment in rows)
    reasons = ", ".join(f"{reason}: {words:,}" for reason, words in sorted(left_out.items()) if words)
    part.listing.notes.append(
        f"An earlier model placed {counted(placed, 'word')} in {counted(sum(map(len, segments.values())), 'clip')}"
        + (f", and left out {counted(left_out.total(), 'word')} ({reasons})." if reasons else ".")
    )


def _aligned(row: Row, stretch: Stretch) -> Row:
    start, end = round(stretch.start, 3), round(stretch.end, 3)
    text = " ".join(stretch.text.split())
    return replace(row, start=start, end=end, text=text, id=with_times(row.id, start, end), author="aligner")


def cut_at_pauses(part: Subcorpus, settings: DataSettings, extractor: Extractor) -> None:
    """Put each recording's utterances in the place of its row, until the budget is full."""
    # Rows with times were cut by their owner.
    part.audio = select([row for row in part.usable if row.is_segment], settings, extractor)
    budget = settings.train_seconds or math.inf
    seconds_left = budget - sum(audio.seconds for audio in part.audio.values())
    clips_left = (settings.train_clips or math.inf) - len(part.audio)
    waiting = [row for row in part.usable if not row.is_segment]
    at_once = max(len(waiting), 1)
    if settings.train_seconds or settings.train_clips:
        waiting, at_once = sampling_order(waiting, settings.seed), worker_count()

    segments: dict[Row, list[Row]] = {}
    for first in range(0, len(waiting), at_once):
        if part.audio and min(seconds_left, clips_left) <= 0:
            break
        # Copies, so that a fault in a recording that the budget no longer takes leaves no trace.
        copies = {replace(row): row for row in waiting[first : first + at_once]}
        for copy, utterances in extractor.segment(list(copies), budget).items():
            if part.audio and min(seconds_left, clips_left) <= 0:
                break
            row = copies[copy]
            segments[row] = [_utterance(row, audio, settings) for audio in utterances]
            for segment, audio in zip(segments[row], utterances, strict=True):
                if segment.reason is None:
                    seconds_left, clips_left = seconds_left - audio.seconds, clips_left - 1
                    if part.audio and min(seconds_left, clips_left) < 0:
                        segment.drop(OVER_BUDGET)
                    else:
                        part.audio[segment] = audio
            if copy.reason or not utterances:
                segments[row].append(copy.drop(SILENT, "there is no sound."))
    for row in waiting[len(segments) :]:
        row.drop(OVER_BUDGET)
    part.rows = [segment for row in part.rows for segment in segments.get(row, [row])]
    for row in part.rows:
        row.split = UNLABELLED_SPLIT


def _utterance(row: Row, audio: Audio, settings: DataSettings) -> Row:
    start = audio.start / SAMPLE_RATE
    end = start + audio.seconds
    segment = replace(row, start=start, end=end, id=with_times(row.id, start, end))
    if audio.seconds < settings.min_seconds:
        segment.drop(TOO_SHORT, f"{audio.seconds:.2f} s is under data.min_seconds.")
    elif audio.seconds > (settings.max_seconds or math.inf):
        segment.drop(TOO_LONG, f"{audio.seconds:.1f} s without a pause is over data.max_seconds.")
    return segment
