"""Drafting: a model listens to the parts of a recording that its annotation file leaves open."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from allograph.annotation import files
from allograph.annotation.document import Document
from allograph.annotation.drafts import (
    LONGEST_INTERVAL,
    PASSED_OVER,
    Drafted,
    Heard,
    Plan,
    Redo,
    Task,
    not_found,
    outside,
    place,
    refuse_others,
    write_drafts,
)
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

_CHANNEL = "channel "


def model_name(folder: Path) -> str:
    """What provenance calls a saved model. Its weights are not read: its calibration and its clips tell it apart."""
    return digest([file_digest(path) for path in sorted(folder.glob("*.json")) if path.name != "lm.json"])[:12]


def load_transcriber(model: Path, **options: Any) -> "Transcriber":
    """Takes a Transcriber's options. Its modules are imported only now, since torch takes seconds to load."""
    from allograph.inference.transcriber import Transcriber
    from allograph.models.devices.hardware import best_device
    from allograph.models.saved import open_model

    return Transcriber(open_model(model, best_device()), **options)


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
        return self.open_transcriber() if self.open_transcriber else load_transcriber(self.model)

    def draft(
        self,
        target: Path,
        audio: Path | None = None,
        redo: Redo = "older",
        extends: bool = True,
        known: Document | None = None,
    ) -> Drafted:
        """Draft all of a recording that no person has dealt with, in `target`, which is made for `audio` if need be.

        Unless it `extends` them, a file that allograph did not make is refused. `known` is the file as it was last
        read, which spares reading it.
        """

        def new(seconds: float | None = None) -> Document:
            if audio is None:
                raise UserError(f"{target} does not exist. Check the path.")
            return files.blank(target, audio, seconds, self.habits.template)

        if known is None or known.version != files.version_of(target):
            known = files.read(target, self.tiers) if target.exists() else None
        return self._write(known or new(), Task(self.name, redo, True, extends, audio), new, known=known)

    def fill(self, source: Path, target: Path, redo: Redo = "none") -> Drafted:
        """Fill the empty annotations of a person's file, in `target`. Nothing is written if none has speech."""

        def new(_: float | None = None) -> Document:
            return files.copied(files.read(source, self.tiers), target)

        document, replaces = files.read(target, self.tiers) if target.exists() else new(), None
        if redo == "all" and target != source and target.exists():
            # A copy that nobody has worked in is made again, to take in what is new in the source.
            refuse_others(document)
            if _persons_work(document) <= _persons_work(fresh := new()) and not _has_deletions(document):
                document, replaces = fresh, document.version
        return self._write(document, Task(self.name, redo, original=source), new, replaces)

    def transcript(self, audio: Path) -> Transcript:
        """A recording's transcript, for printing. Where speakers are asked for, each channel of its own is one."""
        channels = separate_channels(audio) if self.transcriber.voices else []
        if not channels:
            return self.transcriber.file(audio, self.lang)
        heard, sources = Heard(), [Microphone(audio, channel=channel) for channel in channels]
        for source, others in zip(sources, crosstalk(sources), strict=True):
            self._listen_to_rest(source, f"{_CHANNEL}{(source.channel or 0) + 1}", True, Timeline(others), heard)
        return Transcript(heard.seconds, Timeline(heard.cut).items)

    def _write(
        self,
        document: Document,
        task: Task,
        new: Callable[[float | None], Document],
        replaces: str | None = None,
        known: Document | None = None,
    ) -> Drafted:
        plan = Plan(document, task)
        if not plan.in_place and not plan.covers:
            return Drafted(plan.kept, 0, 0, document)
        heard = self._listen(plan)
        has_news = any(segment.text for segment in (*heard.cut, *heard.filled.values()))
        # A person's own file is left alone unless it gains something.
        if not has_news and not (task.is_whole and (document.is_drafted or not document.path.exists())):
            return Drafted(plan.kept, 0, 0, document, contested=heard.contested)
        results = []

        def edit(current: Document) -> None:
            provenance = current.provenance
            provenance.lang, provenance.keep, provenance.letters = self._spelling
            style = partial(self.habits.punctuator, bare=provenance.bare)
            results.append(write_drafts(Plan(current, task), plan, heard, style, self.with_units))

        saved = files.change(document.path, edit, self.tiers, known, lambda: new(heard.seconds), replaces)
        return results[-1]._replace(document=saved)

    def _listen(self, plan: Plan) -> Heard:
        document, heard = plan.document, Heard()
        sources = microphones(document, plan.task.audio, plan.task.original)
        for tier in document.transcripts():
            if own := [segment for segment in plan.in_place if segment.tier == tier.name]:
                self._listen_in_place(plan, tier, own, sources[tier.name], heard)
        if plan.covers:
            speakers = self._speakers(document, sources)
            are_several = len(speakers) > 1
            for (source, speaker), others in zip(speakers.items(), crosstalk(list(speakers)), strict=True):
                elsewhere = {name for name, other in sources.items() if are_several and name and other != source}
                self._listen_to_rest(source, speaker, are_several, Timeline([*plan.closed(elsewhere), *others]), heard)
        return heard

    def _speakers(self, document: Document, sources: Mapping[str, Microphone]) -> dict[Microphone, str | None]:
        """The microphones on which to look for new speech, each with its speaker where it has only one."""
        whole, tiers = sources[""], document.transcripts()
        used = [tier for tier in tiers if tier.texts or (tier.segments and not document.has_gaps)]
        if not used:
            if not document.has_cues and (channels := separate_channels(whole.path)):
                return {whole._replace(channel=channel): f"{_CHANNEL}{channel + 1}" for channel in channels}
            is_known = len(tiers) == 1 and (self.habits.has_one_speaker or document.path.exists())
            return {whole: tiers[0].speaker if is_known else None}
        speakers: dict[Microphone, str | None] = {}
        for tier in used:
            speakers[sources[tier.name]] = None if sources[tier.name] in speakers else tier.speaker
        is_partly_mixed = whole in speakers and any(source.channel is not None for source in speakers)
        return {whole: None} if is_partly_mixed else speakers

    def _listen_in_place(
        self, plan: Plan, tier: Tier, segments: Sequence[Segment], source: Microphone, heard: Heard
    ) -> None:
        clips, to_transcribe = itertools.tee(_clips(source, segments))
        what = f"Filling {plan.document.path.name}"
        transcripts = self.transcriber.streams(([clip] for _, clip in to_transcribe), self.lang, what)
        rivals = [other for other in plan.document.transcripts() if other is not tier]
        for segment, (start, clip), transcript in zip(segments, clips, transcripts, strict=True):
            transcript = transcript.rewritten(self._to_native).shifted(start)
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
            voices = self.transcriber.voices
            speaker = segment.speaker or (voices.name(clip) if voices and transcript.words else None)
            heard.filled[place(segment)] = segment.with_words(transcript.words)._replace(speaker=speaker)

    def _listen_to_rest(
        self, source: Microphone, speaker: str | None, is_own: bool, closed: Timeline[Span], heard: Heard
    ) -> None:
        blocks = _silenced(stream_audio(source.path, source.channel), closed, source.origin)
        (transcript,) = self.transcriber.streams([blocks], self.lang, f"Transcribing {source.path.name}")
        transcript = transcript.rewritten(self._to_native).shifted(-source.origin)
        # A microphone of one's own outranks the sound of a voice.
        by_voice = not is_own and self.transcriber.voices is not None
        voices = Counter(segment.speaker for segment in transcript.segments if segment.speaker)
        if is_own and voices and (speaker or "").startswith(_CHANNEL):
            speaker = voices.most_common(1)[0][0]
        segments = transcript.segments if by_voice else [s._replace(speaker=speaker) for s in transcript.segments]
        heard.cut += outside(segments, closed)
        # Beside what was silenced, any background would stand out.
        sounds = (Segment(start, end, PASSED_OVER) for start, end in transcript.passed_over)
        heard.passed_over += [sound for sound in sounds if not closed.overlapping(sound, margin=90)]
        heard.seconds, heard.is_by_channel = max(heard.seconds, transcript.seconds), is_own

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
        written = (segment for segment in tier.segments if segment.state in (State.CHECKED, State.ALIGNED))
        untimed = [segment for segment in written if segment.text.split() != [word.word for word in segment.words]]
        for segment, (start, clip) in zip(untimed, _clips(sources[tier.name], untimed), strict=True):
            words = [word for part in align(clip, segment.text) for word in part.words] if len(clip) else []
            words = [word.shifted(start) if isinstance(word, Word) else word for word in words]
            confidence = segment.with_words(_timed(words)).confidence
            found[place(segment), segment.text] = Sentence(segment.start, segment.end, segment.text, confidence, words)

    def edit(current: Document) -> None:
        old = [segment for segment in current.segments if (place(segment), segment.text) in found]
        pairs = [(segment, found[place(segment), segment.text].words) for segment in old]
        new = [segment._replace(words=_timed(words), realigned=True) for segment, words in pairs]
        current.replace(old, new, with_units)
        for tier in current.transcripts():
            own = (words for segment, words in pairs if segment.tier == tier.name)
            current.put_doubts(tier, [doubt for words in own for doubt in not_found(words)])

    if found:
        files.change(path, edit, tiers)
    return sorted(found.values(), key=lambda sentence: sentence.start or 0)


def _timed(words: Iterable[Word | Unplaced]) -> list[Word]:
    return [word for word in words if isinstance(word, Word)]


def _clips(source: Microphone, segments: Sequence[Segment]) -> Iterator[tuple[float, np.ndarray]]:
    """Each segment's samples, with the time at which they start on the annotations' clock."""
    spans = [(max(0.0, s.start + source.origin), max(0.0, s.end + source.origin)) for s in segments]
    starts = (start - source.origin for start, _ in spans)
    return zip(starts, excerpts(stream_audio(source.path, source.channel), spans), strict=True)


def _persons_work(document: Document) -> set[object]:
    segments = ((tier.name, segment) for tier in document.own_tiers for segment in tier.segments)
    return {(name, *s[:3], s.state) for name, s in segments if s.text.strip() and s.state != State.DRAFT}


def _has_deletions(document: Document) -> bool:
    written = Timeline(segment for segment in document.segments if segment.text.strip())
    return any(e.is_current and e.text and not written.overlapping(e) for e in document.provenance.entries)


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
