"""Writing a model's work into annotation files, where it takes the place only of what no person has touched."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from allograph.annotation import files, subtitles
from allograph.annotation.document import Document
from allograph.annotation.provenance import ALIGNER, Entry, Judge, same_times
from allograph.annotation.style import Habits
from allograph.annotation.tiers import Tier
from allograph.annotation.transcript import (
    DOUBTFUL,
    Segment,
    Sentence,
    Span,
    State,
    Timeline,
    Transcript,
    Unplaced,
    Word,
)
from allograph.audio.files import SAMPLE_RATE, stream_audio
from allograph.audio.vad import spoken_utterances
from allograph.core.errors import UserError
from allograph.core.storage import digest, file_digest
from allograph.corpus.layouts.media import Microphone, crosstalk, microphones, separate_channels
from allograph.inference.segmentation import excerpts
from allograph.models.config import read_config
from allograph.text.scripts import inverse
from allograph.text.spelling import UNCONVERTED, script_for

if TYPE_CHECKING:
    from allograph.inference.transcriber import Transcriber

LONGEST_INTERVAL = 30
"""In Praat, an empty interval of more seconds than this is a part of the recording that nobody has divided yet."""
DOUBTED_SHARE = 0.05
PASSED_OVER = "[sound passed over]"

_CHANNEL = "channel "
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


def model_name(folder: Path) -> str:
    """What provenance calls a saved model. Its weights are not read: its calibration and its clips tell it apart."""
    return digest([file_digest(path) for path in sorted(folder.glob("*.json")) if path.name != "lm.json"])[:12]


@dataclass
class Drafter:
    """Drafts with one model, which is opened only once there is something to transcribe."""

    model: Path
    lang: str | None = None
    tiers: Sequence[str] = ()
    habits: Habits = field(default_factory=Habits)
    with_units: bool = False
    """Also write tiers of each word's confidence and letters."""
    open_transcriber: Callable[[], "Transcriber"] | None = None

    @cached_property
    def name(self) -> str:
        return model_name(self.model)

    @cached_property
    def transcriber(self) -> "Transcriber":
        if self.open_transcriber:
            return self.open_transcriber()
        # These load torch, which takes seconds.
        from allograph.inference.transcriber import Transcriber
        from allograph.models.devices.hardware import best_device
        from allograph.models.saved import open_model

        return Transcriber(open_model(self.model, best_device()))

    def draft(self, target: Path, audio: Path | None = None, redo: Redo = "older", extends: bool = True) -> Drafted:
        """Draft all of a recording that no person has dealt with, in `target`, which is made for `audio` if need be.

        Unless it `extends` them, a file that allograph did not make is refused.
        """

        def new(seconds: float | None = None) -> Document:
            if audio is None:
                raise UserError(f"{target} does not exist. Check the path.")
            return files.blank(target, audio, seconds, self.habits.template)

        document = files.read(target, self.tiers) if target.exists() else new()
        return self._write(document, _Wish(self.name, redo, True, extends, audio), new)

    def fill(self, source: Path, target: Path, redo: Redo = "none") -> Drafted:
        """Fill the empty annotations of a person's file, in `target`. Nothing is written if none has speech."""

        def new(_: float | None = None) -> Document:
            return files.copied(files.read(source, self.tiers), target)

        document = files.read(target, self.tiers) if target.exists() else new()
        return self._write(document, _Wish(self.name, redo, original=source), new)

    def transcript(self, audio: Path) -> Transcript:
        """A recording's transcript, for printing. Where speakers are asked for, each channel of its own is one."""
        channels = separate_channels(audio) if self.transcriber.voices else []
        if not channels:
            return self.transcriber.file(audio, self.lang)
        heard, sources = _Heard(), [Microphone(audio, channel=channel) for channel in channels]
        for source, others in zip(sources, crosstalk(sources), strict=True):
            self._listen_to_rest(source, f"{_CHANNEL}{(source.channel or 0) + 1}", True, Timeline(others), heard)
        return Transcript(heard.seconds, Timeline(heard.cut).items)

    def _write(self, document: Document, wish: "_Wish", new: Callable[[float | None], Document]) -> Drafted:
        plan = _Plan(document, wish)
        if not plan.in_place and not plan.covers:
            return Drafted(plan.kept, 0, 0, document)
        heard = self._listen(plan, wish)
        is_new = wish.is_whole and not document.path.exists()
        if not (
            is_new
            or plan.pristine
            or plan.replaces_text
            or any(segment.text for segment in (*heard.cut, *heard.filled.values()))
        ):
            return Drafted(plan.kept, 0, 0, document, contested=heard.contested)
        results = []

        def edit(current: Document) -> None:
            results.append(self._apply(_Plan(current, wish), plan, heard))

        saved = files.change(document.path, edit, self.tiers, new=lambda: new(heard.seconds))
        return results[-1]._replace(document=saved)

    def _listen(self, plan: "_Plan", wish: "_Wish") -> "_Heard":
        document, heard = plan.document, _Heard()
        sources = microphones(document, wish.audio, wish.original)
        for tier in document.transcripts():
            if own := [segment for segment in plan.in_place if segment.tier == tier.name]:
                self._listen_in_place(plan, tier, own, sources[tier.name], heard)
        if not plan.covers:
            return heard
        tiers: dict[Microphone, list[Tier]] = {}
        for tier in document.transcripts():
            if tier.segments or not any(other.segments for other in document.transcripts()):
                tiers.setdefault(sources[tier.name], []).append(tier)
        speakers: dict[Microphone, str | None] = {
            source: own[0].speaker if len(own) == 1 else None for source, own in tiers.items()
        }
        source = sources[""]
        if source in speakers and any(other.channel is not None for other in speakers):
            speakers = {source: None}
        if not any(segment.text.strip() or not document.has_gaps for segment in document.segments):
            is_known = self.habits.has_one_speaker or document.path.exists()
            speakers = {source: speakers.get(source) if is_known else None}
            if not document.has_cues and (channels := separate_channels(source.path)):
                speakers = {source._replace(channel=channel): f"{_CHANNEL}{channel + 1}" for channel in channels}
        for (source, speaker), others in zip(speakers.items(), crosstalk(list(speakers)), strict=True):
            names = (
                {tier.name for other, own in tiers.items() if other != source for tier in own}
                if len(speakers) > 1
                else set()
            )
            self._listen_to_rest(source, speaker, len(speakers) > 1, Timeline([*plan.closed(names), *others]), heard)
        return heard

    def _listen_in_place(
        self, plan: "_Plan", tier: Tier, segments: Sequence[Segment], source: Microphone, heard: "_Heard"
    ) -> None:
        spans = [(max(0.0, s.start + source.origin), max(0.0, s.end + source.origin)) for s in segments]
        clips, again = itertools.tee(excerpts(stream_audio(source.path, source.channel), spans))
        transcripts = self.transcriber.streams(
            ([clip] for clip in clips), self.lang, f"Filling {plan.document.path.name}"
        )
        rivals = [other for other in plan.document.transcripts() if other is not tier]
        for segment, (start, _), transcript, clip in zip(segments, spans, transcripts, again, strict=True):
            transcript = transcript.rewritten(self._to_native).shifted(start - source.origin)
            if plan.document.has_gaps and not segment.text.strip():
                # In Praat a pause is an empty interval too, and a model may make a word of a breath.
                is_sure = any(word.confidence >= DOUBTFUL and len(word.word) > 1 for word in transcript.words)
                if not transcript.words or not (is_sure or any(spoken_utterances([clip]))):
                    continue
                length, rival = segment.end - segment.start, _rival_length(transcript.words, rivals)
                heard.contested += rival == length
                if rival <= length:
                    continue
                if length > LONGEST_INTERVAL:
                    heard.cut += [part._replace(speaker=tier.speaker, tier=tier.name) for part in transcript.segments]
                    continue
            heard.filled[_place(segment)] = segment.with_words(transcript.words)

    def _listen_to_rest(
        self, source: Microphone, speaker: str | None, is_own: bool, closed: Timeline[Span], heard: "_Heard"
    ) -> None:
        blocks = _silenced(stream_audio(source.path, source.channel), closed, source.origin)
        (transcript,) = self.transcriber.streams([blocks], self.lang, f"Transcribing {source.path.name}")
        transcript = transcript.rewritten(self._to_native).shifted(-source.origin)
        # A microphone of one's own outranks the sound of a voice.
        by_voice = not is_own and any(segment.speaker for segment in transcript.segments)
        voices = Counter(segment.speaker for segment in transcript.segments if segment.speaker)
        if is_own and voices and (speaker or "").startswith(_CHANNEL):
            speaker = voices.most_common(1)[0][0]
        segments = transcript.segments if by_voice else [s._replace(speaker=speaker) for s in transcript.segments]
        heard.cut += _outside(segments, closed)
        # Beside what was silenced, any background would stand out.
        sounds = (Segment(start, end, PASSED_OVER) for start, end in transcript.passed_over)
        heard.passed_over += [sound for sound in sounds if not closed.overlapping(sound, margin=90)]
        heard.seconds, heard.is_by_channel = max(heard.seconds, transcript.seconds), is_own

    def _apply(self, now: "_Plan", then: "_Plan", heard: "_Heard") -> Drafted:
        """`now` is the plan for the file as it is at this moment, which a person may have changed since `then`."""
        document, provenance = now.document, now.document.provenance
        provenance.lang, provenance.keep, provenance.letters = self._spelling
        refilled = [segment for segment in (*now.in_place, *now.pristine) if _place(segment) in heard.filled]
        fills = [old.with_words(heard.filled[_place(old)].words) for old in refilled]
        listened_over = {_place(segment) for segment in then.pristine}
        dropped = [segment for segment in now.pristine if _place(segment) in listened_over]
        staying = [Span(*segment[:2]) for segment in now.pristine if _place(segment) not in listened_over]
        cut = []
        for speaker in dict.fromkeys(segment.speaker for segment in heard.cut):
            others = {tier.name for tier in document.transcripts() if heard.is_by_channel and tier.speaker != speaker}
            within = Span(document.start, document.end or math.inf)
            closed = Timeline(
                [*now.closed(others), *staying, Span(-math.inf, within.start), Span(within.end, math.inf)]
            )
            cut += _outside((segment for segment in heard.cut if segment.speaker == speaker), closed, False)
        written: list[Segment] = []
        for old, new, are_cut in ((refilled, fills, False), (dropped, cut, True)):
            marks = {"state": State.DRAFT, "drafted_by": self.name, "realigned": False}
            new = [self.habits.punctuator(segment, provenance.bare)._replace(**marks) for segment in new]  # type: ignore[arg-type]
            written += _put(document, old, new, are_cut, self.with_units)
        if not document.transcripts():
            document.tier_for(None)
        doubts = _least_sure(written)
        for tier in document.transcripts():
            document.put_doubts(tier, [doubt for doubt in doubts if doubt.tier == tier.name])
        if then.covers:
            provenance.covered_by = self.name
        spoken = Timeline(segment for segment in document.segments if segment.text.strip())
        document.drop_doubts(lambda doubt: doubt.text == PASSED_OVER and bool(spoken.overlapping(doubt)))
        document.put_doubts(document.transcripts()[0], (s for s in heard.passed_over if not spoken.overlapping(s)))
        provenance.settle(s for s in document.segments if s.text.strip() and s.state != State.DRAFT)
        earlier = Timeline(segment for segment in (*refilled, *dropped) if segment.text.strip())
        redrafted = sum(bool(earlier.overlapping(segment)) for segment in written if segment.text)
        added = sum(bool(segment.text) for segment in written) - redrafted
        words = [word for segment in (*fills, *cut) for word in segment.words]
        return Drafted(now.kept, redrafted, added, document, words, heard.contested)

    @cached_property
    def _spelling(self) -> tuple[str, str, str]:
        """The language, the signs that count as letters, and the letters of a script that has no way back."""
        config = read_config(self.model)
        lang = self.lang or config.lang
        script = script_for(lang, config.script)
        is_native = script in UNCONVERTED or inverse(lang, script)
        letters = "" if is_native else "".join(sorted(set("".join(config.units)))) or "abcdefghijklmnopqrstuvwxyz"
        return lang, config.text.keep if config.text else "", letters

    @cached_property
    def _to_native(self) -> Callable[[str], str]:
        """Corrections are read as the language's own script, so jamo is composed into hangul."""
        lang = self._spelling[0]
        return inverse(lang, script_for(lang, read_config(self.model).script)) or str


class _Wish(NamedTuple):
    model: str
    redo: Redo
    is_whole: bool = False
    extends: bool = True
    audio: Path | None = None
    original: Path | None = None


@dataclass
class _Heard:
    """What the model made of a recording, on the annotation file's clock."""

    filled: dict[tuple[str, float, float], Segment] = field(default_factory=dict)
    cut: list[Segment] = field(default_factory=list)
    """Segments whose times the model chose."""
    passed_over: list[Segment] = field(default_factory=list)
    seconds: float = 0.0
    is_by_channel: bool = False
    contested: int = 0


class _Plan:
    """Which of a file's segments a model may write, and where it may add none."""

    def __init__(self, document: Document, wish: _Wish) -> None:
        refuse_others(document, wish.extends)
        self.document, self._wish, provenance = document, wish, document.provenance
        self.covers = wish.is_whole and (wish.redo == "all" or provenance.covered_by != wish.model)
        self._entries = Timeline(entry for entry in provenance.entries if entry.is_current)
        segments = [segment for segment in document.segments if segment.text.strip() or not document.has_gaps]
        self.kept = sum(bool(segment.text.strip()) and segment.state != State.DRAFT for segment in segments)
        open_ = [segment for segment in segments if self._is_open(segment) and segment.start < segment.end]
        self.pristine = _pristine(document, open_) if self.covers else []
        """Drafts that give way to new ones, boundaries and all."""
        places = set(map(_place, self.pristine))
        self.in_place = [segment for segment in open_ if _place(segment) not in places]
        """Segments that keep their times and their speaker, and get a new text."""
        self.in_place = Timeline([*self.in_place, *self._blank_intervals()]).items
        self.replaces_text = any(segment.text.strip() for segment in self.in_place)
        # A draft that is no longer in the file was deleted on purpose.
        recorded = [(e.tier, Span(e.start, e.end)) for e in self._entries.items if _place(e) not in places]
        short = [s for s in self.in_place if not s.text.strip() and s.end - s.start <= LONGEST_INTERVAL]
        present = [(s.tier, Span(s.start, s.end)) for s in (*segments, *short) if _place(s) not in places]
        held = Timeline(span for _, span in present)
        self._closed = [*present, *recorded, *(("", span) for span in provenance.settled if not held.overlapping(span))]

    def closed(self, except_on: set[str]) -> list[Span]:
        """The stretches that get no new segment, but for those of the tiers of other microphones."""
        return [span for tier, span in self._closed if tier not in except_on]

    def _is_open(self, segment: Segment) -> bool:
        if segment.state == State.EMPTY:
            return self._wish.redo != "older" or segment.drafted_by != self._wish.model
        is_older = self._wish.redo == "older" and segment.drafted_by != self._wish.model
        return segment.state == State.DRAFT and (self._wish.redo == "all" or is_older)

    def _blank_intervals(self) -> Iterator[Segment]:
        """The empty intervals of a TextGrid that a person may have marked for filling."""
        tiers = self.document.transcripts() if self.document.has_gaps else []
        for segment in (segment for tier in tiers for segment in tier.segments if segment.state == State.EMPTY):
            if segment.end - segment.start > LONGEST_INTERVAL:
                is_wanted = len(tiers) == 1 and not self._wish.is_whole
            else:
                was_drafted = any(entry.tier == segment.tier for entry in self._entries.overlapping(segment))
                is_pause = any(entry.is_cut for entry in self._entries.overlapping(segment, margin=0.02))
                is_wanted = not was_drafted and not is_pause and (self.covers or not self._wish.is_whole)
            if is_wanted and segment.start < segment.end:
                yield segment


def write_alignment(
    target: Path, audio: Path, seconds: float, sentences: Sequence[Sentence], with_units: bool = False
) -> Drafted:
    """Write the sentences of a text that was aligned. Of an earlier draft, what a person has touched stays."""
    results = []

    def edit(document: Document) -> None:
        refuse_others(document)
        present = [segment for segment in document.segments if segment.text.strip()]
        old = _pristine(document, [segment for segment in present if segment.state in (State.DRAFT, State.ALIGNED)])
        places = set(map(_place, old))
        kept = [segment for segment in present if _place(segment) not in places]
        deleted = [
            Segment(*entry[:3])
            for entry in document.provenance.entries
            if entry.is_current and _place(entry) not in places
        ]
        closed = Timeline([*(Span(*each[:2]) for each in (*kept, *deleted)), *document.provenance.settled])
        placed = (_aligned(sentence) for sentence in sentences if sentence.start is not None and sentence.end)
        new = [part for segment in placed for part in _clear_of(segment, closed)]
        written = _put(document, old, new, True, with_units)
        doubts = [*_missing([word for sentence in sentences for word in sentence.words]), *_least_sure(written)]
        document.put_doubts(document.tier_for(None), [doubt for doubt in doubts if not closed.overlapping(doubt)])
        redrafted = sum(map(bool, map(Timeline(old).overlapping, written)))
        results.append(Drafted(len(kept), redrafted, len(written) - redrafted, document))

    saved = files.change(target, edit, new=lambda: files.blank(target, audio, seconds))
    return results[-1]._replace(document=saved)


def realign(
    path: Path,
    align: Callable[[np.ndarray, str], Sequence[Sentence]],
    tiers: Sequence[str] = (),
    with_units: bool = False,
) -> list[Sentence]:
    """Time the words of each annotation that a person wrote or corrected. Their texts and times stay as they are."""
    document, found = files.read(path, tiers), {}
    sources = microphones(document)
    for tier in document.transcripts():
        source = sources[tier.name]
        own = [
            s
            for s in tier.segments
            if s.state in (State.CHECKED, State.ALIGNED) and s.text.split() != [w.word for w in s.words]
        ]
        spans = [(max(0.0, s.start + source.origin), max(0.0, s.end + source.origin)) for s in own]
        clips = excerpts(stream_audio(source.path, source.channel), spans)
        for segment, (start, _), clip in zip(own, spans, clips, strict=True):
            words = [word for part in align(clip, segment.text) for word in part.words] if len(clip) else []
            timed = Transcript(0, [Segment.of(0, 0, [word for word in words if isinstance(word, Word)])])
            moved = iter(timed.shifted(start - source.origin).words)
            words = [next(moved) if isinstance(word, Word) else word for word in words]
            found[_place(segment), segment.text] = Sentence(
                segment.start, segment.end, segment.text, timed.segments[0].confidence, words
            )

    def edit(current: Document) -> None:
        old = [segment for segment in current.segments if (_place(segment), segment.text) in found]
        words = [found[_place(segment), segment.text].words for segment in old]
        new = [
            s._replace(words=[w for w in own if isinstance(w, Word)], realigned=True)
            for s, own in zip(old, words, strict=True)
        ]
        current.replace(old, new, with_units)
        for tier in current.transcripts():
            own = (each for segment, each in zip(old, words, strict=True) if segment.tier == tier.name)
            current.put_doubts(tier, [doubt for each in own for doubt in _missing(each)])

    if found:
        files.change(path, edit, tiers)
    return sorted(found.values(), key=lambda sentence: sentence.start or 0)


def refuse_others(document: Document, extends: bool = False) -> None:
    if not extends and document.path.exists() and not document.is_drafted and document.author != files.AUTHOR:
        raise UserError(
            f"{document.path} is not a draft of allograph's, so it was left as it is. Use --output DIR to write "
            "elsewhere, or move the file away."
        )


def _put(
    document: Document, old: Sequence[Segment], new: Sequence[Segment], are_cut: bool, with_units: bool
) -> list[Segment]:
    if are_cut:
        new = [segment._replace(guessed=True) for segment in new if segment.text or not document.has_gaps]
    if document.has_cues:
        new = subtitles.cues(new) if are_cut else [subtitles.stamped(segment) for segment in new if segment.text]
    if not document.path.exists() and are_cut and not document.segments:
        document.author = files.AUTHOR
    written = document.replace(old, new, with_units)
    document.provenance.note(old, written, are_cut)
    return written


def _pristine(document: Document, drafts: Sequence[Segment]) -> list[Segment]:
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


def _place(segment: Segment | Entry) -> tuple[str, float, float]:
    return segment.tier, round(segment.start, 3), round(segment.end, 3)


def _silenced(blocks: Iterable[np.ndarray], spans: Timeline[Span], origin: float) -> Iterator[np.ndarray]:
    """The audio with silence in these spans, which the speech detector then passes over at little cost."""
    position = 0
    for block in blocks:
        start = position / SAMPLE_RATE - origin
        if found := spans.overlapping(Span(start, start + len(block) / SAMPLE_RATE), margin=0):
            block = block.copy()
        for span in found:
            first, last = (max(0, round((time - start) * SAMPLE_RATE)) for time in span)
            block[first:last] = 0
        position += len(block)
        yield block


def _free(stretch: Segment, closed: Timeline[Span]) -> Iterator[Span]:
    reached = stretch.start
    for start, end in [*closed.overlapping(stretch, margin=0), Span(stretch.end, stretch.end)]:
        if min(start, stretch.end) - reached >= 0.01:
            yield Span(reached, min(start, stretch.end))
        reached = max(reached, end)


def _outside(segments: Iterable[Segment], closed: Timeline[Span], drops_slivers: bool = True) -> list[Segment]:
    """The parts of the segments that lie outside these stretches, each with its own words."""
    parts = []
    for segment in segments:
        for span in _free(segment, closed):
            words = segment.words if span == segment[:2] else Timeline(segment.words).centred_in(span)
            is_sliver = not words or (drops_slivers and span.end - span.start < _SLIVER)
            is_beside = closed.overlapping(span, _SLIVER_MARGIN) if drops_slivers else span != segment[:2]
            if not (is_sliver and is_beside):
                parts.append(segment._replace(start=span.start, end=span.end).with_words(words))
    return parts


def _clear_of(segment: Segment, closed: Timeline[Span]) -> list[Segment]:
    """The sentence, with its margins trimmed, unless its words lie where a person has been."""
    inner = Span(segment.words[0].start, segment.words[-1].end)
    span = max(_free(segment, closed), key=lambda span: span.end - span.start, default=None)
    is_clear = span and 2 * (min(span.end, inner.end) - max(span.start, inner.start)) > inner.end - inner.start
    return [segment._replace(start=span.start, end=span.end)] if span and is_clear else []


def _aligned(sentence: Sentence) -> Segment:
    words = [word for word in sentence.words if isinstance(word, Word)]
    segment = Segment(sentence.start or 0, sentence.end or 0, sentence.text, sentence.confidence, words)
    return segment._replace(state=State.ALIGNED, drafted_by=ALIGNER, realigned=True)


def _least_sure(segments: Sequence[Segment]) -> list[Segment]:
    """The few words that most need an ear: at most one in twenty, and one in a segment."""
    worst = [(min(s.words, key=lambda word: word.confidence), s.tier) for s in segments if s.words]
    worst.sort(key=lambda each: each[0].confidence)
    most = math.ceil(DOUBTED_SHARE * sum(len(segment.words) for segment in segments))
    return [
        Segment(word.start, word.end, word.word, tier=tier) for word, tier in worst[:most] if word.confidence < DOUBTFUL
    ]


def _missing(words: Sequence[Word | Unplaced]) -> list[Segment]:
    """Words that have no times are marked on the nearest word before them, or else on the first."""

    def not_found(some: Sequence[Word | Unplaced]) -> str:
        return f"[not found: {' '.join(word.word for word in some)}]" if some else ""

    timed = [(index, word) for index, word in enumerate(words) if isinstance(word, Word)]
    edges = itertools.pairwise([*(index for index, _ in timed), len(words)])
    doubts = []
    for (index, word), (_, following) in zip(timed, edges, strict=True):
        before, after = words[:index] if index == timed[0][0] else [], words[index + 1 : following]
        if before or after:
            doubts.append(Segment(word.start, word.end, f"{not_found(before)} {word.word} {not_found(after)}".strip()))
    return doubts


def _rival_length(words: Sequence[Word], rivals: Sequence[Tier]) -> float:
    """The length of the tightest interval of another tier that holds most of these words; 0 if it has a text.

    In Praat, one speaker's turn is also an empty stretch on every other speaker's tier.
    """
    lengths = []
    for word in words:
        middle, tightest = (word.start + word.end) / 2, math.inf
        for rival in rivals:
            at = bisect.bisect(rival.segments, middle, key=lambda segment: segment.start)
            for segment in rival.segments[max(at - 1, 0) : at]:
                tightest = min(tightest, 0 if segment.text.strip() else segment.end - segment.start)
        lengths.append(tightest)
    return sorted(lengths)[len(lengths) // 2]
