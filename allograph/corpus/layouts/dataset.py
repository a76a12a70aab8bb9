"""Tables that hold their audio: Parquet files, and folders written by `datasets`' `save_to_disk`."""

import io
import itertools
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import soundfile

from allograph.core.errors import UserError
from allograph.corpus.card import Card, Request
from allograph.corpus.files import (
    AudioFolder,
    files_ending,
    is_audio,
    split_of_folder,
    walk,
    without_audio_suffix,
)
from allograph.corpus.rows import AudioStore, Listing, Unread
from allograph.corpus.splitting.split_names import split_named
from allograph.corpus.tables.rows import require_times, sheet_rows
from allograph.corpus.tables.sheets import ColumnFinder, Record, Sheet, cell_text

_BUFFER_BYTES = 1 << 23
_CLIPS_AT_ONCE = 16
_EMBEDDED_ROLES = ("audio", "text", "second_text", "speaker", "split", "lang")

Opener = Callable[[], AbstractContextManager[Any]]
Item = tuple[tuple[int, int], dict[str, object]]
"""A clip's block in a store and its place there, with the values of its other columns."""


class EmbeddedAudio:
    """Audio cells, unpacked into files one block at a time and only when a row of that block is wanted."""

    def __init__(self, scratch: Path, linked: AudioStore) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self._linked = linked
        self._blocks: list[Callable[[], Iterable[Any]]] = []
        self._unpacked: dict[int, list[Path | str]] = {}

    def add_block(self, cells: Callable[[], Iterable[Any]]) -> int:
        self._blocks.append(cells)
        return len(self._blocks) - 1

    def unpack(self, block: int, cells: Iterable[Any]) -> None:
        self._unpacked[block] = [self._file(f"{block}-{index}", cell) for index, cell in enumerate(cells)]

    def fetch(self, audio: str) -> Path:
        block, index = map(int, audio.split(":"))
        if block not in self._unpacked:
            self.unpack(block, self._blocks[block]())
        file = self._unpacked[block][index]
        return file if isinstance(file, Path) else self._linked.fetch(file)

    def _file(self, name: str, cell: Any) -> Path | str:
        """The file that now holds a cell's audio, or the link that the cell has instead."""
        cell = cell if isinstance(cell, dict) else {"path" if isinstance(cell, str) else "bytes": cell}
        content, link = cell.get("bytes"), cell.get("path") or ""
        if content is None and cell.get("array") is not None and cell.get("sampling_rate"):
            buffer = io.BytesIO()
            soundfile.write(buffer, cell["array"], cell["sampling_rate"], "FLOAT", format="WAV")
            content, link = buffer.getvalue(), "array.wav"
        if content is None and link:
            return link
        path = self._folder / (name + (Path(link).suffix if is_audio(link) else ""))
        if isinstance(content, bytes):
            path.write_bytes(content)
        return path


def is_saved(_folder: Path, names: list[str]) -> bool:
    return "dataset_dict.json" in names or {"state.json", "dataset_info.json"} <= set(names)


def read_parquet(path: Path, request: Request) -> Listing:
    files = files_ending(path, ".parquet")
    folders = {file.parent.relative_to(path).parts for file in files if path.is_dir()}
    configs = sorted({"/".join(itertools.filterfalse(split_named, parts)) or "." for parts in folders})
    if len(configs) > 1:
        raise UserError(f"{path} holds several sets of Parquet files: {', '.join(configs[:30])}. Give the path of one.")
    whole = Listing([])
    for file in files:
        split = split_of_folder(file.parent, path) or split_named(re.sub(r"[-_]\d+(-of-.*)?$", "", file.stem))
        opener = partial(_open_local, file)
        linked = _Beside(request.audio_folder(file.parent))
        whole.add(parquet_rows(opener, request.name(file), split if path.is_dir() else None, linked, request))
    return whole


def read_saved(path: Path, request: Request) -> Listing:
    folders = [folder for folder, names in walk(path) if "state.json" in names]
    named = [folder for folder in folders if split_of_folder(folder, path)]
    chosen = named or folders
    unread = [Unread(request.name(folder), "the folder names no split") for folder in folders if folder not in chosen]
    whole = Listing([], unread=unread)
    for folder in chosen:
        whole.add(_saved_rows(folder, split_of_folder(folder, path), request))
    return whole


def parquet_rows(opener: Opener, source: str, split: str | None, linked: AudioStore, request: Request) -> Listing:
    """Read the text columns alone. A row group's audio is read when one of its rows is chosen."""
    import pyarrow.parquet as pq

    with opener() as file:
        table = pq.ParquetFile(file)
        sheet = choose_columns(table.schema_arrow, request.card, source)
        columns = sheet.headings
        audio, metadata = columns["audio"], table.metadata
        light = [name for role, name in columns.items() if role != "audio"]
        kind = table.schema_arrow.field(audio).type
        if pa.types.is_struct(kind) and "path" in kind.names:
            light.append(f"{audio}.path")
        elif kind in (pa.string(), pa.large_string()):
            light.append(audio)
        items = table.read(list(dict.fromkeys(light)), use_threads=False).to_pylist() if light else []

    def cells(group: int) -> Iterator[Any]:
        with opener() as file:
            table = pq.ParquetFile(file, metadata=metadata, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            for batch in table.iter_batches(_CLIPS_AT_ONCE, [group], [audio], use_threads=False):
                yield from batch.column(0).to_pylist()

    store = EmbeddedAudio(request.scratch, linked)
    places = [
        (block, index)
        for group in range(metadata.num_row_groups)
        for block in [store.add_block(partial(cells, group))]
        for index in range(metadata.row_group(group).num_rows)
    ]
    placed = zip(places, items or itertools.repeat({}), strict=False)
    return embedded_rows(placed, sheet, source, split, store, request)


def choose_columns(schema: pa.Schema, card: Card, place: str) -> Sheet:
    """The heading of each role's column. Embedded audio outranks a column of paths on its publisher's disk."""
    if not card.columns.audio:
        embedded = [
            field.name
            for field in schema
            if pa.types.is_struct(field.type) and {"bytes", "array"} & set(field.type.names)
        ]
        if choice := "audio" if "audio" in embedded else embedded[0] if len(embedded) == 1 else None:
            card = card.model_copy(update={"columns": card.columns.model_copy(update={"audio": choice})})
    found = {role: schema.names[index] for role, index in ColumnFinder(card).require(schema.names, place).items()}
    if schema.field(found["audio"]).type not in (pa.string(), pa.large_string()):
        # Beside embedded audio, times and channels say where the clip was cut from, unless the card names them.
        used = (*_EMBEDDED_ROLES, *card.columns.model_dump(exclude_none=True))
        found = {role: name for role, name in found.items() if role.removesuffix("_ms") in used}
    return Sheet(headings=found, unused=[name for name in schema.names if name not in found.values()])


def embedded_rows(
    items: Iterable[Item], sheet: Sheet, source: str, split: str | None, store: EmbeddedAudio, request: Request
) -> Listing:
    """`sheet` has its headings by the time the first item comes."""
    identities = []
    linking: dict[str, list[int]] = {}

    def records() -> Iterator[Record]:
        for number, ((block, index), item) in enumerate(items, 1):
            columns = sheet.headings
            cells = {role: cell_text(item.get(name)).strip() for role, name in columns.items() if role != "audio"}
            if split not in (None, "train"):
                cells.pop("split", None)
            link = item.get(columns["audio"])
            if isinstance(link, str) and link:
                linking.setdefault(link, []).append(number - 1)
            name = re.split(r"[/\\]", cell_text(link.get("path") if isinstance(link, dict) else link))[-1]
            identities.append((without_audio_suffix(name) or f"{source.removesuffix('.parquet')}-{number}", block))
            yield Record(number, cells | {"audio": f"{block}:{index}"})

    sheet.records = records()
    listing = sheet_rows(sheet, source, store, split, request)
    rows = list(listing.rows)
    for row, identity in zip(rows, identities, strict=True):
        row.id, row.block = identity
    for indices in linking.values():
        require_times(rows[index] for index in indices)
    # Every file of a data set has the same columns.
    listing.unread = [Unread(name.removeprefix(f"{source}, "), reason) for name, reason in listing.unread]
    return listing


class _Beside:
    """Links in a table's cells. Their base folder is settled by the first one followed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._store: AudioFolder | None = None

    def fetch(self, audio: str) -> Path:
        store = self._store or AudioFolder(self._folder, [audio])
        self._store = store if self._store or store.find(audio) else None
        return store.fetch(audio)


@contextmanager
def _open_local(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        try:
            yield file
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{path} is not a readable Parquet file ({error}). Download or copy it again.") from None


def _saved_rows(folder: Path, split: str | None, request: Request) -> Listing:
    import datasets

    try:
        table = datasets.load_from_disk(str(folder)).data.table
    except (OSError, ValueError, KeyError, IndexError, pa.ArrowException) as error:
        raise UserError(f"{folder} is not a complete saved data set ({error}). Save or copy it again.") from None
    source = request.name(folder) if folder != request.root else "dataset"
    sheet = choose_columns(table.schema, request.card, str(folder))
    columns = sheet.headings
    audio = table[columns["audio"]]
    light = {name: table[name] for name in columns.values() if name != columns["audio"]}
    if pa.types.is_struct(audio.type) and "path" in audio.type.names:
        light[columns["audio"]] = audio.flatten()[audio.type.names.index("path")]
    store = EmbeddedAudio(request.scratch, _Beside(request.audio_folder(folder)))

    def cell(index: int) -> list[Any]:
        return [audio[index].as_py()]

    # The table is memory-mapped, so each row can be a block of its own.
    places = [(store.add_block(partial(cell, index)), 0) for index in range(len(table))]
    items = pa.table(light).to_pylist() or itertools.repeat({})
    return embedded_rows(zip(places, items, strict=False), sheet, source, split, store, request)
