"""The folder that is being edited: its recordings, what the editor remembers of it, and what lies outside it."""

import os
import threading
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import regex
from pydantic import BaseModel

from allograph.annotation import files
from allograph.annotation.document import merged
from allograph.annotation.provenance import beside
from allograph.annotation.tiers import AmbiguousTiers
from allograph.annotation.transcript import Segment, State
from allograph.audio.files import SAMPLE_RATE
from allograph.audio.suffixes import is_audio
from allograph.audio.vad import spoken_utterances
from allograph.core.errors import UserError
from allograph.core.storage import digest, write_bytes, write_text
from allograph.corpus.files import recordings_among
from allograph.editor.guard import Refusal
from allograph.editor.lines import Line
from allograph.editor.recording import Recording, linked_names
from allograph.editor.sound import Sound
from allograph.editor.tasks import Answer, Progress
from allograph.rounds.history import HOME, History

_OPEN_RECORDINGS = 6
_MOST_WORDS = 20_000
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}'’]+")
# What the usual keyboards of Russian, Greek, Arabic and Hebrew have, and scripts of too many signs for a palette.
_ON_KEYBOARDS = regex.compile(r"[\x00-\x7fа-яёα-ωء-يא-ת\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}]")


class Memory(BaseModel):
    """Conveniences only, so a file that cannot be read is passed over."""

    port: int = 0
    last: str | None = None
    places: dict[str, float] = {}
    tiers: list[str] = []


class _Summary(NamedTuple):
    version: str
    row: Answer
    words: Counter[str]


class Folder:
    """Recordings are named by their path within it, with forward slashes."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise UserError(f"{root} is not a folder. Name the folder that holds the recordings, or make an empty one.")
        self.root = root.resolve()
        self.id = digest(self.root)
        self._lock = threading.Lock()
        self._summaries: dict[str, _Summary] = {}
        self._others: dict[str, Path] = {}
        self._open: dict[object, Recording] = {}
        self.memory = Memory()
        with suppress(OSError, ValueError):
            self.memory = Memory.model_validate_json(self.own("memory.json").read_bytes())
        # What is kept here is made from the user's recordings and words.
        write_bytes(self.own(".gitignore"), b"*\n")
        self.names()

    def inside(self, path: Path) -> Path:
        if not Path(os.path.realpath(path)).is_relative_to(self.root):
            raise Refusal("outside", name=os.path.relpath(path, self.root))
        return path

    def own(self, name: str) -> Path:
        return self.inside(self.root / HOME / "editor" / name)

    def remember(self, **changes: object) -> None:
        with self._lock:
            self.memory = self.memory.model_copy(update=changes)
            write_text(self.own("memory.json"), self.memory.model_dump_json())

    @property
    def history(self) -> History:
        """An empty one if it cannot be read, since correcting does not need it, and Learn names the cause."""
        with suppress(UserError, OSError):
            return _history(self.root, (self.root / HOME / "history.json").stat().st_mtime_ns)
        return History(self.root)

    @property
    def tiers(self) -> tuple[str, ...]:
        """Those that the user chose as the transcript, here or for `update`."""
        return tuple(dict.fromkeys([*self.history.tiers, *self.memory.tiers]))

    def name_of(self, path: Path | str) -> str:
        return (self.root / path).relative_to(self.root).as_posix()

    def names(self) -> list[str]:
        """Where a recording is there in several formats, the best. Links to folders are not followed."""
        recordings: list[Path] = []
        unmatched: list[Path] = []
        for parent, folders, found in os.walk(self.root):
            folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
            visible = [name for name in found if not name.startswith(".")]
            by_stem = recordings_among(visible)
            recordings += [Path(parent, name) for name in by_stem.values()]
            unmatched += [
                Path(parent, name) for name in visible if name.lower().endswith(".eaf") and name[:-4] not in by_stem
            ]
        self._others = self._linked(recordings, sorted(unmatched))
        return sorted(map(self.name_of, recordings), key=_in_natural_order)

    def _linked(self, recordings: list[Path], unmatched: list[Path]) -> dict[str, Path]:
        """The ELAN files that have another name or folder than their recording, which they link to."""
        by_stem: dict[str, list[Path]] = {}
        for audio in recordings:
            by_stem.setdefault(audio.stem.lower(), []).append(audio)
        linked: dict[str, Path] = {}
        for path in unmatched:
            with suppress(UserError, OSError):
                for stem in _linked_stems(self.inside(path), path.stat().st_mtime_ns):
                    namesakes = by_stem.get(stem, [])
                    nearest = max(namesakes, key=lambda audio: len(os.path.commonpath([audio, path])), default=None)
                    linked |= {self.name_of(nearest): path} if nearest else {}
        return linked

    def audio(self, name: str) -> Path:
        path = self.root / name
        is_plain = is_audio(name) and "\0" not in name and not any(part.startswith(".") for part in name.split("/"))
        if not is_plain or not path.is_relative_to(self.root) or not os.path.isfile(self.inside(path)):  # noqa: PTH113
            raise Refusal("notHere", 404, name=name)
        return path

    def readable(self) -> list[Path]:
        """The recordings, less those that are links out of the folder or whose transcripts are."""
        found = []
        for name in self.names():
            with suppress(Refusal):
                audio = self.recording(name, keep=False).audio
                self._other_transcript(audio)
                found.append(audio)
        return found

    def seconds(self, audio: Path) -> float:
        """0 if it is not known."""
        with suppress(UserError, OSError):
            return self.sound(self.name_of(audio)).seconds
        return 0

    def sound(self, name: str) -> Sound:
        return Sound(self.audio(name), name, self.own("sound"))

    def recording(self, name: str, keep: bool = True) -> Recording:
        """`keep` holds its file in memory, for a recording that is being corrected."""
        audio = self.audio(name)
        own = [audio.with_suffix(suffix) for suffix in (".eaf", ".EAF")]
        path = next(filter(os.path.lexists, own), None) or self._others.get(name) or own[0]
        for written in (path, beside(path), path.resolve().with_name(files.PREVIOUS)):
            self.inside(written)
        key = audio, path, self.tiers
        with self._lock:
            recording = self._open.get(key) or Recording(audio, path, self.own("journals"), self.name_of(path), key[2])
            if keep:
                others = [item for item in self._open.items() if item[0] != key]
                self._open = dict([*others, (key, recording)][-_OPEN_RECORDINGS:])
        return recording

    def prepare(self, name: str, progress: Progress) -> None:
        """Make the peaks, and an ELAN file if there is none: from another transcript, or of empty lines."""
        sound, recording = self.sound(name), self.recording(name)
        if recording.path.exists():
            return sound.prepare(progress)
        # Finding the speech takes most of the time.
        sound.prepare(lambda done: progress(done / 4))
        if other := self._other_transcript(recording.audio):
            segments = [s._replace(tier="") for s in files.read(other, self.tiers).segments if s.text.strip()]
            return recording.create(_without_overlaps(segments))
        pieces = spoken_utterances(sound.blocks(lambda done: progress((1 + 3 * done) / 4)))
        spans = (
            (round(start / SAMPLE_RATE, 3), round((start + len(samples)) / SAMPLE_RATE, 3)) for start, samples in pieces
        )
        return recording.create([Segment(start, end, "", state=State.EMPTY) for start, end in spans])

    def _other_transcript(self, audio: Path) -> Path | None:
        suffixes = (form for suffix in files.FORMATS for form in (suffix, suffix.upper()))
        namesakes = map(audio.with_suffix, [".TextGrid", *suffixes])
        return next(map(self.inside, filter(os.path.exists, namesakes)), None)

    def summary(self, name: str) -> Answer:
        """The recording's row in the list, with the cause if it cannot be read."""
        return self._summary(name).row

    def _summary(self, name: str) -> _Summary:
        try:
            sound, recording = self.sound(name), self.recording(name, keep=False)
            version = digest(sound.peaks, sound.peaks.exists(), recording.version, self.tiers)
            if name not in self._summaries or self._summaries[name].version != version:
                lines = list(recording.lines()) if recording.path.exists() else []
                checked = [line for line in lines if line.state == "checked"]
                row = {"name": name, "seconds": sound.seconds, "lines": len(lines)}
                row["checked"] = _seconds(checked) / (_seconds(lines) or 1)
                row["conflicts"] = len(recording.conflicts()) if lines else 0
                words = Counter(
                    word for line in checked for word in _WORD.findall(unicodedata.normalize("NFC", line.text))
                )
                self._summaries[name] = _Summary(version, row, words)
            return self._summaries[name]
        except AmbiguousTiers:
            return _Summary("", {"name": name, "error": {"key": "tiersUnknown"}}, Counter())
        except (UserError, OSError) as error:
            return _Summary("", {"name": name, "error": self.explained(error)}, Counter())

    def explained(self, error: Exception) -> Answer:
        """An error as the page shows it. Files are named as they are in the list."""
        if isinstance(error, Refusal):
            return {"key": error.key, "values": error.values}
        message = f"{error.filename or self.root.name}: {error.strerror}." if isinstance(error, OSError) else str(error)
        explained: Answer = {"message": message.replace(f"{self.root}{os.sep}", "")}
        if isinstance(error, AmbiguousTiers):
            explained["tiers"] = [{"name": name, "example": text} for name, text in error.choices.items()]
        return explained

    def vocabulary(self) -> Answer:
        """The words that people have written in this folder, and those of their letters that keyboards lack."""
        words: Counter[str] = Counter()
        for name in self.names():
            words.update(self._summary(name).words)
        for word in [word for word in words if word != word.lower() and word.lower() in words]:
            words[word.lower()] += words.pop(word)
        letters = Counter(letter for word in words for letter in word.lower())
        special = [letter for letter, _ in letters.most_common() if not _ON_KEYBOARDS.match(letter)]
        return {"words": dict(words.most_common(_MOST_WORDS)), "letters": special}

    def each(self, name: str | None, work: Callable[[str, Recording], object]) -> list[Answer]:
        """Work on one recording, or else on all that have lines. Gives the causes why some could not be."""
        failures = []
        seen = set()
        for each in [name] if name else self.names():
            try:
                recording = self.recording(each, keep=each == name)
                if recording.path.exists() and recording.path not in seen:
                    seen.add(recording.path)
                    work(each, recording)
            except (UserError, OSError) as error:
                failures.append(self.explained(error))
        return failures

    def check_new(self, name: str) -> Path:
        """Where an added recording goes. It may not take the place, or the transcript, of one that is there."""
        if not is_audio(name) or regex.search(r"^\.|[/\\\p{Cc}]", name) or (os.name == "nt" and ":" in name):
            raise Refusal("notAudio", name=name)
        path = self.root / name
        rivals = (other for other in self.root.iterdir() if is_audio(other.name))
        if os.path.lexists(path) or any(other.stem.casefold() == path.stem.casefold() for other in rivals):
            raise Refusal("nameTaken", 409, name=name)
        return path


@lru_cache(maxsize=1)
def _history(root: Path, _modified: int) -> History:
    return History.of(root)


@lru_cache(maxsize=4096)
def _linked_stems(path: Path, _modified: int) -> set[str]:
    return {name.rpartition(".")[0] for link in files.read(path).links for name in linked_names(link)}


def _in_natural_order(name: str) -> list[str | int]:
    """`tape 2` comes before `tape 10`."""
    return [int(part) if number % 2 else part for number, part in enumerate(regex.split(r"([0-9]+)", name.casefold()))]


def _seconds(lines: Iterable[Line]) -> float:
    return sum(line.end - line.start for line in lines)


def _without_overlaps(segments: Sequence[Segment]) -> list[Segment]:
    """Subtitles may overlap, and a speaker's lines in ELAN may not. Those that do become one."""
    by_speaker: dict[str | None, list[Segment]] = {}
    for segment in segments:
        own = by_speaker.setdefault(segment.speaker, [])
        own.append(merged([own.pop(), segment]) if own and segment.start < own[-1].end else segment)
    return [segment for own in by_speaker.values() for segment in own]
