"""Remove the mark-up of well-known corpora, and transcribers' marks, from transcripts. Ordinary punctuation stays."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import regex

from allograph.core.errors import UserError
from allograph.corpus.card import Card
from allograph.corpus.rows import Row
from allograph.text.marks import BRACKETED, WELL_KNOWN, SpeakerLabels, blanked

_PUNCTUATION_TAGS = {"comma": ",", "period": ".", "questionmark": "?", "exclamationpoint": "!"}
_PATTERN_SECONDS = 2
_EVENTS = "noise|laughter|silence|vocalized-noise|laugh|sigh|cough|mn|breath|lipsmack|sneeze|skip|pause"
_SWITCHBOARD = (
    (rf"<[^<>]*>|\(%hesitation\)|\[(?:{_EVENTS})\]", " "),
    (r"_1\b", ""),
    (r"\[laughter-(\S+)\]", r"\1"),
    # A word that was both mispronounced and cut off keeps what was said.
    (r"\[([^\s\[\]/]*\[[^\s\[\]/]*\][^\s\[\]/]*)/[^\s/]*\]", r"\1"),
    (r"\[[^\s\[\]/]*/([^\s/]*)\]", r"\1"),
    (r"-?\[[^\s\[\]]*\]-?", "-"),
    (r"[{}()]", ""),
)


def _common_voice(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1]
    return text.replace('""', '"')


def _tedlium(text: str) -> str:
    if "ignore_time_segment_in_scoring" in text.lower():
        return ""
    text = " ".join(re.sub(r"(?i)<unk>", " ", text).split())
    return re.sub(r"(?i) ('(?:s|t|re|ve|m|ll|d|clock|all))(?!\S)", r"\1", text)


def _gigaspeech(text: str) -> str:
    text = " ".join(re.sub(r"(?i)<(?:sil|other|noise|music)>", " ", text).split())
    return re.sub(rf"(?ai) ?<({'|'.join(_PUNCTUATION_TAGS)})>", lambda tag: _PUNCTUATION_TAGS[tag[1].lower()], text)


def _switchboard(text: str) -> str:
    for pattern, replacement in _SWITCHBOARD:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return text


def _earnings22(text: str) -> str:
    return re.sub(r"(?i)<(?:noise|crosstalk|affirmative|inaudible|laugh|silence|unk)>", " ", text)


CLEANUPS: dict[str, Callable[[str], str]] = {
    "none": str,
    "common_voice": _common_voice,
    "tedlium": _tedlium,
    "gigaspeech": _gigaspeech,
    "switchboard": _switchboard,
    "earnings22": _earnings22,
}


def clean_transcript(text: str, corpus: str) -> str | None:
    """The transcript without the corpus's mark-up, or None when nothing is left."""
    if corpus not in CLEANUPS:
        raise UserError(f'There is no clean-up for "{corpus}". Use one of: {", ".join(CLEANUPS)}.')
    return " ".join(CLEANUPS[corpus](text.strip()).split()) or None


class Cleaner:
    """Cleans the transcripts of one source, and counts what it takes out."""

    def __init__(self, card: Card, implied: str | None = None) -> None:
        """`implied` is the clean-up that the layout asks for."""
        self._corpus = card.cleanup or implied or "none"
        self._remove = [_pattern(source, "remove") for source in card.marks.remove]
        if card.cleanup != "none":
            self._remove.append(WELL_KNOWN)
        self._finds_labels = card.cleanup != "none"
        self._keep = [_pattern(source, "keep") for source in card.marks.keep]
        self.removed: Counter[str] = Counter()
        """Each mark as it was typed. These are the user's words, so `notes` gives only their number."""
        self.bracketed: Counter[str] = Counter()
        """Text in brackets that stays, because it is no known mark."""

    def __call__(self, text: str) -> str:
        """The transcript on one line, which is empty if it was only marks."""
        text = " ".join(text.split())
        marks = self._marks(text)
        self.removed.update(text[start:end] for start, end in marks)
        if (cleaned := clean_transcript(text, self._corpus) or "") != text:
            text, marks = cleaned, self._marks(cleaned)
        edges = [0, *(edge for mark in marks for edge in mark), len(text)]
        text = " ".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        self.bracketed.update(found for found in BRACKETED.findall(text) if not _spans(self._keep, found))
        return " ".join(text.split())

    def take_speaker_labels(self, rows: Sequence[Row]) -> None:
        """Take names such as `MAN:` out of the texts. A row with one name, and no speaker yet, is that speaker's."""
        labels = SpeakerLabels((row.text for row in rows), any(row.is_segment or "\n" in row.text for row in rows))
        for row in rows:
            if found := self._labels(row.text, labels):
                self.removed.update(row.text[start:end].strip() for start, end in found)
                is_whole_turn = len(set(found.values())) == 1 and not row.text[: min(found)[0]].strip()
                row.speaker = row.speaker or (found[min(found)] if is_whole_turn else None)
                row.text = blanked(row.text, found)

    def spoken(self, text: str, labels: SpeakerLabels) -> str:
        """Another system's transcript, with spaces in the place of what the references would have lost."""
        return blanked(text, [*self._marks(text), *self._labels(text, labels)])

    def _labels(self, text: str, labels: SpeakerLabels) -> dict[tuple[int, int], str]:
        found = labels.find(text) if self._finds_labels else ()
        return {span: name for span, name in found if not _spans(self._keep, text[slice(*span)])}

    def notes(self) -> list[str]:
        notes = []
        if self.removed:
            notes.append(
                f"Marks and codes removed from the transcripts, such as [noise] or xxx: {self.removed.total():,}. "
                "`marks: {keep: [PATTERN]}` in a card keeps one."
            )
        if self.bracketed:
            notes.append(
                f"Stretches in brackets that are read as spoken words: {self.bracketed.total():,}. If they are "
                r"comments, remove them in a card, as with `marks: {remove: ['\[.*?\]']}`."
            )
        return notes

    def _marks(self, text: str) -> list[tuple[int, int]]:
        """Where the marks are, in order and without overlaps."""
        spans = sorted(_spans(self._remove, text))
        kept = {place for span in _spans(self._keep, text) for place in range(*span)} if spans else set()
        marks: list[tuple[int, int]] = []
        for start, end in spans:
            if not kept.isdisjoint(range(start, end)):
                continue
            if marks and start < marks[-1][1]:
                marks[-1] = marks[-1][0], max(end, marks[-1][1])
            else:
                marks.append((start, end))
        return marks


def _pattern(source: str, key: str) -> regex.Pattern[str]:
    # As regular expressions, `[noise]` would take five letters out of every word, and `um` would cut up `drum`.
    if re.fullmatch(r"[\[({<]+\w[\w ]*[\])}>]+", source):
        source = regex.escape(source)
    elif re.fullmatch(r"[\w ]+", source, re.ASCII) or regex.fullmatch(r"[\p{Cased}\p{M} ]+", source):
        source = rf"\b{source}\b"
    try:
        return regex.compile(source, regex.IGNORECASE)
    except regex.error as error:
        raise UserError(
            f"The card's marks.{key} has '{source}', which is not a regular expression ({error}). To match those "
            f"very characters, write '{regex.escape(source)}'."
        ) from None


def _spans(patterns: list[regex.Pattern[str]], text: str) -> list[tuple[int, int]]:
    spans = []
    for pattern in patterns:
        try:
            timeout = None if pattern is WELL_KNOWN else _PATTERN_SECONDS
            spans += [found.span() for found in pattern.finditer(text, timeout=timeout) if found[0]]
        except TimeoutError:
            raise UserError(f"The card's marks pattern '{pattern.pattern}' takes too long. Simplify it.") from None
    return spans
