"""Tell the annotations that a person changed or approved from those that are still a machine's."""

import bisect
import html
import itertools
import re
import unicodedata
from collections.abc import Sequence

from allograph.core.wording import counted
from allograph.corpus.reading.provenance import UNCORRECTED, Provenance, Written
from allograph.corpus.rows import Row

_HOW_TO_APPROVE = "put + at its start or end, or run `allograph approve FILE` for a whole file"
_APPROVAL = re.compile(r"^\s*\+|\+\s*$")
# Subtitles lose their tags when they are read.
_TAG = re.compile(r"<[^<>]*>|\{[^{}]*\}")
_NEARBY_SECONDS = 2.0
_LEAST_SHARED_SECONDS = 0.2
_SAME_SECONDS = 0.02
_FEWEST_TELLING_WORDS = 3


def review(rows: Sequence[Row], provenance: Provenance) -> None:
    """Drop what a model wrote in one tier of a draft, and mark what an aligner timed."""
    rows = sorted(
        (row for row in rows if row.start is not None and row.end is not None), key=lambda row: row.start or 0
    )
    annotations = [Written(row.start or 0, row.end or 0, _plain(row.text)) for row in rows]
    written = sorted(entry._replace(text=_plain(entry.text)) for entry in provenance.annotations)
    unchanged = set() if provenance.approved else _unchanged(annotations, written)
    for number, row in enumerate(rows):
        if number not in unchanged:
            row.text = _APPROVAL.sub("", row.text).strip()
        elif provenance.author == "aligner":
            row.author = "aligner"
        else:
            row.drop(UNCORRECTED, f"the text at {row.start:.1f} s is as the model wrote it.")


def draft_notes(rows: Sequence[Row]) -> list[str]:
    notes = []
    if drafts := sum(row.reason == UNCORRECTED for row in rows):
        notes.append(
            f"Left out as uncorrected drafts, since a model's output is no reference: {counted(drafts, 'annotation')}. "
            f"To approve one that was right already, {_HOW_TO_APPROVE}."
        )
    if aligned := sum(row.author == "aligner" for row in rows):
        notes.append(
            f"Timed by `allograph align`, and so used for training only: {counted(aligned, 'annotation')}. To approve "
            f"one, {_HOW_TO_APPROVE}."
        )
    if doubtful := {row.file for row in rows if row.maybe_draft and not row.reason}:
        notes.append(
            f"Warning: nothing shows who wrote the text of {counted(len(doubtful), 'file')}. Such files may be drafts "
            "from an earlier `allograph transcribe`, whose uncorrected text becomes a reference and flatters the "
            "model. Remove any that nobody has checked; `allograph approve FILE` vouches for one."
        )
    return notes


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", _TAG.sub("", html.unescape(text))).split())


def _unchanged(annotations: list[Written], written: list[Written]) -> set[int]:
    """The numbers of the annotations whose words are the machine's, however they were moved, split or merged."""
    starts = [entry.start for entry in written]
    latest_ends = list(itertools.accumulate((entry.end for entry in written), max))
    unchanged: set[int] = set()
    in_place: set[Written] = set()
    for number, annotation in enumerate(annotations):
        first = bisect.bisect_left(latest_ends, annotation.start - _NEARBY_SECONDS)
        nearby = written[first : bisect.bisect_right(starts, annotation.end + _NEARBY_SECONDS)]
        neighbours = [*annotations[max(number - 1, 0) : number], *annotations[number + 1 : number + 2]]
        if sources := _sources(annotation, nearby, neighbours):
            unchanged.add(number)
            in_place.update(sources)
    lengths: dict[str, list[float]] = {}
    for entry in set(written) - in_place:
        lengths.setdefault(entry.text, []).append(entry.end - entry.start)
    for number, (start, end, text) in enumerate(annotations):
        # Far from its old place, a short text may be the model's by chance, unless it has kept its length too.
        is_telling = len(text.split()) >= _FEWEST_TELLING_WORDS
        if any(is_telling or abs(end - start - length) < _SAME_SECONDS for length in lengths.get(text, ())):
            unchanged.add(number)
    return unchanged


def _sources(annotation: Written, nearby: list[Written], neighbours: list[Written]) -> list[Written]:
    """The entries whose text, running on, the annotation repeats. Empty if a person has changed it."""
    letters, spaces = _unspaced(annotation.text)
    all_letters, all_spaces = _unspaced(" ".join(entry.text for entry in nearby))
    # Praat puts no space between the texts of intervals that it merges.
    joins = [0, *itertools.accumulate(len(entry.text.replace(" ", "")) for entry in nearby)]
    start = -1
    while letters and (start := all_letters.find(letters, start + 1)) >= 0:
        end = start + len(letters)
        sources = nearby[bisect.bisect_right(joins, start) - 1 : bisect.bisect_left(joins, end)]
        moved_spaces = {start + place for place in spaces} ^ {place for place in all_spaces if start < place < end}
        # Part of an entry is what is left after a correction, unless the entry was split and a neighbour has the rest.
        cut = [entry for edge, entry in ((start, sources[0]), (end, sources[-1])) if edge not in joins]
        is_split = all(any(_shared(entry, other) > _LEAST_SHARED_SECONDS for other in neighbours) for entry in cut)
        if is_split and moved_spaces.issubset(joins) and any(_shared(entry, annotation) > 0 for entry in sources):
            return sources
    return []


def _unspaced(text: str) -> tuple[str, list[int]]:
    """The text without its spaces, and where they were."""
    words = text.split()
    return "".join(words), list(itertools.accumulate(map(len, words[:-1])))


def _shared(one: Written, other: Written) -> float:
    return min(one.end, other.end) - max(one.start, other.start)
