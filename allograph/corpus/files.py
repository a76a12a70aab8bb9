"""Find a corpus's files, also where its lists were written on another machine."""

import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from allograph.audio.suffixes import AUDIO_SUFFIXES, is_audio
from allograph.corpus.splitting.split_names import split_named

_AUDIO_FOLDERS = ("clips", "wavs", "wav", "audio", "audios", "sph", "media", "recordings")
_PARENTS = 6
_SAMPLE = 20
_GIVEN_NAME = re.compile(r"(?i)(?<![^\W\d_])(dev|val)(?![^\W\d_])")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|~/")


def is_absolute(audio: str) -> bool:
    """Whether the path is absolute on any kind of machine."""
    return bool(_ABSOLUTE.match(_portable(audio)))


def path_parts(audio: str) -> list[str]:
    """Without what differs between two machines' ways to write one path."""
    return [part for part in _folded(_portable(audio)).split("/") if part not in ("", ".")]


def recordings_among(names: Iterable[str]) -> dict[str, str]:
    """Each recording's file by its stem; the best, where it is there in several formats."""
    ranked = sorted(filter(is_audio, names), key=lambda name: -AUDIO_SUFFIXES.index(name[name.rindex(".") :].lower()))
    return {without_audio_suffix(name): name for name in ranked}


def recording_of_name(folder: Path, stem: str) -> str | None:
    """Asks for each format, since listing the folder for each of its files would take quadratic time."""
    names = (stem + form for suffix in ("", *AUDIO_SUFFIXES) for form in (suffix, suffix.upper()))
    return next((name for name in names if is_audio(name) and exists(folder / name)), None)


def without_audio_suffix(name: str) -> str:
    return name.rpartition(".")[0] if is_audio(name) else name


def exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises on a name that is too long)


def walk(
    folder: Path,
    is_leaf: Callable[[Path], bool] = lambda _: False,
    skipped: Callable[[Path, list[str]], Collection[str]] = lambda *_: (),
) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its file names, sorted, without hidden files and what editors and archivers leave.

    `is_leaf` is asked after a folder has been yielded, and `skipped` names sub-folders to leave out of a folder with
    these files. Both spare listing a million clips.
    """
    seen = set()
    for parent, folders, found in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        names = sorted(name for name in found if not name.startswith((".", "~$")))
        left_out = skipped(Path(parent), names)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")) and name not in left_out)
        yield Path(parent), names
        if is_leaf(Path(parent)):
            folders.clear()


def files_ending(path: Path, *endings: str) -> list[Path]:
    if path.is_file():
        return [path]
    return [folder / name for folder, names in walk(path) for name in names if name.lower().endswith(endings)]


def split_of_folder(folder: Path, root: Path) -> str | None:
    """The split that a folder between the corpus's root and `folder` is named for."""
    found = split_folder(folder, root)
    return split_named(found.name) if found else None


def split_folder(folder: Path, root: Path) -> Path | None:
    """The highest folder between the corpus's root and `folder` that stands for a split."""
    for part in folder.relative_to(root).parts if folder.is_relative_to(root) else ():
        root /= part
        if split_among(part, _sub_folders(root.parent)):
            return root
    return None


def without_split(folder: Path, root: Path) -> tuple[str, ...]:
    """The names of the folders between the corpus's root and `folder`, but for the one that stands for a split."""
    parts = folder.relative_to(root).parts
    found = split_folder(folder, root)
    depth = len(found.relative_to(root).parts) if found else 0
    return tuple(part for number, part in enumerate(parts, 1) if number != depth)


def split_among(name: str, neighbours: Iterable[str]) -> str | None:
    """The split that a folder, table or sheet is named for. Dev and Val are people, unless their neighbours say no."""
    split = split_named(name)
    if not split or not _GIVEN_NAME.search(name):
        return split
    beside = set(map(split_named, neighbours))
    return split if beside - {None, "valid"} or (None not in beside and name.islower()) else None


def _sub_folders(folder: Path) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from (entry.name for entry in entries if entry.is_dir() and not entry.name.startswith("."))


class AudioFolder:
    """The audio that one list points to.

    One folder is the base of all its relative paths. Trying several for each row could give a missing file's
    transcript the audio of a namesake elsewhere.
    """

    def __init__(self, folder: Path, examples: Iterable[str] = ()) -> None:
        folder = Path(os.path.normpath(folder.absolute()))
        self._listings: dict[Path, dict[str, str]] = {}
        self._bases = [
            folder,
            *(folder / name for name in _AUDIO_FOLDERS),
            *folder.parents[:_PARENTS],
            *(folder.parent / name for name in _AUDIO_FOLDERS),
        ]
        self._base = folder
        sample = list(map(_portable, itertools.islice(examples, _SAMPLE)))
        relative = [name for name in sample if not _ABSOLUTE.match(name)]
        most = 0
        for base in filter(os.path.isdir, self._bases):
            found = sum(self._existing(base / name) is not None for name in relative)
            if found > most:
                self._base, most = base, found
            if 2 * most >= len(relative):
                break
        moves = Counter(filter(None, (self._move(name) for name in sample if _ABSOLUTE.match(name))))
        self._usual_move = moves.most_common(1)[0][0] if moves else None

    def fetch(self, audio: str) -> Path:
        return self.find(audio) or self._base / _portable(audio)

    def plain_path(self, audio: str) -> str:
        """Where the file is if its path is right as written. The disk is not asked."""
        return os.path.normpath(os.path.join(self._base, _portable(audio)))  # noqa: PTH118 (ten times as fast)

    def find(self, audio: str) -> Path | None:
        name = _portable(audio)
        if not _ABSOLUTE.match(name):
            return self._existing(self._base / name)
        move = self._usual_move if self._usual_move and name.startswith(self._usual_move[0]) else self._move(name)
        return self._existing(move[1] / name.removeprefix(move[0])) if move else None

    def _move(self, name: str) -> tuple[str, Path] | None:
        """The start of an absolute path, and the folder that stands for it on this machine."""
        prefix, root = ("~/", Path.home()) if name.startswith("~/") else ("", Path())
        if self._existing(root / name.removeprefix(prefix)):
            return prefix, root
        parts = name.split("/")
        for first in range(max(1, len(parts) - _PARENTS), len(parts)):
            tail = "/".join(parts[first:])
            for base in self._bases:
                # A bare file name far up the tree would be a coincidence.
                if ("/" in tail or base not in self._bases[0].parents) and self._existing(base / tail):
                    return name.removesuffix(tail), base
        return None

    def _existing(self, path: Path) -> Path | None:
        """The file itself, or one that differs only in case, Unicode form or audio format."""
        try:
            if path.is_file():
                return path
            folder = self._folder(path.parent)
            if folder is None:
                return None
            stem = path.stem if is_audio(path.name) else path.name
            names = (path.name, *(stem + suffix for suffix in AUDIO_SUFFIXES))
            namesakes = filter(None, (self._namesake(folder, name) for name in names))
            return next(filter(Path.is_file, namesakes), None)
        except (OSError, ValueError, RecursionError):
            return None

    def _folder(self, path: Path) -> Path | None:
        if path.is_dir():
            return path
        parent = self._folder(path.parent) if path != path.parent else None
        return self._namesake(parent, path.name) if parent else None

    def _namesake(self, folder: Path, name: str) -> Path | None:
        if folder not in self._listings:
            listing: dict[str, str] = {}
            for entry in os.listdir(folder):  # noqa: PTH208
                key = entry if entry == _folded(entry) else _folded(entry)
                # Two names that fold alike are different recordings, and neither stands in for a third.
                listing[key] = "" if key in listing else entry
            self._listings[folder] = listing
        found = self._listings[folder].get(_folded(name))
        return folder / found if found else None


def _portable(audio: str) -> str:
    if audio.startswith("file:"):
        audio = re.sub(r"^file:/*(?:/(?=[A-Za-z]:)|(?=/))", "", unquote(audio))
    return audio.replace("\\", "/")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
