"""Long recordings, cut by the segments of their annotation files or by the cues of their subtitles."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from babel import Locale

from allograph.annotation import files
from allograph.annotation.document import Document
from allograph.annotation.provenance import ALIGNER, SUFFIX, Finder, Provenance, beside
from allograph.annotation.tiers import (
    DEFAULT_TIER,
    Tier,
    listed,
    matches,
    tiers_of_codes,
    transcript_tiers,
    with_examples,
)
from allograph.annotation.transcript import Segment, State
from allograph.core.console import counted
from allograph.core.errors import UserError
from allograph.corpus.card import Request
from allograph.corpus.files import AudioFolder, files_ending, is_audio, split_of_folder
from allograph.corpus.layouts.loose_files import recording_of
from allograph.corpus.layouts.media import Media, Recording
from allograph.corpus.rows import MALFORMED, UNCORRECTED, Listing, Row, draft_notes
from allograph.text.languages import base_language

SUBTITLES = (".srt", ".vtt")
CONVERTED = "draft in another script"

_LATEST_SECONDS = 1e9
_UNALIGNED = "the annotation is not aligned with the recording."
_UNCHECKED = {
    State.DRAFT: "is as the model wrote it",
    State.EDITED: "has not been corrected or approved",
    State.UNSURE: "is marked as unsure",
}


def finder_for(corpus: Path) -> Finder:
    """Knows every draft of a corpus, wherever its copy has been put."""
    return Finder(lambda: files_ending(corpus, SUFFIX)) if corpus.is_dir() else Finder.in_folder(corpus.parent)


def read_annotated(paths: Sequence[Path], root: Path, request: Request) -> Listing:
    """For any format that has tiers."""
    store_of = cache(lambda folder: AudioFolder(request.audio_folder(folder)))
    finder, patterns = finder_for(root), request.card.tiers
    rows: list[Row] = []
    documents: list[tuple[Document, Media]] = []
    for path in paths:
        try:
            document = files.read(path, patterns, request.card.encoding, finder)
            documents.append((document, Media(document, store_of(path.parent))))
        except UserError as error:
            if len(paths) == 1 and not _has_other_formats(root, paths, files.FORMATS):
                raise
            cause = str(error).removeprefix(str(path)).lstrip(", ")
            rows.append(Row(request.name(path), None, store_of(path.parent), "", "").drop(MALFORMED, cause))

    tiers = [tier for document, _ in documents for tier in document.own_tiers]
    codes = tiers_of_codes(tiers)
    chosen = [_chosen(document, codes, patterns) for document, _ in documents]
    read = list(dict.fromkeys(tier.name for own in chosen for tier in own))
    unread = list(dict.fromkeys(tier.name for tier in tiers if tier.texts and tier.name not in read))
    absent = [pattern for pattern in patterns if not any(matches(name, pattern) for name in read)]
    # A card's tiers may be those of all its formats together.
    if absent and not read and not _has_other_formats(root, paths, files.FORMATS.keys() - SUBTITLES):
        raise UserError(
            f'{root} has no tier "{absent[0]}" with text. Choose with --tier, or `tiers` in a card, from: '
            f"{listed(unread)}."
        )

    annotated = {document.path.with_suffix("") for document, _ in documents}
    by_speaker = 0
    for (document, media), own in zip(documents, chosen, strict=True):
        document.choose(own, is_everywhere=len(documents) > 1 and len(read) == 1)
        found = _rows(document, media, request.name(document.path), store_of(document.path.parent))
        for row in found:
            row.split = split_of_folder(document.path.parent, root)
            if media.original and media.original.with_suffix("") in annotated and not document.is_drafted:
                row.drop("duplicate", f"{row.audio} has an annotation file of its own name, which was read instead.")
        by_speaker += len({row.audio for row in found}) > 1
        rows += found
    notes = draft_notes(rows)
    if by_speaker:
        notes.append(f"In {counted(by_speaker, 'ELAN file')}, each speaker was cut from their own linked recording.")
    unread = [f"{name} ({codes[name]})" if name in codes else name for name in unread]
    remarks = [f"Tiers read: {listed(read)}." + (f" Not read: {listed(unread)}." if unread else "")]
    if absent:
        remarks.append(f"Warning: no {paths[0].suffix} file has text on the tier {listed(absent)}. Check its spelling.")
    return Listing(rows, notes, private_notes=remarks)


def read_subtitles(paths: Sequence[Path], root: Path, request: Request) -> Listing:
    store_of = cache(lambda folder: AudioFolder(folder))
    names_in = cache(lambda folder: frozenset(path.name for path in folder.iterdir()))
    finder, rows = finder_for(root), []
    for path in paths:
        folder = request.audio_folder(path.parent)
        name, store = request.name(path), store_of(folder)
        # A leading slash has the store look for the name in the usual folders nearby.
        audio = recording_of(path, names_in(folder)) or f"/{path.stem}.wav"
        document = files.read(path, (), request.card.encoding, finder)
        found = [_row(Row(name, int(cue.id), store, audio, ""), cue, document.provenance) for cue in document.segments]
        found += [Row(name, line, store, audio, "").drop(MALFORMED, cause) for line, cause in document.faults]
        language = _other_language(path, audio, request.lang)
        for row in found or [Row(name, None, store, audio, "").drop("no text", "it has no cue with times and text.")]:
            row.split, row.maybe_draft = split_of_folder(path.parent, root), document.provenance == Provenance()
            if language:
                row.drop("another language", f"its name says that it is in {language}. If it is not, rename it.")
            rows.append(row)
    return Listing(rows, draft_notes(rows))


def _has_other_formats(root: Path, paths: Sequence[Path], suffixes: Iterable[str]) -> bool:
    """Whether the corpus has annotation files besides these, which a fault of theirs must not stop."""
    return bool(set(files_ending(root, *suffixes)) - set(paths))


def _chosen(document: Document, codes: Mapping[str, str], patterns: Sequence[str]) -> list[Tier]:
    if patterns:
        return [tier for tier in document.named_tiers(patterns) if tier.texts]
    drafted = {tier.name for tier in document.own_tiers if document.helpers(tier, "words")}
    return transcript_tiers(document.own_tiers, {n: why for n, why in codes.items() if n not in drafted}, document.path)


def _rows(document: Document, media: Media, name: str, store: AudioFolder) -> list[Row]:
    rows = [Row(name, line, store, media.main.audio, "").drop(MALFORMED, cause) for line, cause in document.faults]
    tiers = document.transcripts()
    if not tiers:
        examples = with_examples(document.own_tiers)
        detail = f"no tier holds a transcript yet. If one does, name it with --tier or in a card's `tiers`: {examples}."
        return [*rows, Row(name, None, store, media.main.audio, "").drop("no text", detail)]
    # The first release's drafts had no provenance. Its ELAN files name their author, and its TextGrids have one tier.
    is_bare_textgrid = document.has_gaps and [tier.name for tier in document.tiers] == [DEFAULT_TIER]
    is_recorded = bool(document.provenance.entries) or beside(document.path).exists()
    maybe_draft = (is_bare_textgrid or document.author == files.AUTHOR) and not is_recorded
    for tier, recording in zip(tiers, media.of_tiers(tiers), strict=True):
        source = f"{name}, tier {tier.name}"
        for segment in (segment for segment in tier.segments if segment.text.strip()):
            row = _row(Row(source, None, store, recording.audio, ""), segment, document.provenance)
            row.maybe_draft = maybe_draft
            rows.append(_on_recordings_clock(row, segment, recording))
        for text in filter(str.strip, tier.untimed):
            rows.append(Row(source, None, store, recording.audio, text, tier.speaker).drop(MALFORMED, _UNALIGNED))
    return rows


def _row(row: Row, segment: Segment, provenance: Provenance) -> Row:
    row.text, row.speaker, row.start, row.end = segment.text, segment.speaker, segment.start, segment.end
    row.drafted_by = None if segment.drafted_by == ALIGNER else segment.drafted_by
    if segment.state in _UNCHECKED and segment.drafted_by != ALIGNER:
        row.drop(UNCORRECTED, f"the text at {segment.start:.1f} s {_UNCHECKED[segment.state]}.")
    elif segment.state != State.CHECKED:
        row.author = "aligner"
    elif row.drafted_by and provenance.is_converted(segment.text):
        row.drop(CONVERTED, f"the text at {segment.start:.1f} s is in the model's script. Type it in the usual one.")
    return row


def _on_recordings_clock(row: Row, segment: Segment, recording: Recording) -> Row:
    start, end = segment.start + recording.origin, segment.end + recording.origin
    if all(-1 < time < _LATEST_SECONDS for time in (start, end)):
        row.start, row.end = max(start, 0), end
        return row
    row.start = row.end = None
    return row.drop(MALFORMED, _UNALIGNED)


def _other_language(file: Path, audio: str, lang: str) -> str | None:
    """The language of `story.en.srt`, which beside `story.wav` in another language is a translation."""
    tag = Path(file.stem).suffix[1:]
    is_plain = not tag or is_audio(file.stem) or Path(audio).stem == file.stem
    if is_plain or base_language(lang) in (base_language(tag), "und"):
        return None
    # Words such as "new" and "raw" are three-letter codes too.
    name: str | None = Locale("en").languages.get(base_language(tag)) if len(base_language(tag)) == 2 else None
    return name
