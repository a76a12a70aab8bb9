"""Where several files transcribe the same stretch of a recording, keep one and say so."""

import bisect
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from allograph.core.console import counted
from allograph.corpus.rows import UNCORRECTED, Row
from allograph.corpus.splitting.keys import sentence_key

ELSEWHERE = "transcribed in another file"

_EXAMPLES = 5
_SLIGHT_OVERLAP_SECONDS = 0.5


@dataclass
class _Transcript:
    """What one file, or one layout's lists, say of one recording."""

    layout: str
    order: int
    rows: list[Row] = field(default_factory=list)
    has_draft_rows: bool = False

    @property
    def file(self) -> str:
        return self.rows[0].file

    @property
    def words(self) -> str:
        return "".join(sentence_key(row.text) for row in sorted(self.rows, key=lambda row: row.start or 0))


@dataclass(frozen=True)
class Contender:
    layout: str
    rows: Sequence[Row]
    is_list: bool
    """Its files were made together, so they are not each other's rivals."""


def settle_rivals(contenders: Sequence[Contender], recordings: Mapping[Row, str]) -> list[str]:
    """A person's text beats what may be a draft, and then the first contender wins. Gives the notes."""
    if len(contenders) == 1 and contenders[0].is_list:
        return []
    differing: list[tuple[str, str]] = []
    for recording, transcripts in _by_recording(contenders, recordings).items():
        if len(rivals := [transcript for transcript in transcripts.values() if transcript.rows]) > 1:
            differing += _settle(rivals, Path(recording).stem)
    if not differing:
        return []
    pairs = "; ".join(f"{winner}, not {loser}" for winner, loser in differing[:_EXAMPLES])
    return [
        f"{counted(len(differing), 'file')} gave other words for a recording than the file that was read. Read: {pairs}"
        f"{'; and so on' if differing[_EXAMPLES:] else ''}. Remove one of each pair, or choose with `layout` in a card."
    ]


def _by_recording(
    contenders: Sequence[Contender], recordings: Mapping[Row, str]
) -> dict[str, dict[tuple[int, str], _Transcript]]:
    found: dict[str, dict[tuple[int, str], _Transcript]] = {}
    for order, contender in enumerate(contenders):
        for row in contender.rows:
            if row in recordings and row.reason in (None, UNCORRECTED):
                key = order, "" if contender.is_list else row.file
                transcript = found.setdefault(recordings[row], {}).setdefault(key, _Transcript(contender.layout, order))
                if row.reason:
                    transcript.has_draft_rows = True
                elif any(map(str.isalnum, row.text)):
                    transcript.rows.append(row)
    return found


def _settle(rivals: list[_Transcript], stem: str) -> list[tuple[str, str]]:
    """The winner's and the loser's file, for each loser with other words."""
    certain = {rival.words for rival in rivals if not rival.rows[0].maybe_draft}

    def is_doubtful(rival: _Transcript) -> bool:
        return rival.rows[0].maybe_draft and rival.words not in certain

    def rank(rival: _Transcript) -> tuple[bool, bool, int, bool, str]:
        is_namesake = Path(rival.file).stem == stem
        return is_doubtful(rival), rival.has_draft_rows, rival.order, not is_namesake, rival.file

    rivals.sort(key=rank)
    differing = []
    for index, rival in enumerate(rivals):
        for better in rivals[:index]:
            if is_doubtful(rival) and not is_doubtful(better):
                lost = [row for row in rival.rows if not row.reason]
            else:
                lost = [] if _are_other_speakers(rival, better) else _covered(rival.rows, better.rows)
            for row in lost:
                row.drop(ELSEWHERE, f"{better.file} was read for this recording instead.")
            if lost and rival.words != better.words:
                differing.append((better.file, rival.file))
    return differing


def _are_other_speakers(one: _Transcript, other: _Transcript) -> bool:
    """A conversation may have a file for each speaker. Across formats, one person goes by several names."""
    speakers, others = ({row.speaker for row in transcript.rows} for transcript in (one, other))
    return one.layout == other.layout and None not in speakers | others and speakers.isdisjoint(others)


def _covered(rows: Iterable[Row], others: Sequence[Row]) -> list[Row]:
    """The rows of which more than a little lies within the others, on the same channel."""
    unions: dict[int | None, list[list[float]]] = {}
    covered = []
    for row in rows:
        if row.channel not in unions:
            alike = [other for other in others if row.channel is None or other.channel in (None, row.channel)]
            unions[row.channel] = _union(_span(other) for other in alike if not other.reason)
        if not row.reason and _is_within(_span(row), unions[row.channel]):
            covered.append(row)
    return covered


def _span(row: Row) -> tuple[float, float]:
    return row.start or 0, math.inf if row.end is None else row.end


def _union(spans: Iterable[tuple[float, float]]) -> list[list[float]]:
    merged: list[list[float]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return merged


def _is_within(span: tuple[float, float], union: list[list[float]]) -> bool:
    start, end = span
    first = bisect.bisect_right(union, start, key=lambda other: other[1])
    last = bisect.bisect_left(union, end, key=lambda other: other[0])
    shared = sum(min(end, other_end) - max(start, other_start) for other_start, other_end in union[first:last])
    return shared > min(_SLIGHT_OVERLAP_SECONDS, (end - start) / 2)
