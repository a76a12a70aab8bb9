"""Where a model's work may go in an annotation file: only in the place of what no person has touched."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from allograph.annotation import files, subtitles
from allograph.annotation.document import Document
from allograph.annotation.provenance import ALIGNER, Entry, Judge, same_times
from allograph.annotation.transcript import (
    DOUBTFUL,
    Segment,
    Sentence,
    Span,
    State,
    Timeline,
    Unplaced,
    Word,
    milliseconds,
)
from allograph.core.errors import UserError

LONGEST_INTERVAL = 30
"""In Praat, an empty interval of more seconds than this is a part of the recording that nobody has divided yet."""
DOUBTED_SHARE = 0.05
PASSED_OVER = "[sound passed over]"

# What is left of a sentence beside a person's tight boundary is shorter than this, and lies within the margin of it.
_SLIVER, _SLIVER_MARGIN = 0.5, 0.3

Redo = Literal["none", "older", "all"]
"""Which untouched drafts to write again. The older ones are those of other models."""


class Drafted(NamedTuple):
    kept: int
    """The annotations that a person wrote or touched."""
    redrafted: int
    added: int
    document: Document
    """The file as it now stands."""
    words: Sequence[Word] = ()
    """Those that were written."""
    contested: int = 0
    """The intervals of a TextGrid that stayed empty, being alike on two tiers."""


class Task(NamedTuple):
    """What a model is asked to draft in a file."""

    model: str
    redo: Redo
    is_whole: bool = False
    """The whole recording, and not only the file's own segments."""
    extends: bool = True
    """The file may be a person's own."""
    audio: Path | None = None
    original: Path | None = None
    """The file that this one is a copy of."""


@dataclass
class Heard:
    """What the model made of a recording, on the annotation file's clock."""

    filled: dict[tuple[str, int, int], Segment] = field(default_factory=dict)
    cut: list[Segment] = field(default_factory=list)
    """Segments whose times the model chose."""
    passed_over: list[Segment] = field(default_factory=list)
    seconds: float = 0.0
    is_by_channel: bool = False
    contested: int = 0


class Plan:
    """Which of a file's segments a model may write, and where it may add none."""

    def __init__(self, document: Document, task: Task) -> None:
        refuse_others(document, task.extends)
        self.document, self.task, provenance = document, task, document.provenance
        self.covers = task.is_whole and (task.redo == "all" or provenance.covered_by != task.model)
        """Whether the model is to look for speech outside the file's segments."""
        self._entries = Timeline(entry for entry in provenance.entries if entry.is_current)
        segments = [segment for segment in document.segments if segment.text.strip() or not document.has_gaps]
        self.kept = kept_count(document)
        writable = [segment for segment in segments if self._is_open(segment) and segment.start < segment.end]
        self.recut = _untouched(document, writable) if self.covers else []
        """Drafts that give way to new ones, boundaries and all."""
        recut = set(map(place, self.recut))
        fixed = (segment for segment in writable if place(segment) not in recut)
        self.in_place = Timeline([*fixed, *self._blank_intervals()]).items
        """Segments that keep their times, and get a new text."""

        def spans(items: Iterable[Segment | Entry]) -> list[tuple[str, Span]]:
            return [(item.tier, Span(item.start, item.end)) for item in items if place(item) not in recut]

        short = (s for s in self.in_place if not s.text.strip() and s.end - s.start <= LONGEST_INTERVAL)
        present = spans([*segments, *short])
        occupied = Timeline(span for _, span in present)
        emptied = [("", span) for span in provenance.settled if not occupied.overlapping(span)]
        # A recorded draft that is no longer in the file was deleted on purpose.
        self._closed = [*present, *spans(self._entries.items), *emptied]

    def closed(self, except_on: set[str]) -> list[Span]:
        """The stretches that get no new segment, but for those of the tiers of other microphones."""
        return [span for tier, span in self._closed if tier not in except_on]

    def _is_open(self, segment: Segment) -> bool:
        if self.task.redo == "older" and segment.drafted_by == self.task.model:
            return False
        return segment.state == State.EMPTY or (segment.state == State.DRAFT and self.task.redo != "none")

    def _blank_intervals(self) -> Iterator[Segment]:
        """The empty intervals of a TextGrid that a person may have marked for filling."""
        tiers = self.document.transcripts() if self.document.has_gaps else []
        for segment in (segment for tier in tiers for segment in tier.segments if segment.state == State.EMPTY):
            if segment.end - segment.start > LONGEST_INTERVAL:
                is_wanted = len(tiers) == 1 and not self.task.is_whole
            else:
                was_drafted = any(entry.tier == segment.tier for entry in self._entries.overlapping(segment))
                is_pause = any(entry.is_cut for entry in self._entries.overlapping(segment, margin=0.02))
                is_wanted = not was_drafted and not is_pause and (self.covers or not self.task.is_whole)
            if is_wanted and segment.start < segment.end:
                yield segment


def write_drafts(now: Plan, then: Plan, heard: Heard, style: Callable[[Segment], Segment], with_units: bool) -> Drafted:
    """Put what a model heard for the plan `then` into the file as it is `now`, which a person may have changed."""
    document = now.document
    refilled = [segment for segment in (*now.in_place, *now.recut) if place(segment) in heard.filled]
    fills = _fills(document, refilled, heard)
    listened_over = set(map(place, then.recut))
    dropped = [segment for segment in now.recut if place(segment) in listened_over]
    taken = [Span(*segment[:2]) for segment in now.recut if place(segment) not in listened_over]
    taken += [Span(-math.inf, document.start), Span(document.end or math.inf, math.inf)]
    cut = []
    for speaker in dict.fromkeys(segment.speaker for segment in heard.cut):
        others = {tier.name for tier in document.transcripts() if heard.is_by_channel and tier.speaker != speaker}
        own = (segment for segment in heard.cut if segment.speaker == speaker)
        cut += outside(own, Timeline([*now.closed(others), *taken]), drops_slivers=False)

    written: list[Segment] = []
    for old, new, are_cut in ((refilled, fills, False), (dropped, cut, True)):
        new = [style(each)._replace(state=State.DRAFT, drafted_by=now.task.model, realigned=False) for each in new]
        written += _put(document, old, new, are_cut, with_units)
    _mark_doubts(document, written, heard.passed_over)
    if then.covers:
        document.provenance.covered_by = now.task.model
    document.provenance.settle(s for s in document.segments if s.text.strip() and s.state != State.DRAFT)

    earlier = Timeline(segment for segment in (*refilled, *dropped) if segment.text.strip())
    redrafted = sum(bool(earlier.overlapping(segment)) for segment in written if segment.text)
    added = sum(bool(segment.text) for segment in written) - redrafted
    words = [word for segment in (*fills, *cut) for word in segment.words]
    return Drafted(now.kept, redrafted, added, document, words, heard.contested)


def write_alignment(
    target: Path, audio: Path, seconds: float, sentences: Sequence[Sentence], with_units: bool = False
) -> Drafted:
    """Write the sentences of a text that was aligned. Of an earlier draft, what a person has touched stays."""
    results = []

    def edit(document: Document) -> None:
        refuse_others(document)
        present = [segment for segment in document.segments if segment.text.strip()]
        old = _untouched(document, [segment for segment in present if segment.state in (State.DRAFT, State.ALIGNED)])
        places = set(map(place, old))
        kept = [segment for segment in present if place(segment) not in places]
        # A recorded draft that is no longer in the file was deleted on purpose.
        recorded = [entry for entry in document.provenance.entries if entry.is_current and place(entry) not in places]
        spans = [Span(*each[:2]) for each in kept] + [Span(*each[:2]) for each in recorded]
        closed = Timeline([*spans, *document.provenance.settled])
        placed = (_aligned(sentence) for sentence in sentences if sentence.start is not None and sentence.end)
        new = [part for segment in placed for part in _clear_of(segment, closed)]
        written = _put(document, old, new, True, with_units)
        doubts = [*not_found([word for sentence in sentences for word in sentence.words]), *_least_sure(written)]
        document.put_doubts(document.tier_for(None), [doubt for doubt in doubts if not closed.overlapping(doubt)])
        redrafted = sum(map(bool, map(Timeline(old).overlapping, written)))
        results.append(Drafted(len(kept), redrafted, len(written) - redrafted, document))

    saved = files.change(target, edit, new=lambda: files.blank(target, audio, seconds))
    return results[-1]._replace(document=saved)


def kept_count(document: Document) -> int:
    """The number of annotations that a person wrote or touched."""
    return sum(bool(segment.text.strip()) and segment.state != State.DRAFT for segment in document.segments)


def refuse_others(document: Document, extends: bool = False) -> None:
    if not extends and document.path.exists() and not document.is_drafted and document.author != files.AUTHOR:
        raise UserError(
            f"{document.path} is not a draft of allograph's, so it was left as it is. Use --output DIR to write "
            "elsewhere, or move the file away."
        )


def _fills(document: Document, segments: Sequence[Segment], heard: Heard) -> list[Segment]:
    """The segments with their new words. One with no speaker goes to the speaker whose voice was heard in it.

    It stays on its tier if a person has written about it on another, or if that speaker has a segment there already.
    """
    unnamed = {tier.name for tier in document.transcripts() if not tier.speaker}
    occupied = Timeline(
        segment
        for tier in document.own_tiers
        if tier.name not in unnamed
        for segment in tier.segments
        if segment.text.strip() or (tier.speaker and not document.has_gaps)
    )
    fills = []
    for old in segments:
        new = heard.filled[place(old)]
        fill = old.with_words(new.words)
        if new.speaker and not old.speaker and not occupied.overlapping(old):
            fill = fill._replace(speaker=new.speaker, guessed=True)
        fills.append(fill)
    return fills


def _put(
    document: Document, old: Sequence[Segment], new: Sequence[Segment], are_cut: bool, with_units: bool
) -> list[Segment]:
    """Write drafts in the place of `old`, and record them. `are_cut`: the model chose their times too."""
    if are_cut:
        new = [segment._replace(guessed=True) for segment in new if segment.text or not document.has_gaps]
    if document.has_cues:
        new = subtitles.cues(new) if are_cut else [subtitles.stamped(segment) for segment in new if segment.text]
    if not document.path.exists() and are_cut and not document.segments:
        document.author = files.AUTHOR
    written = document.replace(old, new, with_units)
    document.provenance.record_drafts(old, written, are_cut)
    return written


def _untouched(document: Document, drafts: Sequence[Segment]) -> list[Segment]:
    """The drafts that are where a model put them, with nothing of a person's about them on another tier."""
    judge, chosen = Judge(document.provenance), {tier.name for tier in document.transcripts()}
    others = (segment for tier in document.own_tiers if tier.name not in chosen for segment in tier.segments)
    about = Timeline(segment for segment in others if segment.text.strip())
    settled = Timeline(document.provenance.settled)
    return [
        segment
        for segment in drafts
        if (entry := judge.entry(segment, segment.tier)) and entry.is_current and entry.is_cut
        if segment.guessed and entry.tier == segment.tier and same_times(entry, segment)
        if not about.overlapping(segment) and not settled.overlapping(segment)
    ]


def place(segment: Segment | Entry) -> tuple[str, int, int]:
    return segment.tier, *milliseconds(segment)


def _open_parts(stretch: Segment, closed: Timeline[Span]) -> Iterator[Span]:
    reached = stretch.start
    for start, end in [*closed.overlapping(stretch, margin=0), Span(stretch.end, stretch.end)]:
        if min(start, stretch.end) - reached >= 0.01:
            yield Span(reached, min(start, stretch.end))
        reached = max(reached, end)


def outside(segments: Iterable[Segment], closed: Timeline[Span], drops_slivers: bool = True) -> list[Segment]:
    """The parts of the segments that lie outside these stretches, each with its own words."""
    parts = []
    for segment in segments:
        for span in _open_parts(segment, closed):
            words = segment.words if span == segment[:2] else Timeline(segment.words).centred_in(span)
            is_sliver = not words or (drops_slivers and span.end - span.start < _SLIVER)
            is_beside = closed.overlapping(span, _SLIVER_MARGIN) if drops_slivers else span != segment[:2]
            if not (is_sliver and is_beside):
                parts.append(segment._replace(start=span.start, end=span.end).with_words(words))
    return parts


def _clear_of(segment: Segment, closed: Timeline[Span]) -> list[Segment]:
    """The sentence, with its margins trimmed, unless its words lie where a person has been."""
    inner = Span(segment.words[0].start, segment.words[-1].end)
    span = max(_open_parts(segment, closed), key=lambda span: span.end - span.start, default=None)
    is_clear = span and 2 * (min(span.end, inner.end) - max(span.start, inner.start)) > inner.end - inner.start
    return [segment._replace(start=span.start, end=span.end)] if span and is_clear else []


def _aligned(sentence: Sentence) -> Segment:
    words = [word for word in sentence.words if isinstance(word, Word)]
    segment = Segment(sentence.start or 0, sentence.end or 0, sentence.text, sentence.confidence, words)
    return segment._replace(state=State.ALIGNED, drafted_by=ALIGNER, realigned=True)


def _mark_doubts(document: Document, written: Sequence[Segment], passed_over: Iterable[Segment]) -> None:
    doubts = _least_sure(written)
    tiers = document.transcripts() or [document.tier_for(None)]
    for tier in tiers:
        document.put_doubts(tier, [doubt for doubt in doubts if doubt.tier == tier.name])
    spoken = Timeline(segment for segment in document.segments if segment.text.strip())
    for tier in document.tiers:
        if tier.holds("doubts"):
            tier.drop(lambda doubt: doubt.text == PASSED_OVER and bool(spoken.overlapping(doubt)))
    document.put_doubts(tiers[0], (sound for sound in passed_over if not spoken.overlapping(sound)))


def _least_sure(segments: Sequence[Segment]) -> list[Segment]:
    """The few words that most need an ear: at most one in twenty, and one in a segment."""
    worst = [(min(s.words, key=lambda word: word.confidence), s.tier) for s in segments if s.words]
    worst.sort(key=lambda each: each[0].confidence)
    most = math.ceil(DOUBTED_SHARE * sum(len(segment.words) for segment in segments))
    return [
        Segment(word.start, word.end, word.word, tier=tier) for word, tier in worst[:most] if word.confidence < DOUBTFUL
    ]


def not_found(words: Sequence[Word | Unplaced]) -> list[Segment]:
    """Words that have no times are marked on the nearest word before them, or else on the first."""

    def noted(some: Sequence[Word | Unplaced]) -> str:
        return f"[not found: {' '.join(word.word for word in some)}]" if some else ""

    timed = [(index, word) for index, word in enumerate(words) if isinstance(word, Word)]
    edges = itertools.pairwise([*(index for index, _ in timed), len(words)])
    doubts = []
    for (index, word), (_, following) in zip(timed, edges, strict=True):
        before, after = words[:index] if index == timed[0][0] else [], words[index + 1 : following]
        if before or after:
            doubts.append(Segment(word.start, word.end, f"{noted(before)} {word.word} {noted(after)}".strip()))
    return doubts
