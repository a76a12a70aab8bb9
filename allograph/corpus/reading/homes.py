"""Find the folders whose lists say what the corpus is: a manifest, a Kaldi folder, a Common Voice release."""

from dataclasses import dataclass, field
from pathlib import Path

from allograph.core.errors import UserError
from allograph.corpus.card import Card
from allograph.corpus.layouts.known import ANNOTATIONS, LAYOUTS, LISTS, list_layout
from allograph.corpus.reading.columns import NoManifestError
from allograph.corpus.reading.files import without_split
from allograph.corpus.reading.manifests import has_manifest, tables_among
from allograph.corpus.reading.tables import TABLE_SUFFIXES, table_stem
from allograph.corpus.reading.tree import Tree
from allograph.corpus.rows import as_reason

_ANNOTATION_SUFFIXES = tuple(suffix for layout in ANNOTATIONS.values() for suffix in layout.suffixes)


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
