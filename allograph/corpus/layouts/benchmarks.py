"""The lists of well-known benchmarks: LibriSpeech's and Zeroth's `.trans.txt`, and NIST's STM, as in TED-LIUM."""

import re
from collections.abc import Iterator
from pathlib import Path

from allograph.core.textfiles import read_lines, read_pairs
from allograph.corpus.card import Request
from allograph.corpus.files import AudioFolder, files_ending, split_of_folder
from allograph.corpus.rows import MALFORMED, Listing, Row
from allograph.corpus.tables.cells import seconds_in

_CHANNELS = {"a": 0, "1": 0, "b": 1, "2": 1}
# A label such as <o,f0,male> or <O> is not one of the transcript's tags, such as <unk>.
_LABEL = re.compile(r"<(?:[^<>\s]*,[^<>\s]*|\w?|NA)>\s*")


def read_librispeech(path: Path, request: Request) -> Listing:
    return Listing(_librispeech_rows(path, request))


def _librispeech_rows(path: Path, request: Request) -> Iterator[Row]:
    for listing in files_ending(path, ".trans.txt"):
        store, source = AudioFolder(listing.parent), request.name(listing)
        split = split_of_folder(listing.parent, path)
        if split and re.fullmatch(r"test_\d+", split):
            # Zeroth's test_data_01 is the whole test set.
            split = "test"
        for number, name, text in read_pairs(listing, request.card.encoding):
            yield Row(source, number, store, f"{name}.flac", text, re.split("[-_]", name)[0], split)


def read_stm(path: Path, request: Request) -> Listing:
    files = files_ending(path, ".stm")
    rows = [row for file in files for row in _stm_rows(file, split_of_folder(file.parent, path), request)]
    return Listing(rows, cleanup="tedlium")


def _stm_rows(file: Path, split: str | None, request: Request) -> Iterator[Row]:
    lines = [(number, line.split(maxsplit=5)) for number, line in read_lines(file, request.card.encoding)]
    lines = [(number, fields) for number, fields in lines if fields and not fields[0].startswith(";;")]
    store = AudioFolder(request.audio_folder(file.parent), dict.fromkeys(fields[0] for _, fields in lines))
    source = request.name(file)
    for number, fields in lines:
        row = Row(source, number, store, fields[0], "".join(fields[5:]), split=split)
        if label := _LABEL.match(row.text):
            row.text = row.text[label.end() :]
        try:
            if len(fields) < 5:
                raise ValueError("an STM line has a recording, a channel, a speaker, a start, an end and the text.")
            row.channel, row.speaker = _CHANNELS.get(fields[1].lower()), fields[2]
            row.start, row.end = seconds_in(fields[3]), seconds_in(fields[4])
        except ValueError as error:
            row.drop(MALFORMED, str(error))
        if "ignore_time_segment_in_scoring" in row.text.lower():
            row.drop("not to be scored", "the corpus marks this stretch as ignored.")
        yield row
