"""Fill the empty annotations of a person's own ELAN or Praat file."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from allograph.annotation.transcript import DOUBTFUL, Transcript, Word
from allograph.audio.files import stream_audio
from allograph.audio.vad import spoken_utterances
from allograph.core.console import progress, say
from allograph.core.errors import UserError
from allograph.core.wording import counted
from allograph.corpus.layouts.media import Media, Recording
from allograph.corpus.layouts.tier_choice import matches, speaker_of, tiers_of_codes, transcript_tiers, with_examples
from allograph.corpus.layouts.tiers import Tier, parse_elan, parse_textgrid
from allograph.corpus.reading import provenance
from allograph.corpus.reading.files import AudioFolder
from allograph.corpus.reading.provenance import Written
from allograph.inference.drafts import add_word_tiers
from allograph.inference.formats.elan import ElanFile
from allograph.inference.formats.textgrid import LONGEST_INTERVAL, TextGridFile
from allograph.inference.segmentation import excerpts

SUFFIXES = (".eaf", ".textgrid")

Span = tuple[float, float]
Transcribe = Callable[[Iterable[np.ndarray]], Iterator[Transcript]]


class Filled(NamedTuple):
    annotations: int
    words: list[Word]


@dataclass
class _Heard:
    span: Span
    transcript: Transcript
    """On the annotation file's clock."""


def fill(source: Path, target: Path, transcribe: Transcribe, patterns: Sequence[str] = ()) -> Filled:
    """Nothing is written if there is nothing to fill."""
    is_elan = source.suffix.lower() == ".eaf"
    parsed = parse_elan(source) if is_elan else parse_textgrid(source)
    document = ElanFile(source.read_bytes()) if is_elan else TextGridFile.read(source)
    tiers = _chosen(source, document, parsed.tiers, patterns)
    store = AudioFolder(source.parent)
    speakers = [speaker_of(tier, len(tiers) == 1, False) for tier in tiers]
    recordings = Media(source, parsed, store).of_speakers(tiers, speakers)

    written, words, contested = [], [], 0
    for tier, recording in zip(tiers, recordings, strict=True):
        spans = sorted({span for span in document.blanks(tier.name) if 0 < span[1] - span[0] < math.inf})
        if document.has_gaps and len(tiers) > 1:
            spans = [(start, end) for start, end in spans if end - start <= LONGEST_INTERVAL]
        found = list(_heard(store, recording, spans, transcribe, document.has_gaps))
        if document.has_gaps:
            rivals = [other for other in tiers if other is not tier]
            shortest = [(heard, _rival_length(heard, rivals)) for heard in found]
            contested += sum(length == heard.span[1] - heard.span[0] for heard, length in shortest)
            found = [heard for heard, length in shortest if length > heard.span[1] - heard.span[0]]
        if found:
            parts = {h.span: [Written(*part[:3]) for part in h.transcript.segments if part.text] for h in found}
            written += document.fill(tier.name, dict(parts))
            own = [word for heard in found for word in heard.transcript.words]
            add_word_tiers(document, own, of=tier.name)
            words += own
    if contested:
        say(f"{source}: {counted(contested, 'interval')} stayed empty, being alike on two tiers. Choose with --tier.")
    if written:
        document.move(source, target)
        provenance.record(target, written, filled_from=source)
        _save(document, source, target)
    return Filled(len(written), words)


def _save(document: ElanFile | TextGridFile, source: Path, target: Path) -> None:
    mode = source.stat().st_mode
    # Through a link, to the file itself.
    document.save(target.resolve())
    if target == source:
        target.chmod(mode)


def _chosen(
    file: Path, document: ElanFile | TextGridFile, tiers: Sequence[Tier], patterns: Sequence[str]
) -> list[Tier]:
    tiers = [tier for tier in tiers if not provenance.is_helper(tier.name)]
    choices = f"Name one with --tier, from: {with_examples(tiers)}."
    if patterns:
        chosen = [tier for tier in tiers if any(matches(tier.name, pattern) for pattern in patterns)]
        if not chosen:
            raise UserError(f'{file} has no tier "{patterns[0]}". {choices}')
    else:
        # The tiers that a corpus would read, if all their blanks had been filled.
        as_filled = [
            replace(
                tier,
                annotations=[*tier.annotations, *((*span, "text") for span in document.blanks(tier.name))],
                participant=tier.name if document.has_gaps else tier.participant,
            )
            for tier in tiers
        ]
        try:
            names = {tier.name for tier in transcript_tiers(as_filled, tiers_of_codes(tiers), file)}
        except UserError:
            raise UserError(f"{file}: it is not clear which tiers hold the transcript. {choices}") from None
        chosen = [tier for tier in tiers if tier.name in names]
    for tier in chosen:
        if sum(other.name == tier.name for other in tiers) > 1:
            raise UserError(f'{file} has two tiers called "{tier.name}". Rename one of them.')
    return chosen


def _heard(
    store: AudioFolder, recording: Recording, spans: Sequence[Span], transcribe: Transcribe, may_be_gaps: bool
) -> Iterator[_Heard]:
    """The spans in which words were found."""
    if not spans:
        return
    shifted = [(max(0.0, start + recording.origin), max(0.0, end + recording.origin)) for start, end in spans]
    clips, again = itertools.tee(excerpts(stream_audio(store.fetch(recording.audio)), shifted))
    transcripts = progress(transcribe(clips), "Filling", len(spans), "annotation")
    for span, (start, _), transcript, clip in zip(spans, shifted, transcripts, again, strict=True):
        is_sure = any(word.confidence >= DOUBTFUL and len(word.word) > 1 for word in transcript.words)
        # A model may make a word of a breath.
        if transcript.text and (not may_be_gaps or is_sure or any(spoken_utterances([clip]))):
            yield _Heard(span, transcript.shifted(start - recording.origin))


def _rival_length(heard: _Heard, rivals: Sequence[Tier]) -> float:
    """The length of the tightest interval of another tier that holds most of these words; 0 if it has a text.

    In Praat, one speaker's turn is also an empty stretch on every other speaker's tier.
    """
    lengths = []
    for word in heard.transcript.words:
        middle, tightest = (word.start + word.end) / 2, math.inf
        for rival in rivals:
            at = bisect.bisect(rival.annotations, middle, key=lambda annotation: annotation[0] or 0)
            for start, end, text in rival.annotations[max(at - 1, 0) : at]:
                tightest = min(tightest, 0 if text.strip() else (end or 0) - (start or 0))
        lengths.append(tightest)
    return sorted(lengths)[len(lengths) // 2]
