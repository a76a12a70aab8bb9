"""Which tiers of an ELAN or Praat file hold the transcript, and whose speech each is."""

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from allograph.annotation.codes import why_not_speech
from allograph.core.errors import UserError
from allograph.corpus.layouts.tiers import Tier

_TRANSCRIPT = re.compile(r"(?i)(transcri\w*|utterances?|sentences?|ortho\w*|speech|text|tx|default|draft)")
_COMMENTARY = r"gloss\w*|transl\w*|tradu[cç]\w*|übersetzung|перевод|notes?|comments?|ft|ge|pos|topics?"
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


def tiers_of_codes(tiers: Iterable[Tier]) -> dict[str, str]:
    """What each tier that is not speech holds, by name. One file is too little: a word may be said five times over."""
    values: dict[str, list[str]] = {}
    for tier in tiers:
        values.setdefault(tier.name, []).extend(tier.texts)
    found = {}
    for name, texts in values.items():
        is_abbreviated = len(set(texts)) < len(texts) and all(map(_ABBREVIATION.fullmatch, texts))
        if why := why_not_speech(texts) or ("codes" if is_abbreviated else None):
            found[name] = why
    return found


def matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatch.fnmatchcase(name, pattern)


def transcript_tiers(tiers: Sequence[Tier], codes: Mapping[str, str], file: Path) -> list[Tier]:
    """The only tier that may be speech, the tiers named as transcripts, or one tier for each speaker."""
    waiting = {tier.name for tier in tiers if not tier.texts and _is_transcript(tier.name, tier.kind or "")}
    candidates = [
        tier
        for tier in tiers
        if tier.texts and tier.name not in codes and not _has_word(_COMMENTARY, tier.name)
        # What hangs on a transcript that is still to be typed is about the speech, and not the speech.
        if _is_transcript(tier.name) or not (tier.has_vocabulary or tier.parent in waiting)
    ]
    if len(candidates) < 2:
        return candidates
    plain = [tier for tier in candidates if not _has_word(_ANALYSIS, tier.name)]
    by_name = [tier for tier in plain if any(map(_TRANSCRIPT.fullmatch, _words(tier.name)))]
    names = {tier.name for tier in candidates}
    independent = [tier for tier in plain if tier.parent not in names]
    by_kind = [tier for tier in independent if _TRANSCRIPT.fullmatch(tier.kind or "")]
    chosen = by_name or by_kind or independent
    participants = [tier.participant for tier in chosen]
    different_people = all(participants) and len(set(participants)) == len(chosen)
    if chosen and len({tier.kind for tier in chosen}) == 1 and (different_people or _take_turns(chosen)):
        return chosen
    raise UserError(
        f"{file}: it is not clear which tiers hold the transcript. Choose in a card (`path: {file.parent.name or '.'}` "
        f"and `tiers: [NAME]`) from: {with_examples(candidates)}."
    )


def speaker_of(tier: Tier, is_alone: bool, is_everywhere: bool) -> str | None:
    """The participant, else the tier's name in Praat or the NAME of ELAN's `tx@NAME`, unless it names the content.

    `is_alone`: it is its file's only transcript. `is_everywhere`: so it is in every one of several files.
    """
    if tier.participant:
        return tier.participant
    for name in (tier.name, tier.parent or ""):
        if "@" in name:
            return name.rpartition("@")[2] or None
    if is_alone and (tier.kind is not None or (is_everywhere and tier.name.islower())):
        return None
    for name in (tier.name, tier.parent or ""):
        words = [word for word in _words(name) if not _CONTENT.fullmatch(word.rstrip("0123456789"))]
        if any(not word.isdigit() for word in words):
            return name
    # "speech 1" and "speech 2" are two people.
    return tier.name if (not is_alone and any(map(str.isdigit, tier.name))) or tier.name.isdigit() else None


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


def _take_turns(tiers: list[Tier]) -> bool:
    """Speakers mostly talk one at a time, while a translation lies on top of its transcript."""
    spans = [
        (start, end, number)
        for number, tier in enumerate(tiers)
        for start, end, text in tier.annotations
        if start is not None and end is not None and text.strip()
    ]
    lengths = [0.0] * len(tiers)
    overlap = reached = 0.0
    for start, end, number in sorted(spans):
        lengths[number] += end - start
        overlap += max(0.0, min(end, reached) - start)
        reached = max(reached, end)
    return overlap <= _LARGEST_OVERLAP * (sum(lengths) - max(lengths))
