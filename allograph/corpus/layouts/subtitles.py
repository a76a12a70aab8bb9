"""Recordings cut by the cues of their SubRip or WebVTT subtitles."""

import contextlib
import html
import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import pysubs2
from babel import Locale

from allograph.core.textfiles import read_document
from allograph.corpus.card import Request
from allograph.corpus.layouts.loose_files import recording_of
from allograph.corpus.layouts.tiers import Tier
from allograph.corpus.reading.corrections import draft_notes, review
from allograph.corpus.reading.files import AudioFolder, is_audio, split_of_folder
from allograph.corpus.reading.provenance import Finder
from allograph.corpus.rows import MALFORMED, Listing, Row
from allograph.text.languages import base_language

SUFFIXES = (".srt", ".vtt")

_TIMING = re.compile(r"-->|^\s*\d+:\d\d[\d:.,]*\s*[-–—]*>")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]+)>")
# A word's own time, or a reading that is printed above it.
_NOT_SPOKEN = re.compile(r"<[\d:.]+>|<rt>[^<>]*(?:</rt>)?")


def read_subtitles(files: Sequence[Path], root: Path, request: Request) -> Listing:
    store_of = cache(lambda folder: AudioFolder(folder))
    names_in = cache(lambda folder: frozenset(path.name for path in folder.iterdir()))
    finder = Finder(root)
    rows = []
    for file in files:
        folder = request.audio_folder(file.parent)
        # A leading slash has the store look for the name in the usual folders nearby.
        audio = recording_of(file, names_in(folder)) or f"/{file.stem}.wav"
        whole = Row(request.name(file), None, store_of(folder), audio, "")
        cues = list(_cues(read_document(file, request.card.encoding), whole))
        provenance = finder.provenance(file, [Tier("", [(cue.start, cue.end, cue.text) for cue in cues])])
        if provenance:
            review(cues, provenance)
        language = _other_language(file, audio, request.lang)
        for row in cues or [whole.drop("no text", "it has no cue with times and text.")]:
            row.split, row.maybe_draft = split_of_folder(file.parent, root), not provenance
            if language:
                row.drop("another language", f"its name says that it is in {language}. If it is not, rename it.")
            rows.append(row)
    return Listing(rows, draft_notes(rows))


def _cues(document: str, whole: Row) -> Iterator[Row]:
    """pysubs2 gets one cue at a time, or it would add damaged timings, and WebVTT's ids and notes, to the last text."""
    lines = document.split("\n")
    is_webvtt = document.lstrip().startswith("WEBVTT")
    timings = [number for number, line in enumerate(lines) if _TIMING.search(line)]
    for first, following in itertools.pairwise([*timings, len(lines)]):
        body = lines[first + 1 : following]
        if is_webvtt:
            body = list(itertools.takewhile(str.strip, body))
        elif following < len(lines) and body and body[-1].strip().isdigit():
            body.pop()
        text = _NOT_SPOKEN.sub("", " ".join(body)).strip()
        voices = set(_VOICE.findall(text))
        row = Row(
            whole.source, first + 1, whole.store, whole.audio, "", voices.pop().strip() if len(voices) == 1 else None
        )
        event = _timing(lines[first])
        if event is None:
            yield row.drop(MALFORMED, "the times are not written as in 00:01:02,500 --> 00:01:04,000.")
            continue
        event.text = re.sub(r"(?i)</?(?:[ibusv]|c|font|lang|ruby)(?:[\s.][^<>]*)?>", "", text)
        row.start, row.end, row.text = event.start / 1000, event.end / 1000, html.unescape(event.plaintext).strip()
        if row.text:
            yield row


def _timing(line: str) -> pysubs2.SSAEvent | None:
    """In either format's way of writing times."""
    for name in ("srt", "vtt"):
        with contextlib.suppress(ValueError, IndexError):
            return pysubs2.SSAFile.from_string(line, name)[0]
    return None


def _other_language(file: Path, audio: str, lang: str) -> str | None:
    """The language of `story.en.srt`, which beside `story.wav` in another language is a translation."""
    tag = Path(file.stem).suffix[1:]
    if (
        not tag
        or is_audio(file.stem)
        or Path(audio).stem == file.stem
        or base_language(lang) in (base_language(tag), "und")
    ):
        return None
    # Words such as "new" and "raw" are three-letter codes too.
    name: str | None = Locale("en").languages.get(base_language(tag)) if len(base_language(tag)) == 2 else None
    return name
