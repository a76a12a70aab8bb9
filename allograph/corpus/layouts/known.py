"""The layouts that allograph reads. A new one needs a line here."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from allograph.annotation.fieldwork import is_timed_toolbox
from allograph.corpus.card import Request
from allograph.corpus.layouts import (
    annotations,
    benchmarks,
    common_voice,
    dataset,
    kaldi,
    lhotse,
    loose_files,
)
from allograph.corpus.rows import Listing

Recogniser = Callable[[Path, list[str]], bool]
"""Whether a folder with these file names is in a layout."""


class ListLayout(NamedTuple):
    """Lists that say what the corpus is. The reader is given the corpus's folder, or one file."""

    recognises: Recogniser
    read: Callable[[Path, Request], Listing]
    companions: re.Pattern[str] | None = None
    """The files beside the lists that belong to them, though no row comes from there."""
    stands_alone: bool = False
    """Its audio cannot be matched with other transcripts' recordings, so nothing is read together with it."""


class FileLayout(NamedTuple):
    """A file for each recording. The reader is given the files, and the corpus's folder."""

    suffixes: tuple[str, ...]
    read: Callable[[Sequence[Path], Path, Request], Listing]


def _ending(*endings: str) -> Recogniser:
    return lambda _, names: any(name.lower().endswith(endings) for name in names)


# Where a folder, or a recording, fits several layouts, the first wins.
LISTS = {
    "common_voice": ListLayout(common_voice.recognises, common_voice.read, common_voice.COMPANIONS, stands_alone=True),
    "lhotse": ListLayout(lhotse.recognises, lhotse.read, lhotse.COMPANIONS),
    "kaldi": ListLayout(kaldi.recognises, kaldi.read, re.compile(r"[^.]+|.*\.(scp|ark)")),
    "saved_dataset": ListLayout(dataset.is_saved, dataset.read_saved, re.compile(r".*\.(arrow|json)"), True),
    "parquet": ListLayout(_ending(".parquet"), dataset.read_parquet, stands_alone=True),
    "librispeech": ListLayout(_ending(".trans.txt"), benchmarks.read_librispeech),
    "stm": ListLayout(_ending(".stm"), benchmarks.read_stm),
}
ANNOTATIONS = {
    "elan": FileLayout((".eaf",), annotations.read_annotated),
    "textgrid": FileLayout((".textgrid",), annotations.read_annotated),
    "flextext": FileLayout((".flextext",), annotations.read_annotated),
    "toolbox": FileLayout((".tbt", ".sht"), annotations.read_annotated),
    "chat": FileLayout((".cha",), annotations.read_annotated),
    "transcriber": FileLayout((".trs",), annotations.read_annotated),
}
FILES = ANNOTATIONS | {
    "subtitles": FileLayout(annotations.SUBTITLES, annotations.read_subtitles),
    "text_files": FileLayout(loose_files.SUFFIXES, loose_files.read_with_texts),
}
LAYOUTS = ("demo", "common_voice", "manifest", *list(LISTS)[1:], *FILES, "audio_files")
FILE_SUFFIXES = tuple(suffix for layout in FILES.values() for suffix in layout.suffixes)


def list_layout(folder: Path, names: list[str]) -> str | None:
    return next((name for name, layout in LISTS.items() if layout.recognises(folder, names)), None)


def file_layout(path: Path, encoding: str | None) -> str | None:
    name = path.name.lower()
    if name.endswith(".txt") and is_timed_toolbox(path, encoding):
        return "toolbox"
    return next((layout for layout, known in FILES.items() if name.endswith(known.suffixes)), None)
