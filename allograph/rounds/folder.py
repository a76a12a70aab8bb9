"""A user's folder as a round sees it: the speech that a person has transcribed, and the files to draft in."""

import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from allograph.annotation import files
from allograph.annotation.document import Document, folder_tiers
from allograph.annotation.transcript import Span, State, Timeline
from allograph.audio.decoders import read_header
from allograph.core.console import counted
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import read_jsonl
from allograph.corpus.card import Card
from allograph.corpus.files import files_ending, recordings_among, walk
from allograph.corpus.layouts.annotations import SUBTITLES, finder_for
from allograph.corpus.layouts.media import recordings
from allograph.corpus.rows import UNCORRECTED, NoTranscripts, Row, draft_notes
from allograph.corpus.sources import Source
from allograph.corpus.splitting.split_names import split_named
from allograph.corpus.subcorpus import read_subcorpora
from allograph.rounds.history import Stretch

# The share of each round's new speech that is held out, until a split has this many seconds.
HELD_OUT = {"valid": (0.10, 600), "test": (0.15, 1200)}
SECONDS_TO_CORRECT = 180
_NO_LOSS = (UNCORRECTED, "no text", "duplicate")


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
    warnings: list[str] = field(default_factory=list)
    is_incomplete: bool = False
    """A transcript or its recording could not be read, so lines may be missing."""

    @classmethod
    def read(cls, root: Path, lang: str, tiers: Sequence[str]) -> "Folder":
        """Raises AmbiguousTiers where `tiers` do not settle which hold the transcript."""
        folder, finder, documents = cls(root), finder_for(root), []
        for path in files_ending(root, *(files.FORMATS.keys() - SUBTITLES)):
            try:
                documents.append(files.read(path, tiers, finder=finder))
            except UserError as error:
                folder.failed[path] = str(error)
        folder.documents = [document for document in documents if document.path.suffix.lower() in files.TIERED]
        if unknown := [name for name in tiers if documents and not any(d.named_tiers([name]) for d in documents)]:
            folder.warnings.append(f'No file has the tier "{unknown[0]}". Name the right ones with --tier.')
        chosen = folder_tiers(documents, tiers)
        try:
            rows = _rows(root, lang, chosen if tiers else {})
        except UserError:
            # The readers stop at a file that cannot be read, if it is the only one.
            if documents or not folder.failed:
                raise
            rows = []
        folder._take(rows)
        folder._find_targets()
        return folder

    def _take(self, rows: Sequence[Row]) -> None:
        header_of = cache(read_header)
        for row in rows:
            if row.reason is None:
                try:
                    audio = row.store.fetch(row.audio)
                    seconds = header_of(audio).seconds
                    self.lines.append(Line(audio, row, (row.end or seconds) - (row.start or 0)))
                except UserError as error:
                    self.failed[self.root / row.file] = f"{row.place}: {error}"
            elif row.reason not in _NO_LOSS and self.root / row.file not in self.failed:
                self.left_out.append(row)
        self.warnings += [note.removeprefix("Warning: ") for note in draft_notes(rows) if note.startswith("Warning: ")]

    def _find_targets(self) -> None:
        """A recording whose text lies in a manifest, subtitles or a text file is not drafted."""
        covered = [line.audio for line in self.lines if not line.row.file.lower().endswith(files.TIERED)]
        covered += [*self.failed, *(document.path for document in self.documents)]
        targets: dict[Path, Target] = {}
        # Of two files for one recording, the ELAN file is drafted in, and of two such the one that has drafts.
        for document in sorted(self.documents, key=lambda d: (d.path.suffix.lower() != ".eaf", not d.is_drafted)):
            try:
                main, *others = recordings(document)
                covered += [main, *others]
                read_header(main)
                document.transcripts()
                targets.setdefault(_without_format(main), Target(document.path, main))
            except UserError as error:
                self.failed[document.path] = f"{document.path}: {str(error).removeprefix(f'{document.path}: ')}"
        self.is_incomplete = bool(self.failed)
        taken = set(map(_without_format, covered))
        for folder, names in walk(self.root):
            for audio in (folder / name for name in recordings_among(names).values()):
                if _without_format(audio) not in taken and folder.resolve() / audio.stem not in taken:
                    targets[_without_format(audio)] = Target(audio.with_suffix(".eaf"), audio)

        read_only = []
        for target in sorted(targets.values()):
            path = target.path
            if not path.resolve().is_relative_to(self.root.resolve()):
                self.failed[path] = f"{path} is a link that leads out of {self.root}, so nothing is drafted in it."
            elif files.is_read_only(path) or files.is_read_only(path.parent):
                read_only.append(path)
            elif path not in self.failed:
                self.targets.append(target)
        if read_only:
            self.warnings.append(
                f"Nothing was drafted in {counted(len(read_only), 'read-only file')}. The first is {read_only[0]}."
            )

    @property
    def minutes(self) -> float:
        return sum(line.seconds for line in self.lines) / 60

    def divide(self, manifests: Iterable[Path]) -> None:
        """Give each line its split. One that lies where an earlier round had a line stays in that line's split.

        `manifests` are those of all earlier rounds, oldest first, since a file may have been missing from the last.
        New lines are dealt out in turn, so that every speaker and recording is both learnt from and tested on.
        """
        known: defaultdict[str, dict[_Earlier, str]] = defaultdict(dict)
        for manifest in filter(Path.is_file, manifests):
            for row in read_jsonl(manifest):
                old = _Earlier(row.get("start", 0), row.get("end", math.inf), row["text"])
                known[os.path.normpath(manifest.parent / row["path"])][old] = row["split"]
        timelines = {audio: Timeline(splits) for audio, splits in known.items()}
        # This still finds a line after its recording is renamed.
        anywhere = {old: split for splits in known.values() for old, split in splits.items()}
        seconds: defaultdict[str, float] = defaultdict(float)
        for line in self.lines:
            audio, own = (
                os.path.normpath(line.audio),
                _Earlier(line.row.start or 0, line.row.end or math.inf, line.row.text),
            )
            splits, middle = known.get(audio, {}), own.start + line.seconds / 2
            there = timelines[audio].overlapping(Span(middle, middle), 0.001) if splits else []
            # Where two people speak at once, the other's line is there too.
            nearest = own if own in splits else min(there, key=own.distance, default=None)
            line.split = splits[nearest] if nearest else anywhere.get(own, "")
            line.is_new = nearest.text != own.text if nearest else own not in anywhere
            if line.split:
                seconds[line.split] += line.seconds
        usual = 60 * self.minutes / max(len(self.lines), 1)
        for line in self.lines:
            if not line.split:
                line.split = _split_for(line, seconds, usual)
                seconds[line.split] += line.seconds


class _Earlier(NamedTuple):
    start: float
    end: float
    text: str

    def distance(self, other: "_Earlier") -> float:
        """The seconds by which their boundaries differ."""
        return abs(self.start - other.start) + (0 if self.end == other.end else abs(self.end - other.end))


def _without_format(path: Path) -> Path:
    """What story.wav, story.mp3 and story.eaf have in common."""
    return path.resolve().with_suffix("")


def _split_for(line: Line, seconds: defaultdict[str, float], usual: float) -> str:
    """Every line counts as `usual` seconds long here, or the short ones would be those that are held out."""
    if line.row.author != "person":
        return "train"
    if (own := split_named(line.row.split or "")) and Role.of(own).held_out:
        return own.partition("_")[0]
    total = sum(seconds.values()) + usual
    lacking = {split: min(share * total, most) - seconds[split] for split, (share, most) in HELD_OUT.items()}
    neediest = max(lacking, key=lacking.__getitem__)
    return neediest if lacking[neediest] >= usual / 2 else "train"


def _rows(root: Path, lang: str, tiers: dict[Path, list[str]]) -> list[Row]:
    """`tiers` are each file's transcript tiers. One file's may be the name of another's translation."""
    card = Card(tiers=sorted({name for names in tiers.values() for name in names}))
    try:
        with tempfile.TemporaryDirectory() as scratch:
            rows = read_subcorpora([Source(card, root, lang)], lang, Path(scratch))[0].rows
    except NoTranscripts:
        return []
    tier_of = {row: row.source.partition(", tier ")[2] for row in rows}
    return [row for row, tier in tier_of.items() if not tier or tier in tiers.get(root / row.file, [tier])]


def next_to_correct(drafts: Sequence[tuple[Path, Document]]) -> Iterator[Stretch]:
    """The first unchecked lines, beginning with the recordings that have been started on."""
    left: float = SECONDS_TO_CORRECT
    for audio, document in sorted(drafts, key=lambda each: all(s.state != State.CHECKED for s in each[1].segments)):
        run: list[Span] = []
        for segment in document.segments:
            if segment.state in (State.DRAFT, State.EDITED) and segment.text and left > 0:
                run.append(Span(segment.start, segment.end))
                left -= segment.end - segment.start
        if run:
            yield Stretch(audio, run[0].start, run[-1].end)
