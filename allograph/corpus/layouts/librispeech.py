"""LibriSpeech and Zeroth trees: a `.trans.txt` in each folder of utterances."""

import re
from collections.abc import Iterator
from pathlib import Path

from allograph.core.textfiles import read_pairs
from allograph.corpus.card import Request
from allograph.corpus.reading.files import AudioFolder, files_ending, split_of_folder
from allograph.corpus.rows import Listing, Row


def read(path: Path, request: Request) -> Listing:
    return Listing(_rows(path, request))


def _rows(path: Path, request: Request) -> Iterator[Row]:
    for listing in files_ending(path, ".trans.txt"):
        store, source = AudioFolder(listing.parent), request.name(listing)
        split = split_of_folder(listing.parent, path)
        if split and re.fullmatch(r"test_\d+", split):
            # Zeroth's test_data_01 is the whole test set.
            split = "test"
        for number, name, text in read_pairs(listing, request.card.encoding):
            yield Row(source, number, store, f"{name}.flac", text, re.split("[-_]", name)[0], split)
