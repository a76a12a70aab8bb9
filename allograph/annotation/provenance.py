"""What a model wrote in a file, and from that, which segments a person has corrected, touched or left alone.

The record is a small file beside the draft. It keeps earlier drafts too, since a program that had the file open may
save one of them again.
"""

import bisect
import dataclasses
import html
import itertools
import json
import math
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import regex
from pydantic import TypeAdapter

from allograph.annotation.tiers import DEFAULT_TIER, Tier
from allograph.annotation.transcript import Segment, Span, State, Stretch, Timeline, milliseconds, shared
from allograph.core.errors import UserError
from allograph.core.storage import read_json
from allograph.settings.text import TextSettings
from allograph.text.normalizer import Normalizer

SUFFIX = ".provenance"
FORMAT = 2
ALIGNER, UNKNOWN_MODEL = "aligner", "unknown"
"""In place of a model's name."""

_APPROVAL = regex.compile(r"^\s*\+|\+\s*$")
_DOUBT = regex.compile(
    r"(?i)[?？؟]{3,}|(?<!\S)[?？؟]{2}|[?？؟]\s*[)\]}>）]|(?<!\w)x{3,}(?!\w)|[(\[{<（][^()\[\]{}<>]{0,20}"
    r"(?:unclear|unsure|not sure|uncertain|[iu]nintel|inaud|indistinct|incompr|no se entiende|dud[ao]|"
    r"unverst|nesrozum|нрзб|неразборчиво|听不清)"
)
_BRACKETED = regex.compile(r"\[[^\[\]]*\]|\([^()]*\)|（[^（）]*）|\*\w+\*")
# Subtitles lose their tags when they are read.
_TAG = regex.compile(r"<[^<>]*>|\{[^{}]*\}")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
_IDLE_SPACE = regex.compile(rf"(?<={_UNSPACED}) (?={_UNSPACED})")
_NEARBY_SECONDS = 2.0
_LEAST_SHARED_SECONDS = 0.2
_SAME_SECONDS = 0.02
_FEWEST_TELLING_WORDS = 3
_LARGEST_CHANCE = 5e-4


class Entry(NamedTuple):
    """A segment as a model wrote it."""

    start: float
    end: float
    text: str
    model: str = UNKNOWN_MODEL
    tier: str = DEFAULT_TIER
    is_cut: bool = False
    """The model chose its times too."""
    guessed: bool = False
    is_current: bool = True
    confidences: Sequence[tuple[float, float]] = ()
    """Each word's start and confidence."""


class Mark(NamedTuple):
    """A person's word on a segment, where its text alone would say something else."""

    start: float
    end: float
    text: str
    state: State
    guessed_on: str | None = None
    """The tier that a model chose for it."""


@dataclass
class Provenance:
    entries: list[Entry] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    settled: list[Span] = field(default_factory=list)
    """Stretches that a person has dealt with. They get no draft even if they are empty now."""
    approved: bool = False
    """All of the file is a person's, whatever it holds."""
    is_vouched_for: bool = False
    """A person has said that the file is theirs, however much it looks like a draft."""
    lang: str = "und"
    keep: str = ""
    """With `lang`, how the model's text was normalised."""
    letters: str = ""
    """Those of the model's script, if that is not the one that the language is written in."""
    covered_by: str | None = None
    """The model that last went through the whole recording."""
    added_tiers: dict[str, str] = field(default_factory=dict)
    """Transcript tiers that were made or renamed for a speaker, each with the user's choice of tier that it extends."""

    def copy(self) -> "Provenance":
        return dataclasses.replace(self, entries=list(self.entries), marks=list(self.marks), settled=list(self.settled))

    def bare(self, text: str) -> str:
        """The text without all that normalising undoes."""
        return _bare(text, self.lang, self.keep)

    def record_drafts(self, old: Iterable[Segment], new: Iterable[Segment], are_cut: bool) -> None:
        """Record that a model has written `new` in the place of `old`."""
        replaced = Timeline(old)
        for number, entry in enumerate(self.entries):
            if entry.is_current and any(_share_text(entry, segment) for segment in replaced.overlapping(entry)):
                self.entries[number] = entry._replace(is_current=False, confidences=())
        written = [
            Entry(
                round(segment.start, 3),
                round(segment.end, 3),
                segment.text,
                segment.drafted_by or UNKNOWN_MODEL,
                segment.tier,
                are_cut,
                segment.guessed,
                confidences=[(round(word.start, 3), round(word.confidence, 2)) for word in segment.words],
            )
            for segment in new
        ]
        again = {entry[:3] for entry in written}
        self.entries = [*(entry for entry in self.entries if entry[:3] not in again), *written]
        self.approved = False

    def outdated(self) -> "Provenance":
        """What is left of it for a file that is made afresh. A copy of the earlier file is still recognised."""
        return Provenance([entry._replace(is_current=False, confidences=()) for entry in self.entries])

    def settle(self, stretches: Iterable[Stretch]) -> None:
        spans = (Span(round(stretch.start, 3), round(stretch.end, 3)) for stretch in stretches)
        self.settled = sorted({*self.settled, *spans})

    def rename(self, tiers: Mapping[str, str]) -> None:
        self.entries = [entry._replace(tier=tiers.get(entry.tier, entry.tier)) for entry in self.entries]
        self.added_tiers = {tiers.get(name, name): pattern for name, pattern in self.added_tiers.items()}

    def record_states(self, tiers: Iterable[Tier]) -> None:
        """Record each state that would not follow from the segment's text."""
        judge, self.marks = Judge(dataclasses.replace(self, marks=[])), []
        for tier in tiers:
            for segment, judged in zip(tier.segments, judge(tier), strict=True):
                # An empty segment's state matters only in the transcript.
                state = segment.state if segment.text.strip() or segment.tier else judged.state
                if state == State.DRAFT and judged.state != State.DRAFT:
                    state = State.EDITED if segment.text.strip() else judged.state
                if (state, segment.guessed) != (judged.state, judged.guessed):
                    start, end = round(segment.start, 3), round(segment.end, 3)
                    self.marks.append(Mark(start, end, segment.text, state, tier.name if segment.guessed else None))

    def is_converted(self, text: str) -> bool:
        """Whether a corrected text is still in the model's script, and so cannot pass for the language's own."""
        return bool(self.letters) and all(letter in self.letters for letter in self.bare(text) if letter.isalpha())

    def to_bytes(self) -> bytes:
        return json.dumps({"format": FORMAT, **vars(self)}, ensure_ascii=False, separators=(",", ":")).encode()


class Judge:
    """Gives the segments of a tier their states. Moving, splitting and merging correct nothing."""

    def __init__(self, provenance: Provenance) -> None:
        self._provenance, self._bare = provenance, provenance.bare
        self._entries = Timeline(provenance.entries)
        spoken = (Span(entry.start, entry.end) for entry in provenance.entries if entry.is_current and entry.text)
        self._settled = Timeline([*provenance.settled, *spoken])
        self._marks = Timeline(provenance.marks)
        written = [entry for entry in provenance.entries if entry.text.strip()]
        drafts = [Mark(*e[:3], State.ALIGNED if e.model == ALIGNER else State.DRAFT) for e in written if e.is_current]
        self._drafts = Timeline(drafts)
        marked = [mark for mark in provenance.marks if mark.text.strip()]
        self._marked = Timeline([*marked, *(draft for draft in drafts if not self._marks.overlapping(draft))])
        self._earlier = Timeline(Mark(*entry[:3], State.EDITED) for entry in written if not entry.is_current)
        self._exact = {(*milliseconds(mark), mark.text): mark.state for mark in (*drafts, *provenance.marks)}

    def __call__(self, tier: Tier) -> list[Segment]:
        if not (self._provenance.entries or self._provenance.marks or self._provenance.settled):
            return [
                s._replace(state=State.CHECKED if s.text.strip() else State.EMPTY, guessed=False) for s in tier.segments
            ]
        written = Timeline(segment for segment in tier.segments if segment.text.strip())
        judged = []
        for segment in tier.segments:
            entry = self.entry(segment, tier.name)
            state = self._state(segment, entry, written) if segment.text.strip() else self._state_of_empty(segment)
            is_guessed = bool(entry and entry.guessed and entry.tier == tier.name)
            for mark in self._marks.overlapping(segment):
                is_guessed = mark.guessed_on == tier.name if same_times(mark, segment) else is_guessed
            model = entry.model if entry and (entry.text or not segment.text.strip()) else None
            if state in (State.DRAFT, State.EDITED):
                model = model or UNKNOWN_MODEL
            judged.append(segment._replace(state=state, drafted_by=model, guessed=is_guessed))
        return self._with_far_moves(judged)

    def entry(self, segment: Segment, tier: str) -> Entry | None:
        """The draft that the segment is, or was made from."""
        entries = [
            entry
            for entry in self._entries.overlapping(segment)
            if 2 * shared(entry, segment) > min(segment.end - segment.start, entry.end - entry.start)
            if entry.is_current or segment.text.strip()
        ]
        if len(entries) < 2:
            return entries[0] if entries else None
        heard = _without_spaces("".join(word.word for word in segment.words))
        return max(
            entries,
            key=lambda e: (
                bool(heard) and _without_spaces(e.text) == heard,
                e.is_current,
                e.tier == tier,
                shared(e, segment),
            ),
        )

    def _state_of_empty(self, segment: Segment) -> State:
        if state := self._exact.get((*milliseconds(segment), segment.text)):
            return state
        # An empty segment with two new boundaries was made to be filled.
        earlier = self._settled.overlapping(segment)
        is_emptied = any(min(abs(e.start - segment.start), abs(e.end - segment.end)) < _SAME_SECONDS for e in earlier)
        return State.CLEARED if is_emptied else State.EMPTY

    def _state(self, segment: Segment, entry: Entry | None, written: Timeline[Segment]) -> State:
        state = self._exact.get((*milliseconds(segment), segment.text))
        if self._provenance.approved and state in (None, State.DRAFT, State.ALIGNED):
            return State.CHECKED
        if state is None:
            if entry and _APPROVAL.search(segment.text):
                return State.CHECKED
            if entry and entry.text and has_doubt_mark(segment.text) and not has_doubt_mark(entry.text):
                return State.UNSURE
            neighbours = [other for other in written.overlapping(segment, _NEARBY_SECONDS) if other is not segment]
            state = self._state_by_text(segment, neighbours)
        if state == State.DRAFT and any(word.word not in segment.text for word in segment.words):
            # The tier of words may have been corrected in place of the sentence.
            nearby = " ".join(other.text for other in self._entries.overlapping(segment, _NEARBY_SECONDS))
            return State.DRAFT if all(word.word in nearby for word in segment.words) else State.EDITED
        return state

    def _state_by_text(self, segment: Segment, neighbours: Sequence[Segment]) -> State:
        texts = dict.fromkeys((self._bare(segment.text), self._bare(_BRACKETED.sub(" ", segment.text))))
        for known in (self._marked, self._drafts):
            nearby = known.overlapping(segment, _NEARBY_SECONDS)
            found = (self._sources(segment, text, nearby, neighbours) for text in texts)
            if sources := next(filter(None, found), None):
                states = {source.state for source in sources}
                if states == {State.DRAFT}:
                    return State.DRAFT if _is_untouched(segment, sources[0]) else State.EDITED
                return states.pop() if len(states) == 1 else State.EDITED
        earlier = [draft for draft in self._earlier.overlapping(segment) if self._bare(draft.text) in texts]
        if not any(texts):
            return State.EDITED if self._drafts.overlapping(segment) else State.CHECKED
        if not earlier:
            return State.CHECKED
        # Either an old copy of the file was saved, whose words are the old ones, or an earlier model had it right.
        heard = " ".join(word.word for word in segment.words)
        if heard and self._bare(heard) not in texts:
            return State.CHECKED
        is_old_copy = heard and not segment.realigned and any(_is_untouched(segment, draft) for draft in earlier)
        return State.DRAFT if is_old_copy else State.EDITED

    def _sources(
        self, segment: Segment, text: str, nearby: Sequence[Mark], neighbours: Sequence[Segment]
    ) -> list[Mark]:
        """The drafts whose text, running on, the segment repeats. Empty if a person has changed it."""
        nearby = [draft for draft in nearby if self._bare(draft.text)]
        if same := [draft for draft in nearby if self._bare(draft.text) == text and shared(draft, segment) > 0]:
            return [max(same, key=lambda draft: shared(draft, segment))]
        letters, spaces = _letters_and_spaces(text)
        all_letters, all_spaces = _letters_and_spaces(" ".join(self._bare(draft.text) for draft in nearby))
        # Praat puts no space between the texts of intervals that it merges.
        joins = [0, *itertools.accumulate(len(self._bare(draft.text).replace(" ", "")) for draft in nearby)]
        start = -1
        while letters and (start := all_letters.find(letters, start + 1)) >= 0:
            end = start + len(letters)
            sources = nearby[bisect.bisect_right(joins, start) - 1 : bisect.bisect_left(joins, end)]
            moved_spaces = {start + place for place in spaces} ^ {place for place in all_spaces if start < place < end}
            # Part of a draft is what is left after a correction, unless it was split and a neighbour has the rest.
            cut = [draft for edge, draft in ((start, sources[0]), (end, sources[-1])) if edge not in joins]
            is_split = all(any(shared(draft, other) > _LEAST_SHARED_SECONDS for other in neighbours) for draft in cut)
            if is_split and moved_spaces.issubset(joins) and any(shared(draft, segment) > 0 for draft in sources):
                return sources
        return []

    def _with_far_moves(self, segments: list[Segment]) -> list[Segment]:
        """Drafts that are missing from their place may all have been shifted."""
        if self._provenance.approved or all(segment.state != State.CHECKED for segment in segments):
            return segments
        in_place = Timeline(segment for segment in segments if segment.text.strip())
        missing: dict[str, list[Mark]] = {}
        for draft in self._drafts.items:
            there = in_place.overlapping(draft)
            if not any(s.state != State.CHECKED or milliseconds(s) == milliseconds(draft) for s in there):
                missing.setdefault(self._bare(draft.text), []).append(draft)
        for number, segment in enumerate(segments if missing else ()):
            if segment.state != State.CHECKED or self._marks.overlapping(segment) or _APPROVAL.search(segment.text):
                continue
            text, length = self._bare(segment.text), segment.end - segment.start
            for draft in missing.get(text, ()):
                # A short text may be the model's by chance, unless it has kept its length too.
                if len(text.split()) >= _FEWEST_TELLING_WORDS or abs(draft.end - draft.start - length) < _SAME_SECONDS:
                    state = State.ALIGNED if draft.state == State.ALIGNED else State.EDITED
                    segments[number] = segment._replace(state=state, drafted_by=segment.drafted_by or UNKNOWN_MODEL)
        return segments


def has_doubt_mark(text: str) -> bool:
    """Whether the text has `???`, `(?)`, `xxx`, `[unclear]` or the like."""
    return bool(_DOUBT.search(text))


def without_approval(segment: Segment) -> Segment:
    """Without the + by which a person approved a draft."""
    if segment.state == State.CHECKED and segment.drafted_by and _APPROVAL.search(segment.text):
        return segment._replace(text=_APPROVAL.sub("", segment.text).strip())
    return segment


def same_times(one: Stretch, other: Stretch) -> bool:
    return max(abs(one.start - other.start), abs(one.end - other.end)) < 0.002


def beside(draft: Path) -> Path:
    return draft.with_name(draft.name + SUFFIX)


@dataclass
class _FirstFormat:
    author: Literal["model", "aligner"]
    approved: bool
    annotations: list[Entry]


def read_provenance(path: Path) -> Provenance:
    try:
        stored = read_json(path, version=FORMAT)
        if "entries" in stored:
            return _adapter(Provenance).validate_python(stored)
        first = _adapter(_FirstFormat).validate_python(stored)
    except ValueError:
        raise UserError(
            f"{path} is damaged, or is from a newer allograph. It says what a model wrote in {path.stem}. Copy it "
            f"again or upgrade; or, if all of {path.stem} has been checked, delete it and run `allograph approve`."
        ) from None
    model = ALIGNER if first.author == "aligner" else UNKNOWN_MODEL
    entries = [entry._replace(model=model, is_cut=True, guessed=True) for entry in first.annotations]
    return Provenance(entries, approved=first.approved)


class Finder:
    """Finds the provenance of files, also of those that were renamed, copied or moved without it."""

    def __init__(self, records: Callable[[], Iterable[Path]]) -> None:
        """`records` lists the provenance files to search. It is called once, if need be."""
        self._records = records
        self._index: dict[tuple[object, ...], Provenance] | None = None

    @classmethod
    def in_folder(cls, folder: Path) -> "Finder":
        return cls(lambda: sorted(folder.glob(f"[!.]*{SUFFIX}")))

    def __call__(self, file: Path, segments: Iterable[Segment]) -> Provenance | None:
        """One segment with the same text at the same milliseconds shows which draft a file came from."""
        if beside(file).is_file():
            return read_provenance(beside(file))
        if self._index is None:
            index: dict[tuple[object, ...], Provenance] = {}
            for path in self._records():
                # Approval is of one file, and a copy may be older than its corrections.
                known = dataclasses.replace(read_provenance(path), approved=False, settled=[], covered_by=None)
                index |= {_key(path.with_suffix(""), entry): known for entry in known.entries if entry.text.strip()}
            self._index = index
        keys = (_key(file, segment) for segment in segments) if self._index else ()
        return next((self._index[key].copy() for key in keys if key in self._index), None)


def stamped(cue: Segment) -> Segment:
    """Subtitles have no room for a note, so a draft's text decides the last digit of its times, in milliseconds."""
    first, last = _stamp(cue.text)
    start, end = milliseconds(cue)
    start, end = start + (first - start) % 10, end - (end - last) % 10
    return cue._replace(start=start / 1000, end=end / 1000) if start < end else cue


def stamped_cues(cues: Sequence[Segment], is_signed: bool) -> list[Segment]:
    """The cues that still have the text that they were stamped for, also after all were shifted by the same time.

    One cue in a hundred fits by chance, so the only cue of a file counts just if the file `is_signed` in another way.
    """
    offsets = []
    for cue in cues:
        (start, end), (first, last) = milliseconds(cue), _stamp(cue.text)
        offsets.append(((start - first) % 10, (end - last) % 10))
    for shift in range(10):
        found = [cue for cue, offset in zip(cues, offsets, strict=True) if offset == (shift, shift)]
        if shift == 0:
            is_proven = _log_chance(len(found), len(cues)) < math.log(_LARGEST_CHANCE) or (is_signed and len(cues) == 1)
        else:
            # Where a person's times are all round, a text that fits once fits wherever it is repeated.
            fitting, texts = ({_stamped_text(cue.text) for cue in some} for some in (found, cues))
            is_proven = _log_chance(len(fitting), len(texts)) < math.log(_LARGEST_CHANCE / 100)
        if is_proven:
            return found
    return []


def _log_chance(fitting: int, total: int) -> float:
    """At most this likely, as a logarithm, is it that so many of a person's cues fit their stamps."""
    ways = math.lgamma(total + 1) - math.lgamma(fitting + 1) - math.lgamma(total - fitting + 1)
    return ways + fitting * math.log(0.01)


def _share_text(entry: Entry, segment: Segment) -> bool:
    """Whether one's text is the other's, or a part of it."""
    shorter, longer = sorted((_without_spaces(entry.text), _without_spaces(segment.text)), key=len)
    return shorter in longer if shorter else not longer


def _is_untouched(segment: Segment, draft: Mark) -> bool:
    return same_times(segment, draft) and _without_spaces(segment.text) == _without_spaces(draft.text)


def _stamp(text: str) -> tuple[int, int]:
    first, last = divmod(zlib.crc32(_stamped_text(text).encode()) % 81, 9)
    return first + 1, last + 1


def _stamped_text(text: str) -> str:
    return _bare(_BRACKETED.sub(" ", text), "und", "")


def _key(file: Path, written: Entry | Segment) -> tuple[object, ...]:
    # A person's annotation of a whole short clip has a draft's times by chance, so there the format must agree too.
    kind = file.suffix.lower() if written.start == 0 else None
    return kind, *milliseconds(written), _without_spaces(written.text)


def _without_spaces(text: str) -> str:
    return "".join(unicodedata.normalize("NFC", text).split())


def _letters_and_spaces(text: str) -> tuple[str, list[int]]:
    """The text without its spaces, and where they were."""
    words = text.split()
    return "".join(words), list(itertools.accumulate(map(len, words[:-1])))


@lru_cache(maxsize=50_000)
def _bare(text: str, lang: str, keep: str) -> str:
    return _IDLE_SPACE.sub("", _normalizer(lang, keep)(_TAG.sub("", html.unescape(text))))


@cache
def _normalizer(lang: str, keep: str) -> Normalizer:
    return Normalizer(lang, TextSettings(keep=keep))


@cache
def _adapter(kind: type) -> TypeAdapter:
    return TypeAdapter(kind)
