"""The files under a corpus's folder, and why each was not read."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from allograph.annotation.provenance import SUFFIX
from allograph.corpus.card import Request
from allograph.corpus.files import (
    AudioFolder,
    is_audio,
    recordings_among,
    split_folder,
    walk,
    without_audio_suffix,
)
from allograph.corpus.layouts.common_voice import clip_folders
from allograph.corpus.rows import Row, Unread, storable
from allograph.corpus.splitting.split_names import split_named
from allograph.corpus.tables.formats import TABLE_SUFFIXES

_NO_DATA = re.compile(
    r"(?is)(read ?me|licen[cs]e|copying|changelog)([._ -].*)?|(source|notes)\.txt|thumbs\.db|desktop\.ini|"
    r".*\.(md|ya?ml|pfsx|eaf\.\d+|jpe?g|png|gif|svg|py|sh|praat|ipynb|dvc|lock|log|md5|sha\d+|pkf|sfk|reapeaks)"
)
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar", ".tar.bz2", ".tar.xz")


class Tree:
    def __init__(self, root: Path, request: Request) -> None:
        self.root = root
        self.folders = dict(walk(root, skipped=clip_folders))
        """Each with its file names, parents first."""
        self.wants_audio_alone = not request.card.transcripts or request.card.layout == "audio_files"
        self._request = request
        self._recordings = {key for _, name, key in self._files() if is_audio(name)}
        self._accounted: set[str] = set()
        self._reasons: dict[str, str] = {}

    def recordings_of(self, rows: Iterable[Row]) -> dict[Row, str]:
        """The absolute path of each row's recording, for those that have one."""
        found: dict[Row, str] = {}
        searched: dict[tuple[AudioFolder, str], Path | None] = {}
        for row in rows:
            if not row.audio or not isinstance(row.store, AudioFolder):
                continue
            if (plain := row.store.plain_path(row.audio)) in self._recordings:
                found[row] = plain
                continue
            if (row.store, row.audio) not in searched:
                searched[row.store, row.audio] = row.store.find(row.audio)
            if (path := searched[row.store, row.audio]) and not path.name.lower().endswith((".txt", ".lab")):
                found[row] = key_of(path)
        return found

    def account_for(self, files: Iterable[Path | str]) -> None:
        self._accounted.update(file if isinstance(file, str) else key_of(file) for file in files)

    def explain(self, files: Iterable[Path], reason: str) -> None:
        """For those of the files that turn out not to be read. The first reason stands."""
        for file in files:
            self._reasons.setdefault(key_of(file), reason)

    def untranscribed(self) -> list[Path]:
        """The recordings that nothing accounts for, each in its best format."""
        stems = {without_audio_suffix(key) for key in self._accounted if is_audio(key)}
        return [
            folder / name
            for folder, names in self.folders.items()
            for prefix in [key_of(folder) + os.sep]
            for stem, name in sorted(recordings_among(names).items())
            if prefix + stem not in stems
        ]

    def untranscribed_folders(self) -> set[Path]:
        """Those with recordings in or below them, of which nothing accounts for any."""
        with_audio: set[Path] = set()
        transcribed: set[Path] = set()
        for folder, names in self.folders.items():
            if keys := [key_of(folder / name) for name in names if is_audio(name)]:
                with_audio.update([folder, *folder.parents])
                transcribed.update([] if self._accounted.isdisjoint(keys) else [folder, *folder.parents])
        return with_audio - transcribed

    def split_folder_notes(self, rows: Iterable[Row]) -> list[str]:
        """Where only some folders have a split's name, one may be a speaker's or a session's."""
        splits = {row.file: row.split for row in rows if not row.reason}
        if all(splits.values()) or self._request.card.splits:
            return []
        taken: set[str] = set()
        passed: set[str] = set()
        for folder in {(self._request.root / file).parent for file in splits} & self.folders.keys():
            if found := split_folder(folder, self.root):
                taken.add(self._request.name(found))
            else:
                passed.update(filter(split_named, folder.relative_to(self.root).parts))
        notes = {
            "These folders were taken for splits: {}. Rename any that is a speaker or a session.": taken,
            "These folders were taken for people's names: {}. For a split, rename one to valid.": passed,
        }
        return [note.format(", ".join(sorted(names)[:10])) for note, names in notes.items() if names]

    def unread(self) -> list[Unread]:
        stems = {without_audio_suffix(key) for key in self._accounted if is_audio(key)}
        return [
            Unread(storable(self._request.name(folder / name)), self._reasons.get(key) or _usual_reason(key, stems))
            for folder, name, key in self._files()
            if key not in self._accounted and may_be_data(name)
        ]

    def _files(self) -> Iterator[tuple[Path, str, str]]:
        for folder, names in self.folders.items():
            prefix = key_of(folder) + os.sep
            yield from ((folder, name, prefix + name) for name in names)


def may_be_data(name: str) -> bool:
    return is_audio(name) or not (name.endswith(SUFFIX) or _NO_DATA.fullmatch(name))


def key_of(path: Path) -> str:
    """A million strings take far less time and memory than as many paths."""
    return os.path.abspath(path)  # noqa: PTH100 (links are not followed, as they are not by AudioFolder)


def _usual_reason(file: str, read_stems: set[str]) -> str:
    name = file.lower()
    if is_audio(name):
        is_copy = without_audio_suffix(file) in read_stems
        return "the recording was read in another format" if is_copy else "no transcript names this recording"
    if name.endswith(_ARCHIVES):
        return "an archive, which has to be unpacked"
    if name.endswith((".txt", ".lab")):
        return "no recording has its name"
    if name.endswith(TABLE_SUFFIXES):
        return "not the table that lists the clips"
    return "not a kind of file that allograph reads"
