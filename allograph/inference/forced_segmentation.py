"""Forced segmentation: training clips from a long recording and its untimed text, where a model is sure of them."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from allograph.annotation.transcript import DOUBTFUL, Word
from allograph.audio.files import stream_audio
from allograph.core.cache import Memo, code_digest
from allograph.core.storage import digest, file_digest
from allograph.inference.segmentation import padded

if TYPE_CHECKING:
    from allograph.inference.alignment import Aligned, Alignment
    from allograph.models.saved import SavedModel

NOT_FOUND = "not found in the recording"
NO_CLEAN_CUT = "no pause parts them from a mismatch"
POOR_FIT = "fit the audio poorly"

_MARGIN, _PAUSE = 0.2, 0.15
# So many units that the text lacks are a word of their own, and fewer may be a breath.
_EXTRA_UNITS = 2.5


class Stretch(NamedTuple):
    start: float
    end: float
    text: str
    confidence: float


class ForcedSegments(NamedTuple):
    stretches: list[Stretch]
    left_out: Counter[str]
    """The number of words for each reason."""


def segments_of(model: Path, recording: Path, text: str, lang: str) -> ForcedSegments:
    from allograph.inference.alignment import align

    saved = _opened(model.resolve(), max((file.stat().st_mtime_ns for file in model.iterdir()), default=0))
    return confident(align(saved, stream_audio(recording), text, saved.language_for(lang)))


def cached_segments(model: Path, recording: Path, text: str, lang: str) -> ForcedSegments:
    """Download runs again for every corrected transcript and every new source, but aligns a recording once."""
    if not recording.is_file():
        return segments_of(model, recording, text, lang)
    memo, name = Memo("alignments", model_key(model), code_digest(__name__)), (file_digest(recording), text, lang)
    stored = memo.get(name) or memo.put(name, segments_of(model, recording, text, lang))
    return ForcedSegments([Stretch(**stretch) for stretch in stored["stretches"]], Counter(stored["left_out"]))


def model_key(folder: Path) -> str:
    """A digest of a saved model's files, which are read again only if they change."""
    return _digest_of(tuple((path, path.stat().st_mtime_ns) for path in sorted(folder.rglob("*")) if path.is_file()))


@lru_cache(maxsize=4)
def _digest_of(files: tuple[tuple[Path, int], ...]) -> str:
    return digest([(path.name, file_digest(path)) for path, _ in files])


def confident(alignment: "Alignment") -> ForcedSegments:
    timed = [aligned.word for aligned in alignment.words if isinstance(aligned.word, Word)]
    spans = [(word.start, word.end) for word in timed]
    room = dict(zip(timed, padded(spans, _MARGIN, 0, alignment.seconds), strict=True))
    stretches, left_out = [], Counter[str]()
    for whole in alignment.by_sentence():
        sentence = [aligned for aligned in whole if aligned.placed or not aligned.typed.is_numbering]
        left_out.update([NOT_FOUND] * (len(whole) - len(sentence)))
        for part in _between_pauses(sentence) if _fault(sentence) else [sentence]:
            if fault := _fault(part):
                left_out.update(NOT_FOUND if aligned.placed is None else fault for aligned in part)
                continue
            words = [aligned.word for aligned in part if isinstance(aligned.word, Word)]
            placed = [aligned.placed for aligned in part if aligned.placed]
            start = words[0].start if placed[0].extra_before >= _EXTRA_UNITS else room[words[0]][0]
            end = words[-1].end if placed[-1].extra_after >= _EXTRA_UNITS else room[words[-1]][1]
            text = " ".join(filter(None, (aligned.typed.as_said for aligned in part)))
            stretches.append(Stretch(start, end, text, fmean(word.confidence for word in words)))
    return ForcedSegments(stretches, left_out)


def _fault(words: Sequence["Aligned"]) -> str | None:
    spoken = [aligned for aligned in words if aligned.typed.units]
    placed = [aligned.placed for aligned in spoken if aligned.placed]
    if not placed or len(placed) < len(spoken) or any(place.extra_before >= _EXTRA_UNITS for place in placed[1:]):
        return NO_CLEAN_CUT
    return POOR_FIT if fmean(aligned.word.confidence for aligned in spoken) < DOUBTFUL else None


def _between_pauses(words: Sequence["Aligned"]) -> Iterator[Sequence["Aligned"]]:
    timed = [(index, aligned.word) for index, aligned in enumerate(words) if isinstance(aligned.word, Word)]
    cuts = []
    for (last, before), (first, after) in itertools.pairwise(timed):
        # Words that were not found may have been spoken at either end of the pause.
        if after.start - before.end >= _PAUSE and not any(word.typed.units for word in words[last + 1 : first]):
            cuts.append(first)
    yield from (words[start:end] for start, end in itertools.pairwise([0, *cuts, len(words)]))


@lru_cache(maxsize=1)
def _opened(folder: Path, modified: int) -> "SavedModel":
    from allograph.models.devices.hardware import best_device
    from allograph.models.saved import open_model

    return open_model(folder, best_device())
