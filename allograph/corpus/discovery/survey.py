"""From a source's card, folder or file to its rows. Layouts under one folder are read together where that is safe."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from allograph.core.errors import UserError
from allograph.corpus.card import Card, Request, card_path, is_card
from allograph.corpus.discovery.lists import Homes, find_homes, is_export
from allograph.corpus.discovery.rivals import ELSEWHERE, Contender, settle_rivals
from allograph.corpus.discovery.tree import Tree, key_of, may_be_data
from allograph.corpus.files import exists, is_audio, recording_of_name, without_audio_suffix, without_split
from allograph.corpus.layouts import demo, hub, loose_files, manifest, plugin
from allograph.corpus.layouts.known import ANNOTATIONS, FILE_SUFFIXES, FILES, LAYOUTS, LISTS, file_layout, list_layout
from allograph.corpus.rows import Listing, NoTranscripts, Row, as_reason, draft_notes

# What is told by a file's name alone comes after every list and annotation file, however deep those lie.
_LAST = 1_000
_TO_READ_TOO = "A card's `sources` can add it"


def open_source(card: Card, place: Path, lang: str, scratch: Path) -> tuple[str, Listing]:
    """The layout's name and the rows. `place` is the file that holds the card, or a plain folder or manifest."""
    if not exists(place):
        raise UserError(
            f"The corpus {place} does not exist. Give the path of a card, a corpus folder or a manifest. "
            "For a Hub data set, write a card with `hub: OWNER/NAME` (see docs/corpora.md)."
        )
    if card.layout is not None and card.layout not in LAYOUTS:
        raise UserError(f'{place}: layout "{card.layout}" is unknown. Use one of: {", ".join(LAYOUTS)}.')
    if card.hub:
        return "hub", hub.read(place, Request(card, lang, place.parent, scratch))
    if is_card(place) and not (card.path or card.splits or card.layout):
        raise UserError(f"{place} does not say where the corpus is. Add `path: FOLDER` or `hub: OWNER/NAME`.")
    path = _under(place.parent, card.path or ".", lang, place) if is_card(place) else place
    request = Request(card, lang, path if path.is_dir() else path.parent, scratch)
    if card.audio_folder:
        folder = _under(request.root, card.audio_folder, lang, place)
        request = replace(request, card=card.model_copy(update={"audio_folder": str(folder.absolute())}))
    if not card.splits:
        return _read_path(path, request)

    layouts, whole = [], Listing([])
    for split, names in card.splits.items():
        for name in [names] if exists(request.root / names) else names.split("+"):
            layout, part = _read_path(_under(request.root, name.strip(), lang, place), request)
            part.rows = _in_split(part.rows, split)
            layouts.append(layout)
            whole.add(part)
    return "+".join(dict.fromkeys(layouts)), whole


def _under(folder: Path, name: str, lang: str, card: Path) -> Path:
    path = card_path(folder, name, lang)
    if not exists(path):
        raise UserError(f"{card}: {path} does not exist. Put the corpus there, or correct the path in the card.")
    return path


def _in_split(rows: Iterable[Row], split: str) -> Iterator[Row]:
    for row in rows:
        row.split = split
        yield row


def _read_path(path: Path, request: Request) -> tuple[str, Listing]:
    if request.card.layout == "demo":
        return "demo", demo.read(path, request)
    if request.card.layout is None and (listing := plugin.read(path, request)):
        return "plugin", listing
    if path.is_dir():
        return read_folder(path, request)
    layout = request.card.layout or _layout_of_file(path, request.card)
    if layout in LISTS:
        return layout, LISTS[layout].read(path, request)
    read = (
        FILES[layout].read
        if layout in FILES
        else manifest.read
        if layout == "manifest"
        else loose_files.read_audio_alone
    )
    return layout, read([path], path, request)


def _layout_of_file(path: Path, card: Card) -> str:
    name = path.name.lower()
    if is_audio(name):
        if card.transcripts:
            raise UserError(f"{path} is one recording. Give its folder, its ELAN or TextGrid file, or a manifest.")
        return "audio_files"
    if layout := list_layout(path.parent, [path.name]):
        return layout
    layout = file_layout(path, card.encoding)
    if layout == "text_files" and name.endswith(".txt"):
        return layout if recording_of_name(path.parent, path.stem) and not is_export(path, card) else "manifest"
    return layout or "manifest"


@dataclass
class _Reading:
    """What one layout made of its files."""

    layout: str
    depth: int
    files: Sequence[Path]
    """Empty for lists."""
    listing: Listing = field(default_factory=lambda: Listing([]))
    rows: list[Row] = field(default_factory=list)
    error: UserError | None = None

    @property
    def rank(self) -> tuple[int, int]:
        return self.depth, LAYOUTS.index(self.layout)

    @property
    def sure_rows(self) -> list[Row]:
        return [row for row in self.rows if not row.reason and not row.maybe_draft]


def read_folder(root: Path, request: Request) -> tuple[str, Listing]:
    return _Survey(root, request).read()


class _Survey:
    def __init__(self, root: Path, request: Request) -> None:
        self._root, self._request = root, request
        self._tree = Tree(root, request)
        self._homes: Homes = find_homes(self._tree, request.card)
        self._text_tables = {*self._homes.loose_tables, *self._homes.failed_tables}
        self._recordings: dict[Row, str] = {}
        self._transcript_files: dict[str | None, dict[Path, list[Path]]] = {}
        """By layout, and then by folder."""
        for folder, names in self._tree.folders.items():
            for file in (folder / name for name in names if name.lower().endswith(FILE_SUFFIXES)):
                by_folder = self._transcript_files.setdefault(file_layout(file, request.card.encoding), {})
                by_folder.setdefault(folder, []).append(file)

    def read(self) -> tuple[str, Listing]:
        annotated = self._file_readings(list(ANNOTATIONS), set())
        files = {row.file for reading in annotated for row in reading.sure_rows if row in self._recordings}
        lists = self._list_readings({(self._request.root / file).parent for file in files})
        if alone := [reading for reading in lists if reading.layout in LISTS and LISTS[reading.layout].stands_alone]:
            self._explain_the_rest(alone[0].layout)
            return self._joined(alone)
        recordings = filter(None, (self._recordings.get(row) for reading in lists for row in reading.rows))
        listed = set(map(os.path.dirname, recordings))
        others = [layout for layout in FILES if layout not in ANNOTATIONS] if self._request.card.transcripts else []
        return self._joined([*lists, *annotated, *self._loose_tables(), *self._file_readings(others, listed)])

    def _list_readings(self, annotated: set[Path]) -> list[_Reading]:
        """Lists that lie below a person's annotation files were most likely exported from them."""
        readings: list[_Reading] = []
        for layout, homes in self._homes.by_layout().items():
            depth = min(map(self._depth, homes))
            is_export = all(not annotated.isdisjoint(home.parents) for home in homes)
            stands_alone = layout in LISTS and LISTS[layout].stands_alone
            is_outranked = bool(readings) or any(self._depth(folder) < depth for folder in annotated)
            if is_export or (stands_alone and is_outranked):
                self._explain_within(homes, f"transcripts nearer the top of the folder were read. {_TO_READ_TOO}")
                continue
            if layout == "manifest":
                read = partial(manifest.read, self._homes.manifests, self._root, self._request)
            else:
                read = partial(LISTS[layout].read, self._root, self._request)
            readings.append(self._reading(layout, depth, [], read))
            if error := readings[-1].error:
                self._explain_within(homes, as_reason(error))
            if stands_alone:
                break
        return readings

    def _loose_tables(self) -> list[_Reading]:
        tables = self._homes.loose_tables
        read = partial(manifest.read_apart, tables, self._root, self._request)
        return [self._reading("manifest", _LAST, tables, read)] if tables else []

    def _file_readings(self, layouts: list[str], listed: set[str]) -> list[_Reading]:
        """`listed` are the folders from which a list takes recordings. What it leaves out there stays out."""
        readings = []
        for layout in layouts:
            files = []
            for folder, found in self._transcript_files.get(layout, {}).items():
                if self._request.card.layout not in (None, layout):
                    self._tree.explain(found, f"the card's `layout` is {self._request.card.layout}")
                elif self._homes.governs(folder) or key_of(folder) in listed:
                    self._tree.explain(found, f"a list says which of this folder's clips are used. {_TO_READ_TOO}")
                else:
                    files += self._transcripts(found, self._tree.folders[folder]) if layout == "text_files" else found
            if files:
                depth = min(map(self._depth, {file.parent for file in files})) if layout in ANNOTATIONS else _LAST + 1
                readings.append(
                    self._reading(layout, depth, files, partial(FILES[layout].read, files, self._root, self._request))
                )
        return readings

    def _transcripts(self, texts: list[Path], names: list[str]) -> list[Path]:
        """A text with no recording has lost it if others beside it have theirs. Otherwise it is something else."""
        texts = [text for text in texts if text not in self._text_tables]
        known = set(names)
        paired = {text for text in texts if loose_files.recording_of(text, known)}
        if paired or self._request.card.audio_folder:
            return [text for text in texts if text in paired or may_be_data(text.name)]
        return []

    def _reading(self, layout: str, depth: int, files: Sequence[Path], read: Callable[[], Listing]) -> _Reading:
        reading = _Reading(layout, depth, files)
        try:
            reading.listing = read()
            reading.rows = list(reading.listing.rows)
            # What is said of drafts has to wait until it is known which of them are read.
            premature = draft_notes(reading.rows) if files else []
            reading.listing.notes = [note for note in reading.listing.notes if note not in premature]
        except UserError as error:
            reading.error = error
            self._tree.explain(files, as_reason(error))
        if layout != "common_voice":
            self._recordings |= self._tree.recordings_of(reading.rows)
        return reading

    def _joined(self, readings: list[_Reading]) -> tuple[str, Listing]:
        leading = min(
            readings, key=lambda reading: (not (reading.error or reading.sure_rows), reading.rank), default=None
        )
        if leading and leading.error:
            raise leading.error
        for reading in readings:
            if reading is not leading:
                self._leave_out_files_without_audio(reading)
        readings = sorted(
            (reading for reading in readings if reading.rows or reading is leading), key=lambda reading: reading.rank
        )
        whole = Listing([])
        contenders = [Contender(reading.layout, reading.rows, is_list=not reading.files) for reading in readings]
        whole.private_notes += settle_rivals(contenders, self._recordings)
        for reading in readings:
            reading.listing.rows = reading.rows
            if all(row.reason == ELSEWHERE for row in reading.rows) and reading is not leading:
                reading.listing = Listing(reading.rows)
            whole.add(reading.listing)
            self._account_for(reading)
        whole.notes += draft_notes([row for reading in readings if reading.layout in FILES for row in reading.rows])
        layouts = [reading.layout for reading in readings if any(not row.reason for row in reading.rows)]
        self._homes.require_no_lost_table(self._tree, has_transcripts=bool(readings))
        layouts += self._add_untranscribed(whole, [reading.layout for reading in readings])
        if not readings and not layouts:
            raise self._nothing_found()
        whole.private_notes += self._tree.split_folder_notes(whole.rows)
        whole.private_notes = list(dict.fromkeys(whole.private_notes))
        whole.unread = list(dict.fromkeys([*whole.unread, *self._tree.unread()]))
        return "+".join(dict.fromkeys(layouts or [readings[0].layout])), whole

    def _leave_out_files_without_audio(self, reading: _Reading) -> None:
        """Beside the corpus proper, these are alignments or exports, and no sign of a damaged corpus."""
        with_audio = {row.file for row in reading.rows if row in self._recordings}
        for row in {row.file: row for row in reversed(reading.rows) if row.file not in with_audio}.values():
            reason = (row.detail or "its recording was not found").removesuffix(".")
            self._tree.explain([self._request.root / row.file], reason)
        reading.rows = [row for row in reading.rows if row.file in with_audio]

    def _account_for(self, reading: _Reading) -> None:
        tree, transcribed = self._tree, self._request.card.transcripts
        tree.account_for(self._request.root / file for file in {row.file for row in reading.rows})
        rows = (row for row in reading.rows if row in self._recordings and (transcribed or not row.reason))
        tree.account_for(self._recordings[row] for row in rows)
        layout = LISTS.get(reading.layout)
        linked = {row.id for row in reading.rows if row.block is not None}
        for folder, names in tree.folders.items() if layout else ():
            if layout and layout.companions and layout.recognises(folder, names):
                tree.account_for(folder / name for name in names if layout.companions.fullmatch(name))
            if linked:
                tree.account_for(folder / name for name in names if without_audio_suffix(name) in linked)

    def _add_untranscribed(self, whole: Listing, layouts: list[str]) -> list[str]:
        """Recordings become rows where audio alone is wanted, and where each should have had a text file."""
        is_wanted = self._tree.wants_audio_alone
        if not (set(layouts) <= set(ANNOTATIONS) if is_wanted else layouts == ["text_files"]):
            return []
        recordings = self._tree.untranscribed()
        reading = loose_files.read_audio_alone(recordings, self._root, self._request)
        for row in () if is_wanted else reading.rows:
            row.drop("no text", "there is no .txt file of the same name.")
        whole.add(reading)
        self._tree.account_for(recordings)
        return ["audio_files"] if is_wanted and recordings else []

    def _explain_within(self, homes: Sequence[Path], reason: str) -> None:
        inside = set(homes)
        for folder, names in self._tree.folders.items():
            if folder in inside or not inside.isdisjoint(folder.parents):
                self._tree.explain((folder / name for name in names), reason)

    def _explain_the_rest(self, layout: str) -> None:
        for folder, names in self._tree.folders.items():
            self._tree.explain((folder / name for name in names), f"not among the {layout} files that were read")

    def _nothing_found(self) -> UserError:
        if any(is_audio(name) for names in self._tree.folders.values() for name in names):
            left = [file for file in self._tree.unread() if not is_audio(file.name)]
            examples = "".join(f"\n  {name}: {reason}." for name, reason in left[:5])
            return NoTranscripts(
                f"{self._root} holds audio, but no transcripts that allograph recognises. Add a manifest.tsv with the "
                "columns `path` and `text`, or a .txt beside each recording. For audio alone, write a card with "
                f"`transcripts: false`. See docs/corpora.md.{' Not read:' if left else ''}{examples}"
            )
        return NoTranscripts(
            f"{self._root} holds no corpus that allograph recognises. Unpack any archive; see docs/corpora.md."
        )

    def _depth(self, folder: Path) -> int:
        """A split's folder counts as the top."""
        return len(without_split(folder, self._root))
