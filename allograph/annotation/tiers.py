"""Tiers: which of them hold the transcript, whose speech each is, and which are allograph's own."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from rapidfuzz import fuzz

from allograph.annotation.codes import why_not_speech
from allograph.annotation.transcript import Segment, State, Timeline, shared
from allograph.core.errors import UserError

DEFAULT_TIER = "transcription"
UNKNOWN_SPEAKER = "unknown"
ASSOCIATION, INCLUDED = "Symbolic_Association", "Included_In"

HelperKind = Literal["words", "units", "confidence", "doubts"]
_HELPER = re.compile(r"(words|units|confidence|doubts) \((model|aligner)\) ?(.*)", re.DOTALL)
# ELAN names a tier from FLEx for its speaker, level, content and writing system, as in A_phrase-txt-qvi.
_FLEX = re.compile(r"(?:(.+)_)?((?:phrase|word|morph)-\w+-.+|paragraph)")
_TRANSCRIPT = re.compile(r"(?i)(transcri\w*|utterances?|sentences?|ortho\w*|speech|text|tx|default|draft)")
_COMMENTARY = (
    r"gloss\w*|transl\w*|tradu[cç]\w*|übersetzung|перевод|notes?|notas?|comments?|ft|ge|gls|pos|topics?|"
    r"noises?|events?|background|gestures?"
)
_ANALYSIS = (
    rf"words?|phones?|phonemes?|segments?|syllables?|morph\w*|mb|tones?|ipa|phonetic|english|markers?|ref|{_COMMENTARY}"
)
# These name what a tier holds and not who speaks, but do not say that it is the transcript.
_CONTENT = re.compile(
    rf"{_TRANSCRIPT.pattern}|{_ANALYSIS}|phrases?|clauses?|turns?|lines?|chunks?|units?|ipus?|iu|utt|ort|orth|trs|txt|"
    r"annotations?|labels?|intervals?|tiers?|items?|tokens?|prompts?|stimul\w+|silences|content|texts?|texte?o?s?|"
    r"transkri\w*|trascri\w*|ortogra\w*|frases?|oraci[oó]n(es)?|enunciados?|palabras?|palavras?|énoncés?|mots?|"
    r"satz|sätze|wort|wörter|äußerung|zin|kalimat|věta|fráze|текст|фраза|предложение|句子|文本|発話|문장"
)
_ABBREVIATION = re.compile(r"[A-Z]|[B-DF-HJ-NP-TV-XZ]{2,4}|[A-Z]DS|sounding|silent|(non-?)?speech|sil|spn?")
_LARGEST_OVERLAP = 0.5
_LEAST_LIKENESS = 50


class Helper(NamedTuple):
    """What the name of a tier that allograph adds says about it."""

    kind: str
    author: str
    """`model` or `aligner`."""
    transcript: str
    """The name of the tier that it is about."""


@dataclass
class Tier:
    name: str
    segments: list[Segment] = field(default_factory=list)
    participant: str | None = None
    kind: str | None = None
    """ELAN's linguistic type."""
    parent: str | None = None
    constraint: str | None = None
    """How it depends on its parent, in ELAN's words."""
    has_vocabulary: bool = False
    """Its values are picked from a list."""
    untimed: list[str] = field(default_factory=list)
    """Texts that the file gives no place in the recording."""
    speaker: str | None = None
    """Known once the tier is chosen as a transcript."""
    key: str | None = None
    """What its format finds it by, also after it is renamed. A new tier has none."""
    like: str | None = None
    """The key of the tier whose other settings a new one takes."""
    is_changed: bool = False
    """Its segments are no longer those of the file."""

    @property
    def texts(self) -> list[str]:
        return [text.strip() for text in (*(s.text for s in self.segments), *self.untimed) if text.strip()]

    @property
    def helper(self) -> Helper | None:
        found = _HELPER.match(self.name)
        return Helper(found[1], found[2], found[3] or DEFAULT_TIER) if found else None

    def holds(self, kind: HelperKind) -> bool:
        """Whether it is a helper tier of this kind."""
        return bool(self.helper and self.helper.kind == kind)

    def drop(self, is_unwanted: Callable[[Segment], bool]) -> None:
        kept = [segment for segment in self.segments if not is_unwanted(segment)]
        if len(kept) < len(self.segments):
            self.segments, self.is_changed = kept, True

    @property
    def has_drafts(self) -> bool:
        return any(segment.state in (State.DRAFT, State.EDITED) for segment in self.segments)


class AmbiguousTiers(UserError):
    """`choices` has the start of the text of each tier that may be the transcript of `file`."""

    def __init__(self, file: Path, tiers: Sequence[Tier]) -> None:
        super().__init__(
            f"{file}: it is not clear which tiers hold the transcript. Choose with --tier NAME, or in a card "
            f"(`path: {file.parent.name or '.'}` and `tiers: [NAME]`), from: {with_examples(tiers)}."
        )
        self.file = file
        self.choices = {tier.name: "".join(tier.texts[:1])[:60] for tier in tiers}


def helper_name(kind: HelperKind, of: str = DEFAULT_TIER, author: str = "model") -> str:
    """The name of a tier that is never read as a transcript."""
    return f"{kind} ({author})" + ("" if of == DEFAULT_TIER else f" {of}")


def tiers_of_codes(tiers: Iterable[Tier]) -> dict[str, str]:
    """What each tier that is not speech holds, by name. One file is too little: a word may be said five times over."""
    values: dict[str, list[str]] = {}
    for tier in tiers:
        # A poor model may well write the same word everywhere.
        if not tier.has_drafts:
            values.setdefault(tier.name, []).extend(tier.texts)
    found = {}
    for name, texts in values.items():
        is_abbreviated = len(set(texts)) < len(texts) and all(map(_ABBREVIATION.fullmatch, texts))
        if why := why_not_speech(texts) or ("codes" if is_abbreviated else None):
            found[name] = why
    return found


def matches(name: str, pattern: str) -> bool:
    """A name without a speaker also stands for the tiers that were made after it for speakers: `tx` for `tx@Ana`."""
    return pattern in (name, name.partition("@")[0]) or fnmatch.fnmatchcase(name, pattern)


def matching(tiers: Iterable[Tier], patterns: Sequence[str]) -> list[Tier]:
    return [tier for tier in tiers if any(matches(tier.name, pattern) for pattern in patterns)]


def transcript_tiers(tiers: Sequence[Tier], codes: Mapping[str, str], file: Path) -> list[Tier]:
    """The tiers whose text is the speech: the only one that may be, those named as transcripts, or one a speaker."""
    waiting = {tier.name for tier in tiers if not tier.texts and _is_transcript(tier.name, tier.kind or "")}
    # What hangs on a transcript that is still to be typed is about the speech, and not the speech.
    filled = [tier for tier in tiers if tier.texts and (_is_transcript(tier.name) or tier.parent not in waiting)]
    if any(_is_flex_text(tier) for tier in tiers):
        filled = list(filter(_is_flex_text, filled))
    return _choose(filled, codes, file)


def tiers_to_write(tiers: Sequence[Tier], file: Path, has_gaps: bool) -> list[Tier]:
    """The tiers that would be the transcript once their empty segments, or else they themselves, were filled."""
    codes = tiers_of_codes(tiers)
    if any(_is_flex_text(tier) for tier in tiers):
        tiers = list(filter(_is_flex_text, tiers))
    used = [tier for tier in tiers if tier.segments or tier.untimed]
    chosen = _choose(used, codes, file, has_gaps) or _choose(tiers, codes, file, has_gaps)

    def awaits_its_speaker(tier: Tier, other: Tier) -> bool:
        are_people = bool(tier.participant and other.participant and not tier.parent and not other.parent)
        is_sibling = for_speaker(tier.name, None, "") == for_speaker(other.name, None, "")
        are_others = are_people and tier.participant != other.participant and not _has_word(_ANALYSIS, tier.name)
        return not tier.texts and tier.kind == other.kind and (is_sibling or are_others)

    names = {tier.name for tier in chosen}
    return [tier for tier in tiers if tier.name in names or any(awaits_its_speaker(tier, other) for other in chosen)]


def _choose(tiers: Sequence[Tier], codes: Mapping[str, str], file: Path, named_for_people: bool = False) -> list[Tier]:
    candidates = [
        tier
        for tier in tiers
        if (tier.name not in codes or tier.has_drafts) and not _has_word(_COMMENTARY, tier.name)
        if _is_transcript(tier.name) or not tier.has_vocabulary
    ]
    if len(candidates) < 2:
        return candidates
    plain = [tier for tier in candidates if not _has_word(_ANALYSIS, tier.name)]
    by_name = [tier for tier in plain if any(map(_TRANSCRIPT.fullmatch, _words(tier.name)))]
    names = {tier.name for tier in candidates}
    independent = [tier for tier in plain if tier.parent not in names]
    by_kind = [tier for tier in independent if _TRANSCRIPT.fullmatch(tier.kind or "")]
    by_flex = [tier for tier in candidates if _is_flex_text(tier) and "fonipa" not in tier.name]
    chosen = by_flex or by_name or by_kind or independent
    people = [tier.name if named_for_people else _named_speaker(tier) for tier in chosen]
    are_different_people = all(people) and len(set(people)) == len(chosen)
    are_made_alike = len({for_speaker(tier.name, None, "") for tier in chosen}) == 1
    if (
        chosen
        and len({tier.kind for tier in chosen}) == 1
        and (are_different_people or are_made_alike or _take_turns(chosen))
    ):
        names = {tier.name for tier in chosen}
        names |= {tier.name for tier in independent if tier.name not in names and _is_another_speaker(tier, chosen)}
        return [tier for tier in candidates if tier.name in names]
    raise AmbiguousTiers(file, candidates)


def _is_another_speaker(tier: Tier, chosen: Sequence[Tier]) -> bool:
    """Whether a tier is named for a person who speaks in the turns that the transcript leaves, or has only drafted."""
    is_drafted = any(segment.drafted_by for segment in tier.segments)
    is_named = tier.participant or "@" in tier.name or not tier.name.islower() or is_drafted
    if not tier.texts or not is_named or not _speaker_of(tier, is_alone=False, is_everywhere=False):
        return False
    spoken = Timeline(segment for other in chosen for segment in other.segments if segment.text.strip())
    own = [segment for segment in tier.segments if segment.text.strip()]
    covered = sum(
        shared(segment, other)
        for segment in own
        for other in spoken.overlapping(segment)
        # A correction may have been copied to its speaker's tier, while a translation is nothing like the draft.
        if other.state == State.CHECKED or fuzz.ratio(segment.text.lower(), other.text.lower()) < _LEAST_LIKENESS
    )
    return covered < _LARGEST_OVERLAP * sum(segment.end - segment.start for segment in own)


def speakers_of(tiers: Sequence[Tier], is_everywhere: bool = False) -> list[str | None]:
    """For the transcript tiers of a file. `is_everywhere`: several files all have the same single one."""
    general = {tier.name.partition("@")[0] for tier in tiers if "@" in tier.name}
    speakers = [
        tier.participant if tier.name in general else _speaker_of(tier, len(tiers) == 1, is_everywhere)
        for tier in tiers
    ]
    return [None if speaker == UNKNOWN_SPEAKER else speaker for speaker in speakers]


def _named_speaker(tier: Tier) -> str | None:
    """The participant, else the NAME of `tx@NAME` or of FLEx's `NAME_phrase-txt-qvi`."""
    named = (name.rpartition("@")[2] for name in (tier.name, tier.parent or "") if "@" in name)
    flex = _FLEX.fullmatch(tier.name)
    return tier.participant or next(named, None) or (flex[1] if flex else None)


def _speaker_of(tier: Tier, is_alone: bool, is_everywhere: bool) -> str | None:
    """A speaker that is not named as such is the tier's name, unless that says what the tier holds."""
    if (named := _named_speaker(tier)) or _FLEX.fullmatch(tier.name):
        return named
    if is_alone and (tier.kind is not None or (is_everywhere and tier.name.islower())):
        return None
    for name in (tier.name, tier.parent or ""):
        words = [word for word in _words(name) if not _CONTENT.fullmatch(word.rstrip("0123456789"))]
        if any(not word.isdigit() for word in words):
            return name
    # "speech 1" and "speech 2" are two people.
    return tier.name if (not is_alone and any(map(str.isdigit, tier.name))) or tier.name.isdigit() else None


def for_speaker(name: str, old: str | None, new: str) -> str:
    """What a tier of the speaker `old` would be called if it were `new`'s."""
    if flex := _FLEX.fullmatch(name):
        return f"{new}_{flex[2]}"
    if old and "@" not in name and (own := re.search(rf"(?<![^\W_]){re.escape(old)}(?![^\W_])", name)):
        return name[: own.start()] + new + name[own.end() :]
    return f"{name.partition('@')[0]}@{new}"


def with_examples(tiers: Iterable[Tier]) -> str:
    return listed([f'"{tier.name}" ({tier.texts[0][:30] if tier.texts else "no text yet"})' for tier in tiers])


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "") or "none"


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)


def _has_word(pattern: str, name: str) -> bool:
    # What follows @ is a speaker, who may well be called GE.
    return bool(re.search(rf"(?i)(?<![a-z])({pattern})(?![a-z])", name.partition("@")[0]))


def _is_transcript(*names: str) -> bool:
    return any(_TRANSCRIPT.fullmatch(word) and word != "default" for name in names for word in _words(name))


def _is_flex_text(tier: Tier) -> bool:
    flex = _FLEX.fullmatch(tier.name)
    return bool(flex and flex[2].startswith("phrase-txt-"))


def _take_turns(tiers: Sequence[Tier]) -> bool:
    """Speakers mostly talk one at a time, while a translation lies on top of its transcript."""
    spans = [(s.start, s.end, number) for number, tier in enumerate(tiers) for s in tier.segments if s.text.strip()]
    if not all(tier.texts for tier in tiers):
        spans = [(s.start, s.end, number) for number, tier in enumerate(tiers) for s in tier.segments]
    lengths = [0.0] * len(tiers)
    overlap = reached = 0.0
    for start, end, number in sorted(spans):
        lengths[number] += end - start
        overlap += max(0.0, min(end, reached) - start)
        reached = max(reached, end)
    return overlap <= _LARGEST_OVERLAP * (sum(lengths) - max(lengths))
