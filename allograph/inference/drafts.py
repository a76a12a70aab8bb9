"""Timed transcripts as files: subtitles, and drafts to correct in ELAN or Praat."""

import html
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from allograph.annotation.transcript import DOUBTFUL, Segment, Sentence, Unplaced, Word
from allograph.core.storage import write_text
from allograph.corpus.reading import provenance
from allograph.corpus.reading.provenance import Author, Written, helper_tier
from allograph.inference.formats.elan import ElanFile
from allograph.inference.formats.subtitles import cues, subtitle_text
from allograph.inference.formats.textgrid import TextGridFile

TIER = "transcription"


class Draft(NamedTuple):
    audio: Path
    seconds: float
    segments: Sequence[Segment | Sentence]
    author: Author = "model"

    @property
    def words(self) -> list[Word | Unplaced]:
        return [word for segment in self.segments for word in segment.words]


def add_word_tiers(
    document: ElanFile | TextGridFile, words: Sequence[Word | Unplaced], author: Author = "model", of: str | None = None
) -> None:
    timed = [word for word in words if isinstance(word, Word)]
    name = partial(helper_tier, of=of, author=author)
    document.put(name("doubts"), _doubts(words))
    document.put(name("words"), [Written(word.start, word.end, word.word) for word in timed])
    document.put(name("confidence"), [Written(word.start, word.end, f"{word.confidence:.2f}") for word in timed])
    if units := [Written(unit.start, unit.end, unit.unit) for word in timed for unit in word.units]:
        document.put(name("units"), units)


def _doubts(words: Sequence[Word | Unplaced]) -> list[Written]:
    """Words that have no times are marked on the nearest word before them, or else on the first."""
    timed = [(index, word) for index, word in enumerate(words) if isinstance(word, Word)]
    edges = itertools.pairwise([*(index for index, _ in timed), len(words)])
    doubts = []
    for (index, word), (_, following) in zip(timed, edges, strict=True):
        before, after = words[:index] if index == timed[0][0] else [], words[index + 1 : following]
        if before or after or word.confidence < DOUBTFUL:
            doubts.append(Written(word.start, word.end, f"{_missing(before)} {word.word} {_missing(after)}".strip()))
    return doubts


def _missing(words: Sequence[Word | Unplaced]) -> str:
    return f"[not found: {' '.join(word.word for word in words)}]" if words else ""


def _write_tiers(document: ElanFile | TextGridFile, path: Path, draft: Draft) -> None:
    """An utterance in which nothing was recognised stays as an empty annotation, for the corrector to fill."""
    spoken = [Written(start, end, text) for start, end, text, *_ in draft.segments if start is not None and end]
    document.put(TIER, spoken)
    add_word_tiers(document, draft.words, draft.author)
    provenance.record(path, spoken, author=draft.author)
    document.save(path)


def _write_cues(heading: str, separator: str, escape: Callable[[str], str], path: Path, draft: Draft) -> None:
    shown = cues(draft.segments)
    provenance.record(path, shown, author=draft.author)
    write_text(path, heading + subtitle_text(shown, separator, escape))


WRITERS: dict[str, tuple[str, Callable[[Path, Draft], None]]] = {
    "srt": (".srt", partial(_write_cues, "", ",", str)),
    "vtt": (".vtt", partial(_write_cues, "WEBVTT\n\n", ".", partial(html.escape, quote=False))),
    "elan": (".eaf", lambda path, draft: _write_tiers(ElanFile.new(path, draft.audio), path, draft)),
    "textgrid": (".TextGrid", lambda path, draft: _write_tiers(TextGridFile(0, draft.seconds), path, draft)),
}
