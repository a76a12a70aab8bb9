"""Data sets on the Hugging Face Hub. `datasets` resolves the card; only the chosen rows' audio is fetched."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from allograph.core.console import counted, progress, say, warn
from allograph.core.errors import UserError
from allograph.corpus.card import Request, card_path
from allograph.corpus.files import exists
from allograph.corpus.layouts.dataset import EmbeddedAudio, Item, Opener, choose_columns, embedded_rows, parquet_rows
from allograph.corpus.layouts.hub_files import CONVERTED, Clone, Repository, in_words, plain_hub_errors
from allograph.corpus.rows import Listing, Unread
from allograph.corpus.splitting.split_names import split_named
from allograph.corpus.tables.sheets import Sheet
from allograph.text.languages import base_language, subtags

if TYPE_CHECKING:
    from datasets import DatasetBuilder, IterableDataset

_CONVERTED_BRANCH = "refs/convert/parquet"
_CONVERTED_FILE = re.compile(r"(?P<config>[^/]+)/(?P<partial>partial-)?(?P<split>[^/]+?)(?:-part\d+)?/\d+\.parquet")
_CONVERTED_EARLY = re.compile(r"(?P<config>[^/]+)/(?P<partial>)[^/]*?-(?P<split>[^/-]+)(?:-\d+-of-\d+)?\.parquet")


@dataclass
class _Files:
    config: str | None
    by_split: dict[str, list[str]] = field(default_factory=dict)
    """Paths in the repository."""
    partial: set[str] = field(default_factory=set)
    builder: "DatasetBuilder | None" = None
    """For any format but Parquet."""


def read(card_file: Path, request: Request) -> Listing:
    card = request.card
    place = f"{card_file}: {card.hub}"
    local = card_path(card_file.parent, card.hub or "", request.lang)
    store = Clone(local, place) if exists(local) and local.is_dir() else Repository(card, request.scratch, place)
    files = _converted_files(store, request, place) or _resolved_files(store, request, place)
    splits = _splits(list(files.by_split), request, place)
    chosen = [given for _, given in splits]

    whole = Listing([], public=store.is_public)
    whole.unread += [
        Unread(f"split {name}", "not among the card's `splits`") for name in files.by_split if name not in chosen
    ]
    if isinstance(store, Repository):
        note = f"Read from {card.hub}{f' ({files.config})' if files.config else ''} at revision {store.commit}."
        (whole.notes if store.is_public else whole.private_notes).append(note)
    if cut := sorted(files.partial.intersection(chosen)):
        note = f"The Hub converted only the first 5 GB of {', '.join(cut)}, so scores are not those of the whole set."
        warn(note)
        whole.notes.append(note)
    if files.builder:
        _add_streamed(whole, files.builder, splits, store, request)
    else:
        paths = [(split, path) for split, given in splits for path in files.by_split[given]]
        for split, path in progress(paths, "Reading transcripts", unit="file"):
            whole.add(parquet_rows(partial(store.open, path), path, split, store, request))
        if isinstance(store, Repository):
            _say_size([partial(store.open, path) for _, path in paths], store)
    whole.unread = list(dict.fromkeys(whole.unread))
    return whole


def _converted_files(store: Clone | Repository, request: Request, place: str) -> _Files | None:
    """The Hub's own conversion has a folder for each config. `datasets` would take them all for one, `default`."""
    paths = [path for path in store.paths if path.endswith(".parquet")]
    # A commit of that branch is known by its files.
    is_commit = all(map(_CONVERTED_FILE.fullmatch, paths)) and "README.md" not in store.paths
    found = [match for path in paths if (match := _CONVERTED_FILE.fullmatch(path) or _CONVERTED_EARLY.fullmatch(path))]
    if not found or not (is_commit or request.card.revision == _CONVERTED_BRANCH):
        return None
    files = _Files(_folder_of_config(sorted({match["config"] for match in found}), request, place))
    for match in sorted((match for match in found if match["config"] == files.config), key=lambda match: match[0]):
        files.by_split.setdefault(match["split"], []).append(match[0])
        if match["partial"]:
            files.partial.add(match["split"])
    return files


def _folder_of_config(folders: list[str], request: Request, place: str) -> str:
    config = _config(request, place)
    if config in folders or config not in (None, "default"):
        fitting = [folder for folder in folders if folder == config]
    else:
        exact = [folder for folder in folders if subtags(folder) == subtags(request.lang)]
        related = [folder for folder in folders if base_language(folder) == base_language(request.lang)]
        fitting = exact or related or folders
    if len(fitting) != 1:
        raise UserError(f"{place} needs one of these as `config` in the card: {', '.join(fitting or folders)}.")
    return fitting[0]


def _resolved_files(store: Clone | Repository, request: Request, place: str) -> _Files:
    import datasets

    # Both would contact hosts other than the Hub, and neither is needed.
    datasets.config.USE_PARQUET_EXPORT = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    config = _config(request, place)
    with plain_hub_errors(place):
        builder = datasets.load_dataset_builder(store.name, config, revision=store.commit)
    urls = builder.config.data_files or {}
    by_split = {str(split): [url.removeprefix(store.root) for url in urls[split]] for split in urls}
    return _Files(config, by_split, builder=None if builder.name == "parquet" else builder)


def _config(request: Request, place: str) -> str | None:
    configs, lang = request.card.config, request.lang
    if not isinstance(configs, dict):
        return configs and configs.replace("{lang}", lang)
    if lang in configs.values():
        return lang
    if config := configs.get(lang) or configs.get(base_language(lang)):
        return config
    raise UserError(
        f'{place} has no config for lang "{lang}" in the card. Add one under `config`, or use: {", ".join(configs)}.'
    )


def _splits(available: list[str], request: Request, place: str) -> list[tuple[str | None, str]]:
    """Pairs of our split and the data set's."""
    pairs: list[tuple[str | None, str]]
    if request.card.splits:
        pairs = [(ours, given.strip()) for ours, names in request.card.splits.items() for given in names.split("+")]
    else:
        pairs = [(split_named(given), given) for given in available if split_named(given) or len(available) == 1]
    missing = [given for _, given in pairs if given not in available]
    if missing or not pairs:
        problem = f'has no split "{missing[0]}"' if missing else "has no split with a usual name"
        advice = " For a part of a split, set data.train_seconds." if missing and "[" in missing[0] else ""
        raise UserError(f"{place} {problem}. Under `splits` in the card, use: {', '.join(available)}.{advice}")
    return pairs


def _say_size(files: list[Opener], store: Repository) -> None:
    import pyarrow.parquet as pq

    sizes = []
    for opener in files:
        with opener() as file:
            metadata = pq.read_metadata(file)
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            sizes.append(sum(group.column(index).total_compressed_size for index in range(group.num_columns)))
    groups = f"{counted(len(sizes), 'row group')} of up to {in_words(max(sizes, default=0))}"
    say(
        f"{store.title}: at most {in_words(sum(sizes))} will be fetched, in {groups}. "
        f"A budget spares only the groups from which it takes no clip. {store.kept()}"
    )


def _add_streamed(
    whole: Listing,
    builder: "DatasetBuilder",
    splits: list[tuple[str | None, str]],
    store: Clone | Repository,
    request: Request,
) -> None:
    if builder.name in ("webdataset", "arrow") and isinstance(store, Repository):
        urls = builder.config.data_files
        paths = {given: [url.removeprefix(store.root) for url in urls[given]] for _, given in splits}
        size = in_words(sum(map(store.size, itertools.chain(*paths.values()))))
        warn(f"{store.title} keeps its text and audio together, so all {size} are fetched. {CONVERTED}. {store.kept()}")
        builder.config.data_files = {
            given: [str(store.fetch_whole(path)) for path in members] for given, members in paths.items()
        }
    # With threads, `datasets` would fetch and decode every clip of an audio folder as it goes by.
    builder.config.decode_num_threads = 0
    for split, given in splits:
        with plain_hub_errors(store.place):
            whole.add(_streamed_rows(builder.as_streaming_dataset(given), given, split, store, request))


def _streamed_rows(
    dataset: "IterableDataset", given: str, split: str | None, linked: Clone | Repository, request: Request
) -> Listing:
    """Linked audio is fetched when chosen; embedded audio has to be unpacked as it goes by."""
    store, sheet = EmbeddedAudio(request.scratch, linked), Sheet()

    def items() -> Iterator[Item]:
        # Without features and in Arrow form, audio cells come as they are stored, and need no torchcodec.
        stored = dataset.with_format("arrow")
        stored.info.features = None
        for table in progress(stored.iter(batch_size=1), f"Reading {given}", unit="row"):
            if not sheet.headings:
                found = choose_columns(table.schema, request.card, f"{request.card.hub}, {given}")
                sheet.headings, sheet.unused = found.headings, found.unused
            (item,) = table.to_pylist()
            block, audio = store.add_block(list), sheet.headings["audio"]
            store.unpack(block, [item[audio]])
            if isinstance(item[audio], bytes):
                del item[audio]
            yield (block, 0), item

    return embedded_rows(items(), sheet, given, split, store, request)
