"""From a sheet's records to rows, each with audio of its own. ELAN's and Praat's exports have a column of tiers."""

import itertools
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import soundfile

from allograph.annotation.codes import why_not_speech
from allograph.annotation.tiers import Tier, listed, matches, tiers_of_codes, transcript_tiers
from allograph.annotation.transcript import Segment
from allograph.core.console import counted
from allograph.core.errors import UserError
from allograph.corpus.card import Request
from allograph.corpus.files import exists, is_absolute, path_parts, without_audio_suffix
from allograph.corpus.rows import MALFORMED, MISSING, UNCORRECTED, AudioStore, Listing, Row, Unread
from allograph.corpus.splitting.keys import sentence_key
from allograph.corpus.tables import cells
from allograph.corpus.tables.cells import time_span
from allograph.corpus.tables.sheets import TIME_ROLES, NoManifestError, Record, Sheet, heading_key

UNUSED_COLUMN = "not a column that allograph uses. A card's `columns` can choose it"

_ENOUGH_TO_JUDGE = 2000
_WHOLE_COLUMNS = ("second_text", "lang", "channel", "tier")

OTHER_TIER = "another tier"

_Folder = tuple[str, ...]


def sheet_rows(sheet: Sheet, source: str, store: AudioStore, split: str | None, request: Request) -> Listing:
    """One row for each record, in their order."""
    rows: list[Row] = []
    columns: dict[str, list[str]] = {role: [] for role in _WHOLE_COLUMNS}
    for record in sheet.records:
        rows.append(_row(record, source, store, split, request.card.transcripts))
        for role, values in columns.items():
            values.append(sys.intern("" if rows[-1].reason else record.cells.get(role, "")))

    listing, headings = Listing(rows), sheet.headings
    unused = dict.fromkeys(sheet.unused, UNUSED_COLUMN)
    if any(columns["tier"]) and any(row.is_segment for row in rows):
        choose_tiers(rows, columns["tier"], request.card.tiers, source)
    elif any(columns["tier"]):
        unused[headings["tier"]] = UNUSED_COLUMN
    if request.card.transcripts:
        unused |= _settle_texts(rows, columns["second_text"], sheet, source, bool(request.card.columns.text))
    if any(columns["lang"]) and (why := _set_languages(listing, rows, columns["lang"], headings["lang"], request)):
        unused[headings["lang"]] = why
    if any(columns["channel"]) and (why := _set_channels(listing, rows, columns["channel"], headings["channel"])):
        unused[headings["channel"]] = why
    listing.unread += [Unread(f"{source}, column {heading[:40]}", why) for heading, why in unused.items()]
    return listing


def _row(record: Record, source: str, store: AudioStore, split: str | None, transcribed: bool) -> Row:
    values = record.cells
    row = Row(source, record.line, store, values.get("audio", ""), values.get("text", ""), split=split)
    if speaker := cells.label_in(values.get("speaker", "")):
        row.speaker = sys.intern(speaker)
    if (given := cells.label_in(values.get("split", ""))) and given != "NA":
        row.split = sys.intern(given)
    if transcribed and not (record.fault or row.audio or row.text):
        return row.drop("no text", "the row has neither a path nor a text.")
    if record.fault or not row.audio:
        return row.drop(MALFORMED, record.fault or "no audio file is named. Fill in the path.")
    if record.is_draft and transcribed:
        return row.drop(UNCORRECTED, "the text is as `transcribe` printed it. Correct it, or remove `segments`.")
    if not TIME_ROLES.isdisjoint(values):
        try:
            row.start, row.end = time_span(values)
        except ValueError as error:
            row.drop(MALFORMED, str(error))
    return row


def _settle_texts(rows: list[Row], others: list[str], sheet: Sheet, source: str, is_named: bool) -> dict[str, str]:
    """Drop the rows whose text is no text, and tell which column of text was passed over."""
    unused = {sheet.headings["second_text"]: "another column was read as the transcript"} if any(others) else {}
    if not is_named and (kind := _why_not_speech([row.text for row in rows if not row.reason])):
        heading = sheet.headings["text"]
        if not any(others) or _why_not_speech(others):
            choices = f" It also has: {', '.join(sheet.unused[:30])}." if sheet.unused else ""
            raise NoManifestError(
                f'{source}: the column "{heading}" holds {kind}, not transcripts.{choices} Name the right column in a '
                "card (`columns: {text: NAME}`), or this one if that is what was said."
            )
        unused = {heading: f"it holds {kind}, so {sheet.headings['second_text']} was read as the transcript"}
        for row, text in zip(rows, others, strict=True):
            row.text = text
    empty = cells.empty_values([row.text for row in rows])
    for row in rows:
        if cells.is_error(row.text):
            row.drop(MALFORMED, f"the text is a spreadsheet's error, {row.text}. Repair the formula, or type the text.")
        elif row.text in empty:
            row.drop("no text", f"{row.text} is what a program writes for an empty cell.")
    return unused


def _why_not_speech(texts: Sequence[str]) -> str | None:
    sample = texts[:: len(texts) // _ENOUGH_TO_JUDGE + 1]
    return why_not_speech(text for text in sample if cells.label_in(text))


def _set_languages(listing: Listing, rows: list[Row], values: list[str], heading: str, request: Request) -> str | None:
    """Put the column into the rows, or return the reason why it is not used."""
    codes = {value: cells.language_in(value) for value in set(values) if not cells.is_empty_language(value)}
    known = set(filter(None, codes.values()))
    # `locale` and `language` often only describe a corpus, or its speakers; `lang` is our own heading.
    if heading_key(heading) != "lang" and not request.card.columns.lang:
        if None in codes.values():
            return "it holds more than language codes. A card's `columns: {lang: NAME}` would use those that it has"
        if len(known) == 1:
            (code,) = known
            if not cells.same_language(code, request.lang):
                listing.notes.append(
                    f"The corpus is in {code}, but `lang` is {request.lang}. You may want lang={code}."
                )
            return None
    for row, value in zip(rows, values, strict=True):
        row.lang = codes.get(value)
    if unknown := [value for value in values if value in codes and codes[value] is None]:
        listing.private_notes.append(
            f'{rows[0].source}: the language of {counted(len(unknown), "row")} is no code ("{unknown[0][:30]}"), and '
            f"was taken to be {request.lang}."
        )
    return None


def _set_channels(listing: Listing, rows: list[Row], values: list[str], heading: str) -> str | None:
    """Put the column into the rows, or return the reason why it is not used."""
    channels = cells.channels_in(set(values), counts_from_zero=heading_key(heading) == "channelselector")
    if channels is None:
        return "it names no audio channels, so they were averaged"
    further = next((row for row, value in zip(rows, values, strict=True) if channels[value] and not row.reason), None)
    if further and _is_mono(further):
        return "the recordings have one channel"
    for row, value in zip(rows, values, strict=True):
        row.channel = channels[value]
    if any(value.isdecimal() and channels[value] != int(value) for value in channels):
        listing.notes.append("The channel column has no 0, so 1 was taken for the first (left) channel.")
    return None


def _is_mono(row: Row) -> bool:
    """In a corpus whose channels were split into files, the column says where each came from."""
    with suppress(soundfile.SoundFileError, OSError, ValueError, TypeError):
        return bool(soundfile.info(row.store.fetch(row.audio)).channels == 1)
    return False


def choose_tiers(rows: Sequence[Row], names: Sequence[str], patterns: Sequence[str], source: str) -> None:
    """Drop the rows of tiers that are no transcript, by the rules for the files that they came from."""
    recordings: dict[str, dict[str, list[Row]]] = {}
    for row, name in zip(rows, names, strict=True):
        if row.text and not row.reason:
            recordings.setdefault(row.audio, {}).setdefault(name, []).append(row)
    if patterns and not any(matches(name, pattern) for name in set(names) for pattern in patterns):
        raise UserError(
            f'{source} has no tier "{patterns[0]}". Set `tiers` in the card from: {listed(sorted(set(names)))}.'
        )
    tiers = {audio: [_tier(*entry) for entry in by_name.items()] for audio, by_name in recordings.items()}
    codes = tiers_of_codes(tier for members in tiers.values() for tier in members)
    for audio, by_name in recordings.items():
        if patterns:
            chosen = {name for name in by_name if any(matches(name, pattern) for pattern in patterns)}
        else:
            chosen = {tier.name for tier in transcript_tiers(tiers[audio], codes, Path(source))}
        for name in by_name.keys() - chosen:
            for row in by_name[name]:
                row.drop(OTHER_TIER, f'the tier "{name[:40]}" was not read. A card\'s `tiers` can choose it.')


def _tier(name: str, rows: Sequence[Row]) -> Tier:
    return Tier(
        name,
        [Segment(row.start or 0, row.end or row.start or 0, row.text) for row in rows],
        participant=rows[0].speaker,
    )


def require_own_audio(rows: Sequence[Row]) -> None:
    """Drop rows that would get a namesake's audio, and stop if different texts would get the same."""
    shared = list(_sharing_a_file(rows))
    strangers = {folder for file, group in shared for folder in _other_folders(file, group)}
    for row in rows if strangers else ():
        if is_absolute(row.audio) and _folder(row) in strangers and not exists(Path(row.audio)):
            row.drop(MISSING, f"{row.audio} is not here. Files of that folder's names belong to other rows' folders.")
    for _, group in shared:
        require_times(group)


def _sharing_a_file(rows: Sequence[Row]) -> Iterator[tuple[Path, list[Row]]]:
    """Only rows whose file names agree are looked for on the disk."""
    stems = [without_audio_suffix("".join(path_parts(row.audio)[-1:])) for row in rows]
    counts = Counter(stems)
    files: dict[tuple[object, str], Path] = {}
    groups: dict[Path, list[Row]] = {}
    for row, stem in zip(rows, stems, strict=True):
        if counts[stem] > 1 and not row.reason:
            if (row.store, row.audio) not in files:
                files[row.store, row.audio] = row.store.fetch(row.audio)
            groups.setdefault(files[row.store, row.audio], []).append(row)
    return ((file, group) for file, group in groups.items() if len(group) > 1 and exists(file))


def _folder(row: Row) -> _Folder:
    return tuple(path_parts(row.audio)[:-1])


def _other_folders(file: Path, rows: Sequence[Row]) -> set[_Folder]:
    """Of other machines' folders that lead to one file, only the one that ends most like the file's own is its."""
    here = path_parts(str(file))[:-1]

    def likeness(folder: _Folder) -> int:
        pairs = zip(reversed(folder), reversed(here), strict=False)
        return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))

    folders = {_folder(row): likeness(_folder(row)) for row in rows if is_absolute(row.audio)}
    most = max(folders.values(), default=0)
    best = [folder for folder, alike in folders.items() if alike == most]
    if len({sentence_key(row.text) for row in rows}) == 1:
        return set()
    return set(folders) - set(best if len(best) == 1 else ())


def require_times(rows: Iterable[Row]) -> None:
    """For the rows of one recording. Two speakers may share a span, but a row with no end takes in those after it."""
    rows = [row for row in rows if not row.reason and sentence_key(row.text)]
    cut = {row.channel for row in rows if row.end is not None}
    seen: dict[int | None, Row] = {}
    for row in rows:
        if row.end is not None:
            continue
        if row.channel in cut and not row.is_segment:
            row.drop(MALFORMED, "it has no times, though other rows are parts of the same recording. Fill them in.")
            continue
        first = seen.setdefault(row.channel, row)
        if sentence_key(first.text) != sentence_key(row.text):
            lacking = "no end times" if row.is_segment and first.is_segment else "no usable times"
            raise UserError(
                f"{first.place} and {row.place.removeprefix(f'{first.source}, ')} give different texts for one "
                f"recording, {row.audio_name}, and {lacking}. If they are parts of it, call the time columns `start` "
                "and `end`, or name them in a card (`columns: {start: NAME, end: NAME}`). Otherwise correct the path, "
                "or remove one row."
            )
