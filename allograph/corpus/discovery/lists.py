"""Find the lists that say what the corpus is: a manifest among other tables, a Kaldi folder, a Common Voice release."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path

from allograph.annotation.codes import why_not_speech
from allograph.core.errors import UserError
from allograph.core.textfiles import read_lines
from allograph.corpus.card import Card
from allograph.corpus.discovery.tree import Tree
from allograph.corpus.files import recordings_among, split_among, without_audio_suffix, without_split
from allograph.corpus.layouts.known import ANNOTATIONS, LAYOUTS, LISTS, list_layout
from allograph.corpus.layouts.manifest import USUAL_STEMS, may_be_printed, open_table
from allograph.corpus.rows import as_reason
from allograph.corpus.splitting.split_names import split_named
from allograph.corpus.tables.delimited import elan_columns
from allograph.corpus.tables.formats import TABLE_SUFFIXES, table_stem
from allograph.corpus.tables.sheets import TITLE_ROWS, ColumnFinder, NoManifestError

_ANNOTATION_SUFFIXES = tuple(suffix for layout in ANNOTATIONS.values() for suffix in layout.suffixes)

_MOST_CANDIDATES = 50


@dataclass
class Homes:
    root: Path
    layouts: dict[Path, str] = field(default_factory=dict)
    manifests: list[Path] = field(default_factory=list)
    loose_tables: list[Path] = field(default_factory=list)
    failed_tables: dict[Path, UserError] = field(default_factory=dict)

    def governs(self, folder: Path) -> bool:
        return folder in self.layouts or any(parent in self.layouts for parent in folder.parents)

    def by_layout(self) -> dict[str, list[Path]]:
        """The layout nearest the top comes first."""

        def rank(home: Path) -> tuple[int, int]:
            return len(without_split(home, self.root)), LAYOUTS.index(self.layouts[home])

        found: dict[str, list[Path]] = {}
        for home in sorted(self.layouts, key=rank):
            found.setdefault(self.layouts[home], []).append(home)
        return found

    def require_no_lost_table(self, tree: Tree, has_transcripts: bool) -> None:
        """Stop for a table that could not be read, if it was to transcribe recordings that now have no text."""
        if tree.wants_audio_alone or not self.failed_tables:
            return
        if not has_transcripts and len(self.failed_tables) == 1:
            raise next(iter(self.failed_tables.values()))
        stems = {table_stem(table.name).lower() for table in self.manifests}
        untranscribed = tree.untranscribed_folders()
        for table, error in self.failed_tables.items():
            is_meant = table_stem(table.name).lower() in stems or not isinstance(error, NoManifestError)
            if is_meant and table.parent in untranscribed:
                raise error


def find_homes(tree: Tree, card: Card) -> Homes:
    homes = Homes(tree.root)
    if card.layout in LISTS:
        homes.layouts[tree.root] = card.layout
    if card.layout not in (None, "manifest"):
        return homes
    for folder, names in tree.folders.items():
        tables = [folder / name for name in names if name.lower().endswith(TABLE_SUFFIXES)]
        if homes.governs(folder):
            tree.explain(tables, "a list in a folder above it was read instead. A card's `sources` can add it")
            continue
        layout = None if card.layout else list_layout(folder, names)
        if layout == "common_voice" or (layout and not has_manifest(names)):
            homes.layouts[folder] = layout
            continue
        is_annotated = not card.layout and any(name.lower().endswith(_ANNOTATION_SUFFIXES) for name in names)
        found = tables_among(folder, names, card, is_annotated)
        homes.manifests += found.manifests
        homes.loose_tables += found.loose
        homes.failed_tables |= found.failed
        for table, error in found.failed.items():
            tree.explain([table], as_reason(error, table))
        if found.manifests:
            homes.layouts[folder] = "manifest"
            read = ", ".join(table.name for table in found.manifests[:5])
            tree.explain(set(tables) - set(found.loose), f"{read} was read instead")
    return homes


@dataclass
class Tables:
    manifests: list[Path] = field(default_factory=list)
    """These say what the corpus is, in their folder and below."""
    loose: list[Path] = field(default_factory=list)
    """These are one recording's, or may be a model's output, so they hide no other transcript."""
    failed: dict[Path, UserError] = field(default_factory=dict)


def has_manifest(names: list[str]) -> bool:
    """Only `manifest.*` is sure to be one. Other tables are tried when no other layout fits."""
    return any(name.lower().startswith("manifest.") and name[8:].lower() in TABLE_SUFFIXES for name in names)


def tables_among(folder: Path, names: list[str], card: Card, is_annotated: bool) -> Tables:
    """Beside ELAN and Praat files (`is_annotated`), a table is as often about sessions, or an export of them."""
    tables = [folder / name for name in names if name.lower().endswith(TABLE_SUFFIXES)]
    if has_manifest(names):
        return Tables([_best([table for table in tables if table_stem(table.name).lower() == "manifest"])])
    recordings = recordings_among(names)
    texts = [folder / name for name in names if name.lower().endswith(".txt")] if card.transcripts else []
    paired = [text for text in texts if without_audio_suffix(text.stem) in recordings]
    own = [table for table in tables if table_stem(table.name) in recordings]
    own += [text for text in paired if is_export(text, card)]
    others = [table for table in tables if table_stem(table.name) not in recordings]
    others.sort(key=lambda table: not _is_named_as_manifest(table))
    lists = [] if paired or len(texts) > _MOST_CANDIDATES else texts

    found = Tables()
    usable: list[Path] = []
    for table in [*own, *others[:_MOST_CANDIDATES], *lists]:
        try:
            is_doubtful = _probe(table, card)
        except UserError as error:
            if table in lists:
                continue
            # A split's file that cannot be read must stop the run, not leave the split to be carved from the others.
            is_split = split_named(table_stem(table.name)) and table_stem(table.name) not in recordings
            if is_split and table.suffix.lower() != ".json" and not is_annotated:
                raise
            found.failed[table] = error
            continue
        is_own = without_audio_suffix(table_stem(table.name)) in recordings
        (found.loose if is_own or is_doubtful or is_annotated else usable).append(table)
    found.manifests = _choose([table for table in usable if table not in lists] or usable)
    return found


def _choose(usable: list[Path]) -> list[Path]:
    if metadata := [table for table in usable if table_stem(table.name).lower() == "metadata"]:
        return [_best(metadata)]
    by_split: dict[str, list[Path]] = {}
    stems = [table_stem(table.name) for table in usable]
    for table in usable:
        if split_among(table_stem(table.name), stems):
            by_split.setdefault(table_stem(table.name).lower(), []).append(table)
    if by_split:
        return [_best(forms) for forms in by_split.values()]
    if len(usable) > 1:
        raise UserError(
            f"{usable[0].parent} holds several manifests: {', '.join(table.name for table in usable)}. Give the path "
            "of one, or in a card list them under `sources`, or name one for each split "
            "(`splits: {train: FILE, test: FILE}`)."
        )
    return usable


def _best(forms: list[Path]) -> Path:
    """The preferred file, where one table is there in several formats."""

    def rank(table: Path) -> int:
        suffix = table.name.removeprefix(table_stem(table.name)).lower()
        return TABLE_SUFFIXES.index(suffix) if suffix in TABLE_SUFFIXES else len(TABLE_SUFFIXES)

    return min(forms, key=rank)


def _is_named_as_manifest(table: Path) -> bool:
    stem = table_stem(table.name)
    return stem.lower() in USUAL_STEMS or split_named(stem) is not None


def _probe(table: Path, card: Card) -> bool:
    """Whether the table may be a model's output. Raises if it is no manifest."""
    sheet = next(sheet for sheet in open_table(table, card) if not sheet.refusal)
    head = list(itertools.islice(sheet.records, TITLE_ROWS))
    kind = why_not_speech(record.cells.get("text", "") for record in head)
    if kind == "file names" and card.transcripts and not card.columns.text and "second_text" not in sheet.headings:
        raise NoManifestError(f'{table}: the column "{sheet.headings["text"]}" holds file names, not transcripts.')
    return may_be_printed(sheet, table) or any(record.is_draft for record in head)


def is_export(text: Path, card: Card) -> bool:
    """Whether a .txt file is ELAN's tab-delimited export."""
    try:
        first = next((line for _, line in read_lines(text, card.encoding) if line.strip()), "")
    except UserError:
        return False
    cells = first.split("\t")
    return len(cells) > 2 and not {"start", "start_ms"}.isdisjoint(
        elan_columns(cells) or ColumnFinder(card).match(cells)
    )
