"""An annotated recording, whatever file it came from, and the changes that can be made to it."""

import dataclasses
import glob
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from allograph.annotation.provenance import ALIGNER, Provenance, without_approval
from allograph.annotation.tiers import (
    DEFAULT_TIER,
    INCLUDED,
    UNKNOWN_SPEAKER,
    HelperKind,
    Tier,
    for_speaker,
    helper_name,
    matching,
    speakers_of,
    tiers_of_codes,
    tiers_to_write,
    transcript_tiers,
)
from allograph.annotation.transcript import Segment, Span, State, Timeline, Word, milliseconds
from allograph.core.errors import UserError


class Conflict(UserError):
    """The file no longer holds what a change was made to, or has something else in its place."""


class Link(NamedTuple):
    urls: list[str]
    origin: float = 0.0
    """The time in the recording at which the annotations' clock starts."""
    is_audio: bool = True


@dataclass
class Document:
    tiers: list[Tier]
    links: list[Link] = field(default_factory=list)
    start: float = 0.0
    end: float | None = None
    author: str | None = None
    properties: dict[str, str] = field(default_factory=dict)
    """ELAN's named header properties."""
    source: bytes = field(default=b"", repr=False)
    """The file as it was read. A writer changes this, so all that the model lacks stays as it was."""
    has_gaps: bool = False
    """The pauses between segments are empty segments too, as in Praat."""
    has_cues: bool = False
    """As in subtitles, its one tier holds every speaker, and there is no room for words."""
    faults: list[tuple[int, str]] = field(default_factory=list)
    """The line and the cause for each part of the file that could not be read."""
    path: Path = Path()
    provenance: Provenance = field(default_factory=Provenance, repr=False)
    patterns: Sequence[str] = ()
    """The user's choice of transcript tiers. It counts where the file has such a tier."""
    version: str = ""
    """A digest of the file and its provenance as they were read."""
    is_own_save: bool = False
    """It is what `files.change` wrote, so the next change need not keep it."""
    approvals: dict[tuple[int, int, str], str] = field(default_factory=dict, repr=False)
    """The texts that a person approved with a +, as they typed them. A transcript's segments show none."""
    _chosen: list[Tier] | None = field(default=None, repr=False)

    @property
    def own_tiers(self) -> list[Tier]:
        """All but the tiers of words and doubts that allograph adds."""
        return [tier for tier in self.tiers if not tier.helper]

    @property
    def segments(self) -> list[Segment]:
        """Those of the transcript, in the order of time."""
        return Timeline(segment for tier in self.transcripts() for segment in tier.segments).items

    @property
    def doubts(self) -> list[Segment]:
        """The words and stretches that most need an ear."""
        tiers = [tier for tier in self.tiers if tier.holds("doubts")]
        return Timeline(doubt for tier in tiers for doubt in tier.segments if doubt.text.strip()).items

    @property
    def is_drafted(self) -> bool:
        """Whether `transcribe` or `align` has written to this very file."""
        return any(tier.helper or any(segment.drafted_by for segment in tier.segments) for tier in self.tiers)

    def copy(self) -> "Document":
        tiers = [dataclasses.replace(tier, segments=list(tier.segments)) for tier in self.tiers]
        copy = dataclasses.replace(self, tiers=tiers, provenance=self.provenance.copy(), _chosen=None)
        copy.properties, copy.approvals = dict(self.properties), dict(self.approvals)
        return copy

    def transcripts(self) -> list[Tier]:
        """The tiers that hold the speech, or are waiting for it. Raises AmbiguousTiers."""
        if self._chosen is None:
            self.choose(self.named_tiers(self.patterns) or tiers_to_write(self.own_tiers, self.path, self.has_gaps))
        return self._chosen or []

    def named_tiers(self, patterns: Sequence[str]) -> list[Tier]:
        """The tiers that the user chose, and those that were added to them for other speakers."""
        added = [glob.escape(name) for name, pattern in self.provenance.added_tiers.items() if pattern in patterns]
        return matching(self.own_tiers, [*patterns, *added])

    def record_added_tiers(self) -> None:
        """Keep a new speaker's tier in the transcript, though the user's choice of tiers does not name it."""
        if used := [pattern for pattern in self.patterns if self.named_tiers([pattern])]:
            named = {tier.name for tier in self.named_tiers(used)}
            added = {tier.name: used[0] for tier in self._chosen or () if tier.name not in named}
            self.provenance.added_tiers = self.provenance.added_tiers | added

    def choose(self, tiers: Sequence[Tier], is_everywhere: bool = False) -> None:
        """Take these tiers as the transcript, which gives their segments speakers."""
        self._chosen = list(tiers)
        for tier, speaker in zip(tiers, speakers_of(tiers, is_everywhere), strict=True):
            tier.speaker = speaker
            for number, typed in enumerate(tier.segments):
                segment = without_approval(typed)
                if segment is not typed:
                    self.approvals[_key(segment)] = typed.text
                own = segment.speaker if self.has_cues else speaker
                tier.segments[number] = segment._replace(tier=tier.name, speaker=own)

    def as_typed(self) -> "Document":
        """A copy in which the approved segments have their + again."""
        copy = self.copy()
        for tier in copy.own_tiers if self.approvals else ():
            for number, segment in enumerate(tier.segments):
                if segment.tier and segment.state == State.CHECKED and _key(segment) in self.approvals:
                    tier.segments[number] = segment._replace(text=self.approvals[_key(segment)])
        return copy

    def helpers(self, tier: Tier, kind: HelperKind | None = None) -> list[Tier]:
        """Our tiers about this one. One whose transcript was renamed is about any that it may depend on."""
        names, anchor = {other.name for other in self.tiers}, self.anchor(tier).name
        found = []
        for other in self.tiers:
            if (helper := other.helper) and kind in (None, helper.kind):
                may_depend = helper.kind != "words" or other.parent in (None, anchor)
                if helper.transcript == tier.name or (helper.transcript not in names and may_depend):
                    found.append(other)
        return found

    def anchor(self, tier: Tier) -> Tier:
        """The tier that holds this one's times."""
        by_name = {other.name: other for other in self.tiers}
        while (tier.constraint or "").startswith("Symbolic") and tier.parent in by_name:
            tier = by_name.pop(tier.parent)
        return tier

    def replace(self, old: Sequence[Segment], new: Sequence[Segment], with_units: bool = False) -> list[Segment]:
        """Put `new` in the place of `old`, and return it as placed. Every change is such a one, and so is its undoing.

        A new segment goes to its speaker's tier. It inherits whatever depends on the old one in whose place it stands.
        """
        chosen = self.transcripts()
        if lost := next((segment for segment in old if all(tier.name != segment.tier for tier in chosen)), None):
            raise Conflict(f'{self.path} no longer has the tier "{lost.tier}". Open the file again.')
        placed = [self._placed(segment) for segment in new]
        for tier in self.transcripts():
            gone, come = ([segment for segment in some if segment.tier == tier.name] for some in (old, placed))
            if gone or come:
                self._replace_on(tier, gone, come, with_units)
        staying = Timeline(segment for segment in placed if segment.text.strip() or segment.state == State.EMPTY)
        self.provenance.settle(
            segment
            for segment in old
            if not staying.overlapping(segment)
            and not (segment.drafted_by and segment.state in (State.DRAFT, State.EMPTY))
        )
        return placed

    def put_doubts(self, tier: Tier, doubts: Iterable[Segment]) -> None:
        """Mark words or stretches for a person to listen to, where nothing is marked yet."""
        if self.has_cues or not (doubts := sorted(doubts, key=lambda doubt: doubt[:2])):
            return
        author = ALIGNER if any(segment.state == State.ALIGNED for segment in tier.segments) else "model"
        own = self._helper(tier, "doubts", author)
        marked, reached = Timeline(doubt for doubt in own.segments if doubt.text.strip()), self.start
        free = []
        for doubt in doubts:
            if reached <= doubt.start < doubt.end and not marked.overlapping(doubt):
                free.append(doubt)
                reached = doubt.end
        own.segments, own.is_changed = Timeline([*marked.items, *free]).items, True

    def tier_for(self, speaker: str | None) -> Tier:
        """The speaker's transcript tier. A new one is made like the first, with the tiers that go with it."""
        chosen = self.transcripts()
        if found := next((tier for tier in chosen if tier.speaker == speaker or self.has_cues), None):
            return found
        first = chosen[0] if chosen else Tier(DEFAULT_TIER)
        if chosen or speaker:
            family = self.family(first)
            names = {
                tier.name: self._unused(for_speaker(tier.name, first.speaker, speaker or UNKNOWN_SPEAKER))
                for tier in family
            }
        else:
            family, names = [first], {first.name: self._unused(first.name)}
        for tier in family:
            parent = names.get(tier.parent or "")
            made = Tier(names[tier.name], [], speaker, tier.kind, parent, tier.constraint, like=tier.key or tier.like)
            self.tiers.append(made)
            if tier is first:
                made.speaker, self._chosen = speaker, [*chosen, made]
        return self.transcripts()[-1]

    def rename_speaker(self, old: str | None, new: str) -> None:
        """If there is a speaker called `new` already, the two become one."""
        tiers = [tier for tier in self.transcripts() if tier.speaker == old]
        if self.has_cues or old is None or any(tier.speaker == new for tier in self.transcripts()):
            own = [segment for segment in self.segments if segment.speaker == old and old != new]
            own = [segment for segment in own if segment.text.strip() or not self.has_gaps]
            self.replace(own, [segment._replace(speaker=new) for segment in own])
            return
        names = {}
        for member in (member for tier in tiers for member in self.family(tier)):
            member.participant = new
            # A name that does not say who speaks, as `tx` or `tx@A` for Ana, stays.
            if old in member.name and for_speaker(member.name, old, old) == member.name:
                names[member.name] = self._unused(for_speaker(member.name, old, new))
        for tier in self.tiers:
            if (helper := tier.helper) and helper.transcript in names:
                names[tier.name] = f"{helper.kind} ({helper.author}) {names[helper.transcript]}"
        for tier in self.tiers:
            tier.name, tier.parent = names.get(tier.name, tier.name), names.get(tier.parent or "", tier.parent)
        self.provenance.rename(names)
        self.choose(self.transcripts())

    def _placed(self, segment: Segment) -> Segment:
        if not self.start - 0.001 <= segment.start <= segment.end <= (self.end or segment.end) + 0.001:
            raise UserError(f"{self.path}: {segment.start:g} to {segment.end:g} s is not within the recording.")
        own = (tier for tier in self.transcripts() if (tier.name, tier.speaker) == (segment.tier, segment.speaker))
        tier = next(own, None) or self.tier_for(segment.speaker)
        state = segment.state
        if not segment.text.strip() and state not in (State.EMPTY, State.DRAFT):
            state = State.CLEARED
        elif segment.text.strip() and state in (State.EMPTY, State.CLEARED):
            state = State.CHECKED
        words = [
            word._replace(start=max(word.start, segment.start), end=min(word.end, segment.end))
            for word in segment.words
            if min(word.end, segment.end) - max(word.start, segment.start) >= 0.001
        ]
        return segment._replace(tier=tier.name, state=state, words=words, id="")

    def _replace_on(self, tier: Tier, old: Sequence[Segment], new: Sequence[Segment], with_units: bool) -> None:
        if sum(other.name == tier.name for other in self.tiers) > 1:
            raise UserError(f'{self.path} has two tiers called "{tier.name}". Rename one of them.')
        present: dict[tuple[int, int, str], list[Segment]] = {}
        for segment in tier.segments:
            present.setdefault(_key(segment), []).append(segment)
        gone = []
        for segment in old:
            if not present.get(_key(segment)):
                raise Conflict(
                    f"{self.path}: the text at {segment.start:.1f} s was changed meanwhile. Look at it again."
                )
            gone.append(present[_key(segment)].pop())
        kept, coming = [segment for some in present.values() for segment in some], Timeline(new)
        gone += [segment for segment in kept if not segment.text.strip() and coming.overlapping(segment)]
        kept = [segment for segment in kept if segment.text.strip() or not coming.overlapping(segment)]
        others = Timeline([*kept, *new])
        for segment in () if self.has_cues else new:
            if any(other is not segment for other in others.overlapping(segment)):
                raise Conflict(f'{self.path}: two segments of "{tier.name}" would overlap at {segment.start:.1f} s.')

        # A new segment takes the id of an old one in its place, and with that all that depends on it.
        earlier, unclaimed = Timeline(gone), {segment.id for segment in gone}
        for segment in coming.items:
            margin = 0.0005 if segment.start == segment.end else -0.0005
            rivals = gone if len(gone) == len(new) == 1 else earlier.overlapping(segment, margin)
            own = next((other.id for other in rivals if other.id in unclaimed), "")
            unclaimed.discard(own)
            kept.append(segment._replace(id=own))
        tier.segments, tier.is_changed = Timeline(kept).items, True
        if not self.has_cues:
            self._replace_words(tier, earlier, coming, with_units)

    def _replace_words(self, tier: Tier, old: Timeline[Segment], new: Timeline[Segment], with_units: bool) -> None:
        """Bring the tier's helpers up to date. A word that stays as it was keeps what they say about it."""
        before = {(word[:3], segment.realigned) for segment in old.items for word in segment.words}
        staying: list[tuple[Word, Segment]] = []
        made: defaultdict[tuple[HelperKind, str], list[Segment]] = defaultdict(list)
        for segment in new.items:
            author = ALIGNER if segment.realigned else "model"
            for word in segment.words:
                if (word[:3], segment.realigned) in before and segment.state != State.DRAFT:
                    staying.append((word, segment))
                    continue
                made["words", author].append(Segment(word.start, word.end, word.word))
                if with_units:
                    made["confidence", author].append(Segment(word.start, word.end, f"{word.confidence:.2f}"))
                    made["units", author] += _units(word)
        kept = Timeline(word for word, _ in staying)
        unchecked = Timeline(word for word, segment in staying if segment.state != State.CHECKED)
        old_words = {word.word for segment in old.items for word in segment.words}

        def is_stale(item: Segment) -> bool:
            return bool(old.overlapping(item) or new.overlapping(item)) and not kept.overlapping(item)

        def is_resolved(doubt: Segment) -> bool:
            is_persons_note = doubt.text.strip() and doubt.text not in old_words and "[" not in doubt.text
            return bool(old.overlapping(doubt)) and not unchecked.overlapping(doubt) and not is_persons_note

        for helper in self.helpers(tier):
            helper.drop(is_resolved if helper.holds("doubts") else is_stale)
        for (kind, author), items in made.items():
            if items:
                helper = self._helper(tier, kind, author)
                helper.segments = Timeline(item for item in (*helper.segments, *items) if item.text.strip()).items
                helper.is_changed = True

    def _helper(self, tier: Tier, kind: HelperKind, author: str) -> Tier:
        """Made if it is missing. Words and their details lie inside their sentence, and doubts may lie anywhere."""
        name = helper_name(kind, tier.name, author)
        if found := next((other for other in self.tiers if other.name == name), None):
            return found
        is_inside = kind != "doubts"
        parent = self.anchor(tier).name if is_inside else None
        self.tiers.append(Tier(name, parent=parent, constraint=INCLUDED if is_inside else None))
        return self.tiers[-1]

    def family(self, tier: Tier) -> list[Tier]:
        """The tier with the user's tiers above and below it, parents first."""
        by_name = {other.name: other for other in self.own_tiers}
        while tier.parent in by_name:
            tier = by_name.pop(tier.parent)
        family = [tier]
        for member in family:
            family += [by_name.pop(name) for name, other in list(by_name.items()) if other.parent == member.name]
        return family

    def _unused(self, name: str) -> str:
        names = {tier.name for tier in self.tiers}
        numbered = (f"{name} {number}" for number in itertools.count(2))
        return next(each for each in numbered if each not in names) if name in names else name


def split(segment: Segment, time: float, offset: int) -> tuple[Segment, Segment]:
    """Its halves before and after `time`, with the text parted before the character at `offset`."""

    def half(span: Span, text: str) -> Segment:
        state = segment.state if text.strip() else State.EMPTY
        words = Timeline(segment.words).centred_in(span)
        return segment._replace(start=span.start, end=span.end, text=text.strip(), state=state, words=words)

    before, after = Span(segment.start, time), Span(time, segment.end)
    return half(before, segment.text[:offset]), half(after, segment.text[offset:])


def merged(segments: Sequence[Segment]) -> Segment:
    """One segment of the first one's speaker. It is checked only if all of its parts are."""
    parts = Timeline(segments).items
    states = {part.state for part in parts if part.text.strip()} or {parts[0].state}
    return parts[0]._replace(
        end=max(part.end for part in parts),
        text=" ".join(part.text.strip() for part in parts if part.text.strip()),
        words=[word for part in parts if part.realigned == parts[0].realigned for word in part.words],
        state=states.pop() if len(states) == 1 else State.UNSURE if State.UNSURE in states else State.EDITED,
    )


def folder_tiers(documents: Sequence[Document], patterns: Sequence[str] = ()) -> dict[Path, list[str]]:
    """The names of the transcript tiers of each of a folder's files. Raises AmbiguousTiers.

    `patterns` decide in each file that has such a tier.
    """
    codes = tiers_of_codes(tier for document in documents for tier in document.own_tiers)
    names = {}
    for document in documents:
        chosen = document.named_tiers(patterns) or transcript_tiers(document.own_tiers, codes, document.path)
        names[document.path] = [tier.name for tier in chosen if tier.texts]
    return names


def _key(segment: Segment) -> tuple[int, int, str]:
    return *milliseconds(segment), segment.text


def _units(word: Word) -> list[Segment]:
    spans = ((max(unit.start, word.start), min(unit.end, word.end), unit.unit) for unit in word.units)
    return [Segment(start, end, unit) for start, end, unit in spans if end - start >= 0.001]
