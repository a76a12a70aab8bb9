"""Read every layout under a folder, together where that is safe, and list each file that was left."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from allograph.core.errors import UserError
from allograph.corpus.card import Request
from allograph.corpus.layouts import audio_files, loose_files, manifest
from allograph.corpus.layouts.known import ANNOTATIONS, FILES, LAYOUTS, LISTS
from allograph.corpus.reading.files import is_audio, without_audio_suffix, without_split
from allograph.corpus.reading.homes import Homes, find_homes
from allograph.corpus.reading.rivals import ELSEWHERE, Contender, settle_rivals
from allograph.corpus.reading.tree import Tree, key_of, may_be_data
from allograph.corpus.rows import Listing, NoTranscripts, Row, as_reason, draft_notes

# What is told by a file's name alone comes after every list and annotation file, however deep those lie.
_LAST = 1_000
_TO_READ_TOO = "A card's `sources` can add it"


@dataclass
class _Part:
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

    def read(self) -> tuple[str, Listing]:
        annotated = self._file_parts(list(ANNOTATIONS), set())
        files = {row.file for part in annotated for row in part.sure_rows if row in self._recordings}
        lists = self._list_parts({(self._request.root / file).parent for file in files})
        if alone := [part for part in lists if part.layout in LISTS and LISTS[part.layout].stands_alone]:
            self._explain_the_rest(alone[0].layout)
            return self._joined(alone)
        recordings = filter(None, (self._recordings.get(row) for part in lists for row in part.rows))
        listed = set(map(os.path.dirname, recordings))
        others = [layout for layout in FILES if layout not in ANNOTATIONS] if self._request.card.transcripts else []
        return self._joined([*lists, *annotated, *self._loose_tables(), *self._file_parts(others, listed)])

    def _list_parts(self, annotated: set[Path]) -> list[_Part]:
        """Lists that lie below a person's annotation files were most likely exported from them."""
        parts: list[_Part] = []
        for layout, homes in self._homes.by_layout().items():
            depth = min(map(self._depth, homes))
            is_export = all(not annotated.isdisjoint(home.parents) for home in homes)
            stands_alone = layout in LISTS and LISTS[layout].stands_alone
            is_outranked = bool(parts) or any(self._depth(folder) < depth for folder in annotated)
            if is_export or (stands_alone and is_outranked):
                self._explain_within(homes, f"transcripts nearer the top of the folder were read. {_TO_READ_TOO}")
                continue
            if layout == "manifest":
                read = partial(manifest.read, self._homes.manifests, self._root, self._request)
            else:
                read = partial(LISTS[layout].read, self._root, self._request)
            parts.append(self._part(layout, depth, [], read))
            if error := parts[-1].error:
                self._explain_within(homes, as_reason(error))
            if stands_alone:
                break
        return parts

    def _loose_tables(self) -> list[_Part]:
        tables = self._homes.loose_tables
        read = partial(manifest.read_apart, tables, self._root, self._request)
        return [self._part("manifest", _LAST, tables, read)] if tables else []

    def _file_parts(self, layouts: list[str], listed: set[str]) -> list[_Part]:
        """`listed` are the folders from which a list takes recordings. What it leaves out there stays out."""
        parts = []
        for layout in layouts:
            files = []
            for folder, names in self._tree.folders.items():
                found = [folder / name for name in names if name.lower().endswith(FILES[layout].suffixes)]
                if self._request.card.layout not in (None, layout):
                    self._tree.explain(found, f"the card's `layout` is {self._request.card.layout}")
                elif self._homes.governs(folder) or key_of(folder) in listed:
                    self._tree.explain(found, f"a list says which of this folder's clips are used. {_TO_READ_TOO}")
                else:
                    files += self._transcripts(found, names) if layout == "text_files" else found
            if files:
                depth = min(map(self._depth, {file.parent for file in files})) if layout in ANNOTATIONS else _LAST + 1
                parts.append(
                    self._part(layout, depth, files, partial(FILES[layout].read, files, self._root, self._request))
                )
        return parts

    def _transcripts(self, texts: list[Path], names: list[str]) -> list[Path]:
        """A text with no recording has lost it if others beside it have theirs. Otherwise it is something else."""
        texts = [text for text in texts if text not in self._text_tables]
        known = set(names)
        paired = {text for text in texts if loose_files.recording_of(text, known)}
        if paired or self._request.card.audio_folder:
            return [text for text in texts if text in paired or may_be_data(text.name)]
        return []

    def _part(self, layout: str, depth: int, files: Sequence[Path], read: Callable[[], Listing]) -> _Part:
        part = _Part(layout, depth, files)
        try:
            part.listing = read()
            part.rows = list(part.listing.rows)
            # What is said of drafts has to wait until it is known which of them are read.
            premature = draft_notes(part.rows) if files else []
            part.listing.notes = [note for note in part.listing.notes if note not in premature]
        except UserError as error:
            part.error = error
            self._tree.explain(files, as_reason(error))
        if layout != "common_voice":
            self._recordings |= self._tree.recordings_of(part.rows)
        return part

    def _joined(self, parts: list[_Part]) -> tuple[str, Listing]:
        leading = min(parts, key=lambda part: (not (part.error or part.sure_rows), part.rank), default=None)
        if leading and leading.error:
            raise leading.error
        for part in parts:
            if part is not leading:
                self._leave_out_files_without_audio(part)
        parts = sorted((part for part in parts if part.rows or part is leading), key=lambda part: part.rank)
        whole = Listing([])
        contenders = [Contender(part.layout, part.rows, is_list=not part.files) for part in parts]
        whole.private_notes += settle_rivals(contenders, self._recordings)
        for part in parts:
            part.listing.rows = part.rows
            if all(row.reason == ELSEWHERE for row in part.rows) and part is not leading:
                part.listing = Listing(part.rows)
            whole.add(part.listing)
            self._account_for(part)
        whole.notes += draft_notes([row for part in parts if part.layout in FILES for row in part.rows])
        layouts = [part.layout for part in parts if any(not row.reason for row in part.rows)]
        self._homes.require_no_lost_table(self._tree, has_transcripts=bool(parts))
        layouts += self._add_untranscribed(whole, [part.layout for part in parts])
        if not parts and not layouts:
            raise self._nothing_found()
        whole.private_notes += self._tree.split_folder_notes(whole.rows)
        whole.private_notes = list(dict.fromkeys(whole.private_notes))
        whole.unread = list(dict.fromkeys([*whole.unread, *self._tree.unread()]))
        return "+".join(dict.fromkeys(layouts or [parts[0].layout])), whole

    def _leave_out_files_without_audio(self, part: _Part) -> None:
        """Beside the corpus proper, these are alignments or exports, and no sign of a damaged corpus."""
        with_audio = {row.file for row in part.rows if row in self._recordings}
        for row in {row.file: row for row in reversed(part.rows) if row.file not in with_audio}.values():
            reason = (row.detail or "its recording was not found").removesuffix(".")
            self._tree.explain([self._request.root / row.file], reason)
        part.rows = [row for row in part.rows if row.file in with_audio]

    def _account_for(self, part: _Part) -> None:
        tree, transcribed = self._tree, self._request.card.transcripts
        tree.account_for(self._request.root / file for file in {row.file for row in part.rows})
        rows = (row for row in part.rows if row in self._recordings and (transcribed or not row.reason))
        tree.account_for(self._recordings[row] for row in rows)
        layout = LISTS.get(part.layout)
        linked = {row.id for row in part.rows if row.block is not None}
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
        part = audio_files.read(recordings, self._root, self._request)
        for row in () if is_wanted else part.rows:
            row.drop("no text", "there is no .txt file of the same name.")
        whole.add(part)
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
