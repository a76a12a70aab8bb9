"""SubRip and WebVTT: reading their cues, and cutting segments into cues that can be read while they are shown."""

import contextlib
import html
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pysubs2
import regex

from allograph.annotation.document import Document
from allograph.annotation.provenance import stamped
from allograph.annotation.tiers import DEFAULT_TIER, Tier
from allograph.annotation.transcript import Segment, State, Word, milliseconds
from allograph.core.textfiles import read_document

# The usual limits of broadcasters: two lines of 42 columns, for at most seven seconds.
COLUMNS, SECONDS = 42, 7.0
# How much a cut prefers a pause, in columns for each second of it.
_PAUSE_WORTH = 60

_TIMING = re.compile(r"^\s*\d.*-->|-->\s*\d+:|^\s*\d+:\d\d[\d:.,]*\s*[-–—]*>")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]+)>")
# A word's own time, or a reading that is printed above it.
_NOT_SPOKEN = re.compile(r"<[\d:.]+>|<rt>[^<>]*(?:</rt>)?")
_STYLING = re.compile(r"(?i)</?(?:[ibusv]|c|font|lang|ruby)(?:[\s.][^<>]*)?>")
# SubRip has no escapes. An invisible word joiner keeps a player from taking text for a tag or a timing.
_JOINER = "\u2060"
_MARKUP = re.compile(r"<|\{|\\(?=[nNh])|&(?=#?\w+;)|-(?=>)")
_LONGEST_ROLL = 0.1
_SIGNATURE = "\n\n\n"


class _Cue(NamedTuple):
    first: int
    last: int
    """Its lines in the file, from its number or name to before `last`."""
    timing: int
    segment: Segment | None
    """None if its times are damaged. Its text has a line for each row on the screen."""


class _Item(NamedTuple):
    """What a line never breaks: a word with the space before it, or one character of a script without spaces."""

    text: str
    start: float
    end: float


def read(path: Path, encoding: str | None = None) -> Document:
    """A segment's id is the number of the line with its times."""
    source = read_document(path, encoding) + "\n"
    found = list(_parse(source))
    segments = _unrolled([cue.segment for cue in found if cue.segment and cue.segment.text])
    cause = "the times are not written as in 00:01:02,500 --> 00:01:04,000."
    faults = [(cue.timing + 1, cause) for cue in found if cue.segment is None]
    tier = Tier(DEFAULT_TIER, [segment._replace(text=segment.text.replace("\n", " ")) for segment in segments])
    return Document([tier], source=source.encode(), has_cues=True, faults=faults)


def write(document: Document) -> bytes:
    """A cue that did not change keeps its styling and settings, and notes between the cues stay."""
    is_webvtt = document.path.suffix.lower() == ".vtt"
    source = document.source.decode() or ("WEBVTT\n" if is_webvtt else "")
    lines, stored = source.split("\n"), list(_parse(source))
    segments = [segment for tier in document.tiers for segment in tier.segments if segment.text.strip()]
    wanted = {_shown(segment): segment for segment in segments}
    blocks: list[tuple[float, list[str], bool]] = []
    reached, time = 0, -1.0
    for cue in stored:
        blocks.append((time, lines[reached : cue.first], False))
        reached, time = cue.last, cue.segment.start if cue.segment else time
        if cue.segment is None or wanted.pop(_shown(cue.segment), None) is not None:
            is_named = is_webvtt and cue.first < cue.timing and not lines[cue.first].strip().isdigit()
            blocks.append((time, lines[cue.first if is_named else cue.timing : cue.last], not is_named))
    blocks.append((time, lines[reached:], False))
    blocks += [(segment.start, _cue_lines(segment, is_webvtt), True) for segment in wanted.values()]
    numbers, written = itertools.count(1), ""
    for _, block, is_numbered in sorted(blocks, key=lambda block: block[0]):
        if text := "\n".join(block).strip("\n"):
            written += (f"{next(numbers)}\n" if is_numbered else "") + text + "\n\n"
    is_lone_draft = len(segments) == 1 and segments[0].state not in (State.CHECKED, State.ALIGNED)
    return (written.removesuffix("\n\n") + _SIGNATURE if is_lone_draft else written).encode()


def is_signed(document: Document) -> bool:
    """Whether it ends as a draft of a single cue does."""
    return document.source.endswith(_SIGNATURE.encode())


def cues(segments: Sequence[Segment]) -> list[Segment]:
    """The segments in parts that fit the screen. Those that no person has checked are stamped as drafts."""
    found = []
    for segment in segments:
        if not segment.text.strip():
            continue
        groups = list(_groups(list(_items(segment))))
        edges = [segment.start, *(group[0].start for group in groups[1:]), segment.end]
        for group, (start, end) in zip(groups, itertools.pairwise(edges), strict=True):
            start = max(start, min(group[0].start, group[-1].end - SECONDS), group[0].start - 1)
            end = max(min(end, max(start + SECONDS, group[-1].end)), start + 0.001)
            cue = segment._replace(start=round(start, 3), end=round(end, 3), text="\n".join(_lines(group)), words=())
            found.append(cue if segment.state in (State.CHECKED, State.ALIGNED) else stamped(cue))
    return found


def _parse(source: str) -> Iterator[_Cue]:
    """pysubs2 gets one cue at a time, or it would add damaged timings, and WebVTT's ids and notes, to the last text."""
    lines = source.split("\n")
    is_webvtt = source.lstrip().startswith("WEBVTT")
    timings = [number for number, line in enumerate(lines) if _TIMING.search(line)]

    def first_line(timing: int) -> int:
        label = lines[timing - 1].strip() if 0 < timing < len(lines) else ""
        is_name = is_webvtt and label and timing > 1 and not lines[timing - 2].strip()
        is_number = label.isdigit() and not is_webvtt
        return timing - 1 if (is_name and not _TIMING.search(label)) or is_number else timing

    for timing, following in itertools.pairwise([*timings, len(lines)]):
        body = lines[timing + 1 : following]
        # In WebVTT a line of spaces is an empty row of the cue, and only an empty line ends it.
        body = list(itertools.takewhile(bool, body)) if is_webvtt else body
        if not is_webvtt or (len(body) == following - timing - 1 and body[-1:] and body[-1].strip().isdigit()):
            body = body[: first_line(following) - timing - 1]
        event, segment = _timing(lines[timing]), None
        if event is not None:
            text = _NOT_SPOKEN.sub("", "\n".join(body))
            voices = {html.unescape(voice).strip() for voice in _VOICE.findall(text)}
            event.text = re.sub(rf"\{{(?={_JOINER})", "\ue000", _STYLING.sub("", text))
            rows = html.unescape(event.plaintext).replace(f"\ue000{_JOINER}", "{").replace(_JOINER, "").split("\n")
            text, speaker = "\n".join(filter(None, map(str.strip, rows))), voices.pop() if len(voices) == 1 else None
            segment = Segment(event.start / 1000, event.end / 1000, text, speaker=speaker, id=str(timing + 1))
        yield _Cue(first_line(timing), timing + 1 + len(body), timing, segment)


def _timing(line: str) -> pysubs2.SSAEvent | None:
    """In either format's way of writing times."""
    for name in ("srt", "vtt"):
        with contextlib.suppress(ValueError, IndexError):
            return pysubs2.SSAFile.from_string(line, name)[0]
    return None


def _unrolled(shown: list[Segment]) -> list[Segment]:
    """Rolling captions show each row again above the next, or add a word at a time. What was said counts once."""
    carried = [0, *itertools.starmap(_carried, itertools.pairwise(shown))]
    growing = sum(0 < count < len(cue.text.split()) for cue, count in zip(shown, carried, strict=False))
    if not growing or 2 * sum(map(bool, carried)) < len(shown) - 1 or (len(shown) == 2 and "\n" not in shown[1].text):
        return shown
    said: list[Segment] = []
    for cue, count in zip(shown, carried, strict=True):
        new = " ".join(cue.text.split()[count:])
        row_starts = itertools.accumulate(len(row.split()) for row in cue.text.split("\n"))
        if not count or (new and count in row_starts):
            said.append(cue._replace(text=new))
        else:
            said[-1] = said[-1]._replace(end=cue.end, text=f"{said[-1].text} {new}".strip())
    return said


def _carried(before: Segment, cue: Segment) -> int:
    """How many words at the start of a cue are the last rows of the one before."""
    rows, words = before.text.split("\n"), cue.text.split()
    endings = (" ".join(rows[first:]).split() for first in range(max(len(rows) - 4, 0), len(rows)))
    is_next = abs(cue.start - before.end) <= _LONGEST_ROLL
    return next((len(ending) for ending in endings if is_next and words[: len(ending)] == ending), 0)


def _shown(cue: Segment) -> tuple[object, ...]:
    return *milliseconds(cue), cue.speaker, *cue.text.split()


def _cue_lines(cue: Segment, is_webvtt: bool) -> list[str]:
    text = html.escape(cue.text, quote=False) if is_webvtt else cue.text
    text = re.sub(r"\{|\\(?=[nNh])", rf"\g<0>{_JOINER}", text) if is_webvtt else _MARKUP.sub(rf"\g<0>{_JOINER}", text)
    if is_webvtt and cue.speaker:
        text = f"<v {html.escape(' '.join(cue.speaker.split()), quote=False)}>{text}"
    separator = "." if is_webvtt else ","
    return [f"{_clock(cue.start, separator)} --> {_clock(cue.end, separator)}", *filter(str.strip, text.split("\n"))]


def _items(segment: Segment) -> Iterator[_Item]:
    """Where a person has changed the words since they were timed, each takes its share of the time."""
    texts, words = segment.text.split(), segment.words
    if len(texts) != len(words):
        lengths = [0, *itertools.accumulate(map(len, texts))]
        start, end = (words[0].start, words[-1].end) if words else segment[:2]
        edges = [start + (end - start) * length / lengths[-1] for length in lengths]
        words = [Word("", *span, 0) for span in itertools.pairwise(edges)]
    for text, word in zip(texts, words, strict=True):
        pieces = regex.findall(r"\X\p{P}*", text) if _width(text) > COLUMNS else [text]
        edges = [word.start + (word.end - word.start) * index / len(pieces) for index in range(len(pieces))]
        if word.units:
            edges = [word.units[index * len(word.units) // len(pieces)].start for index in range(len(pieces))]
        for index, (piece, span) in enumerate(zip(pieces, itertools.pairwise([*edges, word.end]), strict=True)):
            yield _Item(piece if index else f" {piece}", *span)


def _groups(items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
    fits = items[-1].end - items[0].start <= SECONDS and all(_width(line) <= COLUMNS for line in _lines(items))
    if fits or len(items) == 1:
        yield items
        return
    cut = _best_cut(items, _PAUSE_WORTH)
    yield from _groups(items[:cut])
    yield from _groups(items[cut:])


def _lines(items: Sequence[_Item]) -> list[str]:
    whole = "".join(item.text for item in items).strip()
    if _width(whole) <= COLUMNS or len(items) == 1:
        return [whole]
    cut = _best_cut(items, 0)
    return ["".join(item.text for item in part).strip() for part in (items[:cut], items[cut:])]


def _best_cut(items: Sequence[_Item], pause_worth: float) -> int:
    """Where to part the items: near the middle of their width, or at a pause that is worth the difference."""
    before = list(itertools.accumulate(_width(item.text) for item in items))
    return min(
        range(1, len(items)),
        key=lambda at: abs(before[at - 1] - before[-1] / 2) - pause_worth * (items[at].start - items[at - 1].end),
    )


def _width(text: str) -> int:
    spacing = (character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)


def _clock(seconds: float, separator: str) -> str:
    whole, fraction = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{separator}{fraction:03}"
