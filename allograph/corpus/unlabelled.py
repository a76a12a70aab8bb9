"""A source with `role: unlabelled`: recordings of any length, cut at their pauses."""

import math
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from allograph.audio.files import SAMPLE_RATE, AudioError, stream_audio
from allograph.audio.pauses import utterances
from allograph.core.console import progress
from allograph.core.roles import UNLABELLED_SPLIT
from allograph.corpus.extraction import TOO_LONG, Audio, drop_unreadable, store_clip
from allograph.corpus.held_out import HeldOut, Stretches, screen_stored
from allograph.corpus.naming import with_times
from allograph.corpus.parts import Part
from allograph.corpus.rows import Row
from allograph.corpus.splitting.selection import OVER_BUDGET, TOO_SHORT, sampling_order, select
from allograph.corpus.threads import map_in_order
from allograph.settings.data import DataSettings

SILENT = "silence"


@dataclass
class _Tape:
    row: Row
    pieces: list[Row] = field(default_factory=list)
    audio: dict[Row, Audio] = field(default_factory=dict)


def cut_at_pauses(part: Part, settings: DataSettings, held_out: HeldOut, folder: Path, scratch: Path) -> None:
    """Put each recording's pieces in the place of its row. What valid or test holds still uses up the budget."""
    # Rows with times were cut by their owner.
    part.audio = select([row for row in part.usable if row.is_segment], settings, folder, scratch)
    screen_stored(held_out, part.audio, folder)
    seconds_left = (settings.train_seconds or math.inf) - sum(audio.seconds for audio in part.audio.values())
    clips_left = (settings.train_clips or math.inf) - len(part.audio)

    whole = [row for row in part.usable if not row.is_segment]
    waiting = sampling_order(whole, settings.seed) if settings.train_seconds or settings.train_clips else whole
    tapes: list[_Tape] = []

    def cut(job: tuple[Row, Path]) -> _Tape:
        tape = _Tape(replace(job[0]))
        tapes.append(tape)
        _cut(tape, job[1], settings, held_out, folder, scratch)
        return tape

    finished = {}
    with closing(map_in_order(cut, ((row, row.store.fetch(row.audio)) for row in waiting))) as results:
        for row, tape in zip(waiting, progress(results, "Cutting at pauses", len(waiting), "file"), strict=True):
            finished[row] = [*tape.pieces, tape.row] if tape.row.reason else tape.pieces
            for piece, audio in tape.audio.items():
                seconds_left, clips_left = seconds_left - audio.seconds, clips_left - 1
                if part.audio and min(seconds_left, clips_left) < 0:
                    piece.drop(OVER_BUDGET)
                part.audio[piece] = audio
            if min(seconds_left, clips_left) <= 0:
                break

    for row in waiting[len(finished) :]:
        row.drop(OVER_BUDGET)
    # Other threads had started on recordings that the budget no longer takes.
    for tape in tapes:
        for piece, audio in tape.audio.items():
            if piece not in part.audio:
                (folder / audio.path).unlink()
    part.rows = [piece for row in part.rows for piece in finished.get(row, [row])]
    for row in part.rows:
        row.split = UNLABELLED_SPLIT


def _cut(tape: _Tape, path: Path, settings: DataSettings, held_out: HeldOut, folder: Path, scratch: Path) -> None:
    row, total = tape.row, 0.0
    heard: Stretches = []
    mended: set[str] = set()
    try:
        for first, samples in utterances(stream_audio(path, row.channel, mended)):
            start, seconds = first / SAMPLE_RATE, len(samples) / SAMPLE_RATE
            piece = replace(row, start=start, end=start + seconds, id=with_times(row.id, start, start + seconds))
            tape.pieces.append(piece)
            if total > (settings.train_seconds or math.inf):
                piece.drop(OVER_BUDGET)
                break
            if not samples.any():
                piece.drop(SILENT, "there is no sound.")
            elif seconds < settings.min_seconds:
                piece.drop(TOO_SHORT, f"{seconds:.2f} s is under data.min_seconds.")
            elif seconds > (settings.max_seconds or math.inf):
                piece.drop(TOO_LONG, f"{seconds:.1f} s without a pause is over data.max_seconds.")
            else:
                heard += held_out.heard_in(piece, samples)
                tape.audio[piece] = store_clip(piece, samples, path, mended, folder, scratch)
                total += seconds
    except AudioError as error:
        drop_unreadable(row, error)
    if not tape.pieces:
        row.drop(SILENT, "there is no sound.")
    held_out.leave_out(tape.audio, heard)
