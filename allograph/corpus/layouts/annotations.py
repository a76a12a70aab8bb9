"""Long recordings, cut by the annotations of their ELAN or Praat files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from allograph.core.errors import UserError
from allograph.core.wording import counted
from allograph.corpus.card import Request
from allograph.corpus.layouts.media import Media, Recording
from allograph.corpus.layouts.tier_choice import (
    listed,
    matches,
    speaker_of,
    tiers_of_codes,
    transcript_tiers,
    with_examples,
)
from allograph.corpus.layouts.tiers import Document, Tier, parse_elan, parse_textgrid
from allograph.corpus.reading.corrections import draft_notes, review
from allograph.corpus.reading.files import AudioFolder, split_of_folder
from allograph.corpus.reading.provenance import Finder, Provenance, is_helper
from allograph.corpus.rows import MALFORMED, Listing, Row

_LATEST_SECONDS = 1e9


@dataclass
class _File:
    path: Path
    document: Document
    media: Media
    provenance: Provenance | None
    chosen: list[Tier] = field(default_factory=list)

    @property
    def tiers(self) -> list[Tier]:
        return [tier for tier in self.document.tiers if not is_helper(tier.name)]

    @property
    def maybe_draft(self) -> bool:
        """The first release's drafts had one tier of this name, and no provenance."""
        is_ours = self.document.author in (None, "allograph")
        return is_ours and not self.provenance and [tier.name for tier in self.tiers] == ["transcription"]


def read_elan(files: Sequence[Path], root: Path, request: Request) -> Listing:
    return _read(files, root, parse_elan, request)


def read_textgrid(files: Sequence[Path], root: Path, request: Request) -> Listing:
    return _read(files, root, lambda file: parse_textgrid(file, request.card.encoding), request)


def _read(paths: Sequence[Path], root: Path, parse: Callable[[Path], Document], request: Request) -> Listing:
    store_of = cache(lambda folder: AudioFolder(request.audio_folder(folder)))
    finder = Finder(root)
    rows: list[Row] = []
    files: list[_File] = []
    for path in paths:
        try:
            document = parse(path)
            media = Media(path, document, store_of(path.parent))
        except UserError as error:
            if len(paths) == 1:
                raise
            cause = str(error).removeprefix(str(path)).lstrip(", ")
            rows.append(Row(request.name(path), None, store_of(path.parent), "", "").drop(MALFORMED, cause))
            continue
        files.append(_File(path, document, media, finder.provenance(path, document.tiers)))

    # A poor model may well write the same word everywhere.
    codes = tiers_of_codes(tier for file in files if not file.provenance for tier in file.tiers)
    for file in files:
        file.chosen = _chosen(file, codes, request.card.tiers)
    read = list(dict.fromkeys(tier.name for file in files for tier in file.chosen))
    unread = list(dict.fromkeys(t.name for file in files for t in file.tiers if t.texts and t.name not in read))
    for pattern in request.card.tiers:
        if not any(matches(name, pattern) for name in read):
            raise UserError(
                f'{root} has no tier "{pattern}" with text. Set `tiers` in the card from: {listed([*read, *unread])}.'
            )

    annotated = {file.path.with_suffix("") for file in files}
    by_speaker = 0
    for file in files:
        found = _rows(file, request.name(file.path), store_of(file.path.parent), len(files) > 1 and len(read) == 1)
        original = file.media.original
        for row in found:
            row.split = split_of_folder(file.path.parent, root)
            if original and original.with_suffix("") in annotated and not file.provenance:
                row.drop("duplicate", f"{row.audio} has an annotation file of its own name, which was read instead.")
        by_speaker += len({row.audio for row in found}) > 1
        rows += found
    notes = draft_notes(rows)
    if by_speaker:
        notes.append(f"In {counted(by_speaker, 'ELAN file')}, each speaker was cut from their own linked recording.")
    unread = [f"{name} ({codes[name]})" if name in codes else name for name in unread]
    tiers_note = f"Tiers read: {listed(read)}." + (f" Not read: {listed(unread)}." if unread else "")
    return Listing(rows, notes, private_notes=[tiers_note])


def _chosen(file: _File, codes: Mapping[str, str], patterns: Sequence[str]) -> list[Tier]:
    if patterns:
        return [tier for tier in file.tiers if tier.texts and any(matches(tier.name, name) for name in patterns)]
    return transcript_tiers(file.tiers, {} if file.provenance else codes, file.path)


def _rows(file: _File, name: str, store: AudioFolder, has_one_tier_everywhere: bool) -> list[Row]:
    if not file.chosen:
        detail = (
            f"no tier holds a transcript yet. If one does, name it in a card's `tiers`: {with_examples(file.tiers)}."
        )
        return [Row(name, None, store, file.media.main.audio, "").drop("no text", detail)]
    speakers = [speaker_of(tier, len(file.chosen) == 1, has_one_tier_everywhere) for tier in file.chosen]
    recordings = file.media.of_speakers(file.chosen, speakers)
    rows = []
    for tier, speaker, recording in zip(file.chosen, speakers, recordings, strict=True):
        source = f"{name}, tier {tier.name}"
        found = [
            Row(source, None, store, recording.audio, text, speaker, start=start, end=end, maybe_draft=file.maybe_draft)
            for start, end, text in tier.annotations
            if text.strip()
        ]
        for row in found:
            _check_times(row, recording)
        if file.provenance:
            review(found, file.provenance)
        for row in found:
            if row.start is not None and row.end is not None:
                row.start, row.end = max(row.start + recording.origin, 0), row.end + recording.origin
        rows += found
    return rows


def _check_times(row: Row, recording: Recording) -> None:
    if not all(time is not None and -1 < time + recording.origin < _LATEST_SECONDS for time in (row.start, row.end)):
        row.start = row.end = None
        row.drop(MALFORMED, "the annotation is not aligned with the recording.")
