"""One recording's ELAN file as lines, and a journal of what the editor saved there.

ELAN knows nothing of other programs: if it has a file open, saving writes its older copy over the editor's changes.
So each save raises a revision number in the file's header. When that number goes down, the journal's later changes
are merged in again. The journal also holds the conflicts that nobody has settled yet.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock
from pydantic import BaseModel

from allograph.annotation import files
from allograph.annotation.document import Document, Link
from allograph.annotation.provenance import beside, has_doubt_mark
from allograph.annotation.transcript import Segment, State, Timeline, Word
from allograph.core.errors import UserError
from allograph.core.storage import digest, read_json, write_text
from allograph.editor.lines import Change, Line, Lines, merge, together
from allograph.editor.tasks import Answer

REVISION = "allograph editor revision"

_STATES = {State.EMPTY: "draft", State.CLEARED: "edited", State.ALIGNED: "edited"}
_MOST_VERSIONS = 6
_TYPING_SECONDS = 10


class _Saved(BaseModel):
    """What the editor last did to a line."""

    revision: int
    count: int
    time: float
    first: Line | None
    earlier: list[Line]
    last: Line | None


class _Conflict(BaseModel):
    mine: list[Line]
    places: list[Line]
    """The lines as they were and as they were to become. What is in these places now is the other side."""
    cause: str | None = None
    """Why the file cannot take the change, if it is not that somebody else changed the line."""


class _Journal(BaseModel):
    format: int = 1
    revision: int = 0
    saved: dict[str, _Saved] = {}
    renamed: list[tuple[int, str, str]] = []
    conflicts: dict[str, _Conflict] = {}

    def note(self, lines: dict[str, tuple[Line | None, Line | None]], count: int) -> None:
        """Record what each id's line was and now is. One that an earlier page changed keeps its history."""
        ids = {saved.last.key: id for id, saved in self.saved.items() if saved.last}
        now = time.time()
        for id, (before, after) in lines.items():
            known = self.saved.pop(id, None) or self.saved.pop(ids.get(before.key, "") if before else "", None)
            first, earlier = (known.first, known.earlier) if known else (before, [])
            # Of a run of typing, only the end may have been seen by another program.
            if known and known.last and now - known.time > _TYPING_SECONDS:
                earlier = [*earlier, known.last][-_MOST_VERSIONS:]
            self.saved[id] = _Saved(
                revision=self.revision, count=count, time=now, first=first, earlier=earlier, last=after
            )
            self.conflicts.pop(id, None)

    def hold(self, group: Sequence[Change], cause: str | None = None) -> None:
        for change in group:
            self.saved.pop(change.id, None)
        mine = [change.after for change in group if change.after]
        places = [line for change in group for line in change.lines]
        # Typing on in one half of a split replaces that half alone.
        if known := self.conflicts.get(group[0].id):
            mine += [line for line in known.mine if not any(map(line.overlaps, mine))]
            places = list(dict.fromkeys(places + known.places))
        mine.sort(key=lambda line: line.start)
        self.conflicts[group[0].id] = _Conflict(mine=mine, places=places, cause=cause)


class Recording:
    """Its lines are timed from the start of the sound, wherever the file's own clock starts."""

    def __init__(self, audio: Path, path: Path, journals: Path, name: str, tiers: Sequence[str]) -> None:
        """`name` is the ELAN file's path within the folder, which still finds the journal if the folder moves."""
        self.audio, self.path, self._tiers = audio, path, tiers
        self._journal_path = journals / f"{digest(name)}.json"
        self._lock = threading.RLock()
        self._known: tuple[str, Document] | None = None
        self.restored = 0

    @property
    def version(self) -> str:
        paths = (self.path, beside(self.path), self._journal_path)
        return digest([(s.st_ino, s.st_size, s.st_mtime_ns) for s in map(os.stat, filter(os.path.exists, paths))])

    def create(self, segments: Sequence[Segment]) -> None:
        with self._journal() as journal:
            if not self.path.exists():
                # The file was deleted to start afresh.
                journal.revision, journal.saved, journal.renamed = 0, {}, []
                files.create(self.path, self.audio, segments)

    def document(self) -> Document:
        """The file as it is now, with whatever a stale save had taken out of it."""
        with self._lock:
            version = self.version
            if self._known and self._known[0] == version:
                return self._known[1]
            document = files.read(self.path, self._tiers)
            document.transcripts()
            self._known = version, document
            if _revision(document) < self._read_journal().revision:
                self._save(lambda *_: None)
            return self._known[1]

    def lines(self, document: Document | None = None) -> dict[Line, Segment]:
        document = document or self.document()
        origin = self.origin(document)
        return {_line(segment, origin): segment for segment in document.segments}

    def origin(self, document: Document) -> float:
        own = (link for link in document.links if self.audio.name.lower() in linked_names(link))
        return next((link.origin for link in (*own, *document.links)), 0.0)

    def shown(self) -> Answer:
        with self._lock:
            document = self.document()
            lines, origin, doubts = self.lines(document), self.origin(document), Timeline(document.doubts)

            def timed(word: Word) -> tuple[str, float, float, bool]:
                return word.word, word.start + origin, word.end + origin, bool(doubts.overlapping(word))

            restored, self.restored = self.restored, 0
            return {
                "version": self._known and self._known[0],
                "lines": [vars(line) | {"words": list(map(timed, segment.words))} for line, segment in lines.items()],
                "conflicts": self.conflicts(),
                "restored": restored,
            }

    def conflicts(self) -> list[Answer]:
        held = self._read_journal().conflicts
        present = Lines(self.lines() if held else ())
        return [
            {
                "id": id,
                "start": min(line.start for line in each.places),
                "mine": each.mine,
                "theirs": present.rivals(each.places),
                "cause": each.cause,
            }
            for id, each in held.items()
        ]

    def apply(self, changes: Sequence[Change], count: int, settles: str | None = None) -> Answer:
        """Save the page's changes, or hold them as conflicts. `saved` lacks the ids of those that are held."""
        with self._lock:
            previous = self.version
            try:
                saved = self._apply(changes, count, settles)
            except UserError:
                # A change that the file's tiers do not allow must not keep the others from being saved.
                saved, groups = {}, list(together(changes))
                if not groups:
                    raise
                for group in groups:
                    try:
                        saved |= self._apply(group, count, settles)
                    except UserError as error:
                        self._refuse(group, str(error).removeprefix(f"{self.path}: "), settles)
            version = None if self.restored else self._known and self._known[0]
            return {"saved": saved, "conflicts": self.conflicts(), "previous": previous, "version": version}

    def _apply(self, changes: Sequence[Change], count: int, settles: str | None) -> dict[str, Line | None]:
        saved: dict[str, Line | None] = {}

        def edit(document: Document, journal: _Journal) -> None:
            saved.clear()
            wanted = []
            for change in changes:
                known = journal.saved.get(change.id)
                if known and known.count >= count:
                    saved[change.id] = known.last
                else:
                    wanted.append(change.model_copy(update={"earlier": [known.last] if known and known.last else []}))
            made = self._merge(document, journal, wanted)
            journal.conflicts.pop(settles or "", None)
            journal.note(made, count)
            saved.update({id: after for id, (_, after) in made.items()})

        self._save(edit)
        # The annotation model has the last word on a line's state.
        present = {line.key: line for line in self.lines(self._known and self._known[1])}
        return {id: line and present.get(line.key, line) for id, line in saved.items()}

    def _refuse(self, group: Sequence[Change], cause: str, settles: str | None) -> None:
        """This raises in its turn if the fault is the whole file's."""

        def edit(_: Document, journal: _Journal) -> None:
            journal.conflicts.pop(settles or "", None)
            journal.hold(group, cause)

        self._save(edit)

    def rename_speaker(self, old: str, new: str) -> None:
        def edit(document: Document, journal: _Journal) -> None:
            document.rename_speaker(old, new)
            journal.renamed.append((journal.revision, old, new))

        if any(tier.speaker == old for tier in self.document().transcripts()):
            self._save(edit)

    def _save(self, edit: Callable[[Document, _Journal], None]) -> None:
        def whole_edit(document: Document) -> None:
            # If the file is saved by another program meanwhile, this runs again.
            vars(journal).update(vars(self._read_journal()))
            found, expected = _revision(document), journal.revision
            journal.revision = max(found, expected) + 1
            if found < expected:
                self._restore(document, journal, found)
            edit(document, journal)
            document.properties[REVISION] = str(journal.revision)

        with self._lock:
            with self._journal() as journal:
                document = files.change(self.path, whole_edit, self._tiers, self._known and self._known[1])
            # Another program may have saved since, so the version is trusted only if the file is still ours.
            version = self.version
            self._known = (version if self.path.read_bytes() == document.source else ""), document

    def _restore(self, document: Document, journal: _Journal, revision: int) -> None:
        lost = [
            Change(id=id, before=saved.first, after=saved.last, earlier=saved.earlier)
            for id, saved in journal.saved.items()
            if saved.revision > revision
        ]
        stale = {line.key for line in self.lines(document)}
        merged = self._merge(document, journal, lost).values()
        self.restored = sum(
            after.key not in stale if after else bool(before and before.key in stale) for before, after in merged
        )
        for number, old, new in journal.renamed:
            if number > revision:
                document.rename_speaker(old, new)

    def _merge(
        self, document: Document, journal: _Journal, changes: Iterable[Change]
    ) -> dict[str, tuple[Line | None, Line | None]]:
        """Change the document. Gives each line that was changed as it was, and as it now is."""
        segments, origin = self.lines(document), self.origin(document)
        present = Lines(segments)
        old: list[Line] = []
        new: dict[str, tuple[Line | None, Segment | None]] = {}
        for group in together(changes):
            if (merged := merge(group, present)) is None:
                journal.hold(group)
                continue
            old += merged[0]
            replaced = Timeline(segments[line] for line in merged[0])
            for change in group:
                line = merged[1][change.id]
                new[change.id] = change.before, _segment(line, origin, replaced) if line else None
        gone = [segments[line] for line in dict.fromkeys(old)]
        placed = iter(document.replace(gone, [segment for _, segment in new.values() if segment]))
        return {id: (before, segment and _line(next(placed), origin)) for id, (before, segment) in new.items()}

    def _read_journal(self) -> _Journal:
        if not self._journal_path.is_file():
            return _Journal()
        try:
            return _Journal.model_validate(read_json(self._journal_path, version=1))
        except ValueError:
            raise UserError(
                f"{self._journal_path}, the editor's journal of {self.path.name}, is damaged or from a newer "
                "allograph. Upgrade, or move it away: the transcript itself is not in it, but texts in conflict may be."
            ) from None

    @contextmanager
    def _journal(self) -> Iterator[_Journal]:
        """To be changed, by one editor at a time."""
        self._journal_path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock, FileLock(self._journal_path.with_suffix(".lock")):
            journal = self._read_journal()
            yield journal
            write_text(self._journal_path, journal.model_dump_json())


def linked_names(link: Link) -> set[str]:
    """The file names that a link may mean, in lower case."""
    return {form.replace("\\", "/").rpartition("/")[2].lower() for url in link.urls for form in (url, unquote(url))}


def _revision(document: Document) -> int:
    stated = document.properties.get(REVISION, "").strip()
    return int(stated) if stated.isdecimal() else 0


def _line(segment: Segment, origin: float) -> Line:
    start = round(max(segment.start + origin, 0), 3)
    return Line.model_construct(
        tier=segment.tier,
        speaker=segment.speaker,
        guessed=segment.guessed,
        start=start,
        end=max(round(segment.end + origin, 3), start),
        text=segment.text,
        state=_STATES.get(segment.state, segment.state.value),  # type: ignore[arg-type]
    )


def _segment(line: Line, origin: float, replaced: Timeline[Segment]) -> Segment:
    """With the timed words, and the name of the drafting model, of the segments in whose place it comes."""
    segment = Segment(round(line.start - origin, 3), round(line.end - origin, 3), line.text)
    sources = replaced.overlapping(segment)
    sources = [source for source in sources if source.tier == line.tier] or sources
    state = State.EMPTY if line.state == "draft" and not line.text.strip() else State(line.state)
    if state == State.CHECKED and has_doubt_mark(line.text) and not any(has_doubt_mark(s.text) for s in sources):
        state = State.UNSURE
    if state == State.EDITED and any(s.state == State.ALIGNED and s.text == line.text for s in sources):
        state = State.ALIGNED
    return (sources[0] if sources else segment)._replace(
        start=segment.start,
        end=segment.end,
        text=line.text,
        words=Timeline(word for source in sources for word in source.words).centred_in(segment),
        state=state,
        tier=line.tier or "",
        speaker=line.speaker,
        guessed=line.guessed,
    )
