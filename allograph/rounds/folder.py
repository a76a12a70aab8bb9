"""A user's folder as a round sees it: the speech that a person has transcribed, and the files to draft in."""

import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from allograph.annotation import files
from allograph.annotation.document import Document, folder_tiers
from allograph.annotation.transcript import Span, State, Timeline
from allograph.audio.decoders import read_header
from allograph.audio.suffixes import AUDIO_SUFFIXES
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import read_jsonl
from allograph.corpus.card import Card
from allograph.corpus.files import files_ending
from allograph.corpus.layouts.annotations import finder_for
from allograph.corpus.layouts.media import microphones
from allograph.corpus.rows import UNCORRECTED, NoTranscripts, Row
from allograph.corpus.sources import Source
from allograph.corpus.splitting.split_names import split_named
from allograph.corpus.subcorpus import read_subcorpora
from allograph.rounds.history import Stretch

# The share of each round's new speech that is held out, until a split has this many seconds.
HELD_OUT = {"valid": (0.10, 600), "test": (0.15, 1200)}
SECONDS_TO_CORRECT = 180
_NO_LOSS = (UNCORRECTED, "no text", "duplicate")
_TIERED = (".eaf", ".textgrid")


@dataclass
class Line:
    """A person's text for a stretch of a recording."""

    audio: Path
    row: Row
    seconds: float
    split: str = ""
    is_new: bool = True

    def record(self, folder: Path) -> dict[str, Any]:
        """A row of a manifest in `folder`."""
        row, path = self.row, Path(os.path.relpath(self.audio, folder)).as_posix()
        cells = {"path": path, "start": row.start, "end": row.end, "text": row.text, "speaker": row.speaker}
        cells |= {"split": self.split, "channel_selector": row.channel}
        return {name: value for name, value in cells.items() if value is not None}


class Target(NamedTuple):
    """A file to draft in, which may not exist yet."""

    path: Path
    audio: Path


@dataclass
class Folder:
    root: Path
    documents: list[Document] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    failed: dict[Path, str] = field(default_factory=dict)
    """The files that could not be used, each with a message that names it."""
    left_out: list[Row] = field(default_factory=list)
    """What a person wrote that cannot be learnt from."""

    @classmethod
    def read(cls, root: Path, lang: str, tiers: Sequence[str]) -> "Folder":
        """Raises AmbiguousTiers where `tiers` do not settle which hold the transcript."""
        folder, finder = cls(root), finder_for(root)
        tiered = files_ending(root, *_TIERED)
        for path in tiered:
            try:
                folder.documents.append(files.read(path, tiers, finder=finder))
            except UserError as error:
                folder.failed[path] = str(error)
        names = folder_tiers(folder.documents, tiers)
        # With one file that cannot be read and no other, the readers would stop at it.
        rows = _rows(root, lang, names if tiers else []) if folder.documents or not tiered else []
        folder._take(rows)
        folder._find_targets(rows, {path.with_suffix("") for path in tiered})
        return folder

    def _take(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if (
                row.reason not in (None, UNCORRECTED, "no text", "duplicate")
                and self.root / row.file not in self.failed
            ):
                self.left_out.append(row)
            elif row.reason is None:
                try:
                    audio = row.store.fetch(row.audio)
                    end = row.end if row.end is not None else read_header(audio).seconds
                    self.lines.append(Line(audio, row, end - (row.start or 0)))
                except UserError as error:
                    self.failed[self.root / row.file] = f"{row.place}: {error}"

    def _find_targets(self, rows: Sequence[Row], annotated: set[Path]) -> None:
        """A recording whose text lies in a manifest, subtitles or a text file is not drafted."""
        covered = {line.audio.resolve() for line in self.lines if not line.row.file.lower().endswith(_TIERED)}
        drafted: set[Path] = set()
        # Of two files for one recording, the ELAN file is drafted in, and of two such the one that has drafts.
        for document in sorted(self.documents, key=lambda d: (d.path.suffix.lower() != ".eaf", not d.is_drafted)):
            try:
                sources = microphones(document)
            except UserError as error:
                self.failed[document.path] = f"{document.path}: {error}"
                continue
            if sources[""].path.resolve() not in drafted:
                self.targets.append(Target(document.path, sources[""].path))
            drafted |= {source.path.resolve() for source in sources.values()}
        for audio in files_ending(self.root, *AUDIO_SUFFIXES):
            if audio.resolve() not in covered | drafted and audio.with_suffix("") not in annotated:
                annotated.add(audio.with_suffix(""))
                self.targets.append(Target(audio.with_suffix(".eaf"), audio))
        for path, _ in self.targets:
            if not path.resolve().is_relative_to(self.root.resolve()):
                self.failed[path] = f"{path} is a link that leads out of {self.root}, so nothing is drafted in it."
        self.targets = sorted(target for target in self.targets if target.path not in self.failed)

    @property
    def minutes(self) -> float:
        return sum(line.seconds for line in self.lines) / 60

    def divide(self, earlier: Path | None) -> None:
        """Give each line its split. One that lies where the `earlier` manifest had a line stays in that line's split.

        New lines are dealt out in turn, so that every speaker and recording is both learnt from and tested on.
        """
        known: defaultdict[Path, list[_Earlier]] = defaultdict(list)
        by_text = {}
        for row in read_jsonl(earlier) if earlier and earlier.is_file() else ():
            old = _Earlier(row.get("start", 0), row.get("end", math.inf), row["split"], row["text"])
            known[Path(os.path.normpath(earlier.parent / row["path"]))].append(old)  # type: ignore[union-attr]
            # This still finds it after its recording is renamed.
            by_text[old.start, old.text] = old
        timelines = {audio: Timeline(lines) for audio, lines in known.items()}
        seconds: defaultdict[str, float] = defaultdict(float)
        for line in self.lines:
            start, timeline = line.row.start or 0, timelines.get(Path(os.path.normpath(line.audio)), Timeline([]))
            middle = start + line.seconds / 2
            same_place = timeline.overlapping(Span(middle, middle), 0.001)
            if same := same_place[0] if same_place else by_text.get((start, line.row.text)):
                line.split, line.is_new = same.split, same.text != line.row.text
                seconds[line.split] += line.seconds
        for line in self.lines:
            if not line.split:
                line.split = _split_for(line, seconds)
                seconds[line.split] += line.seconds


class _Earlier(NamedTuple):
    start: float
    end: float
    split: str
    text: str


def _split_for(line: Line, seconds: defaultdict[str, float]) -> str:
    if line.row.author != "person":
        return "train"
    if (own := split_named(line.row.split or "")) and Role.of(own).held_out:
        return own.partition("_")[0]
    total = sum(seconds.values()) + line.seconds
    lacking = {split: min(share * total, most) - seconds[split] for split, (share, most) in HELD_OUT.items()}
    neediest = max(lacking, key=lacking.__getitem__)
    return neediest if lacking[neediest] >= line.seconds / 2 else "train"


def _rows(root: Path, lang: str, tiers: list[str]) -> list[Row]:
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return read_subcorpora([Source(Card(tiers=tiers), root, lang)], lang, Path(scratch))[0].rows
    except NoTranscripts:
        return []


def next_to_correct(drafts: Sequence[tuple[Path, Document]]) -> Iterator[Stretch]:
    """The first unchecked lines, beginning with the recordings that have been started on."""
    left: float = SECONDS_TO_CORRECT
    for audio, document in sorted(drafts, key=lambda each: all(s.state != State.CHECKED for s in each[1].segments)):
        run: list[Span] = []
        for segment in sorted(document.segments, key=lambda segment: segment.start):
            if segment.state in (State.DRAFT, State.EDITED) and segment.text and left > 0:
                run.append(Span(segment.start, segment.end))
                left -= segment.end - segment.start
        if run:
            yield Stretch(audio, run[0].start, run[-1].end)
