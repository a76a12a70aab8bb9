"""Formats that allograph only reads: Toolbox's interlinear texts, TalkBank's CHAT, and Transcriber's .trs."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

from allograph.annotation.document import Document, Link
from allograph.annotation.elan import parse_xml
from allograph.annotation.tiers import DEFAULT_TIER, Tier
from allograph.annotation.transcript import Segment
from allograph.audio.suffixes import is_audio
from allograph.core.errors import UserError
from allograph.core.textfiles import check_size, read_document, read_lines

_FIELD = re.compile(r"\\(\w[\w@.-]*)(?:\s+(.*))?")
# ELAN's markers, and Toolbox's own field for a stretch of a sound file: `\wav story.wav 1.5 3.25`.
_BEGIN, _END, _SPEAKER = "elanbegin", "elanend", "elanparticipant"
_SOUND = re.compile(r"(.+?)\s+(\d[\d:.]*)\s+(\d[\d:.]*)")
_LONGEST_PATH = 500
_NO_TIER = re.compile(r"elan.*|_.*|id|ref|block")

# Times in milliseconds between two U+0015. Older files name the recording there too.
_BULLET = re.compile(r"\x15[^\x15]*?(\d+)_(\d+)-?\x15")
# What the parser leaves that is not said: terminators such as +..., events, prosody, and the joins of compounds.
_CHAT_SIGNS = re.compile(r"(?<!\S)(?:\+\S*|&=\S+|www|0)(?!\S)|[+_‡„⇗↗→↘⇘≈≋∞]")
_CHAT_SIGNS_IN_WORDS = re.compile(r"[↑↓ˈˌ^≠°∆∇⁎⁇◉▁▔☺∬∙⌈⌉⌊⌋]")


class _Tiers(dict[str, Tier]):
    def add(self, name: str, speaker: str | None, start: float, end: float, text: str) -> None:
        """A time that is not known is NaN."""
        if not (text := " ".join(text.split())):
            return
        name = f"{name}@{speaker}" if speaker else name
        tier = self.setdefault(name, Tier(name, participant=speaker))
        if math.isfinite(start + end):
            tier.segments.append(Segment(start, end, text))
        else:
            tier.untimed.append(text)


def has_markers(text: str) -> bool:
    """Whether a text starts with a backslash marker, as Toolbox's do."""
    return bool(_FIELD.fullmatch(text.lstrip().partition("\n")[0]))


def is_timed_toolbox(path: Path, encoding: str | None = None) -> bool:
    """Toolbox's lexicons, and its texts that have no times, end in .txt too."""
    with suppress(UserError):
        if has_markers(next((line for _, line in read_lines(path, encoding) if line.strip()), "")):
            fields = _fields(read_document(path, encoding))
            return any(marker.lower() == _BEGIN or _sound(value) for marker, value in fields)
    return False


def read_toolbox(path: Path, encoding: str | None = None) -> Document:
    """Each marker is a tier for each speaker, so the transcript is chosen among them as in ELAN."""
    fields = list(_fields(read_document(path, encoding)))
    tiers, sounds = _Tiers(), set()
    for record in _records(fields):
        known = {marker.lower(): value for marker, value in record.items()}
        start, end = _seconds(known.get(_BEGIN, "")), _seconds(known.get(_END, ""))
        for marker, value in record.items():
            if sound := _sound(value):
                sounds.add(sound[1])
                start, end = (start, end) if _BEGIN in known else (_seconds(sound[2]), _seconds(sound[3]))
                record[marker] = ""
        for marker, value in record.items():
            if not _NO_TIER.fullmatch(marker.lower()) and not is_audio(value):
                tiers.add(marker, known.get(_SPEAKER) or None, start, end, value)
    links = [Link([sound]) for sound in sounds]
    for marker, value in fields:
        if marker.lower() == "elanmediaurl":
            links.append(Link([value]))
        elif marker.lower() == "elanmediamime" and links:
            links[-1] = links[-1]._replace(is_audio=value.startswith("audio"))
        elif marker.lower() == "elanmediaorigin" and links and value.isdecimal():
            links[-1] = links[-1]._replace(origin=int(value) / 1000)
    if len(sounds) > 1 or (sum(marker == "id" for marker, _ in fields) > 1 and _starts_again(tiers)):
        raise UserError(f"{path} holds the Toolbox texts of several recordings. Save each as a file of its own.")
    return Document(list(tiers.values()), links)


def _fields(source: str) -> Iterator[tuple[str, str]]:
    """A field runs on until the next line that starts with a backslash."""
    for lines in re.split(r"\n(?=\\)", source.strip()):
        if field := _FIELD.fullmatch(" ".join(lines.split())):
            yield field[1], field[2] or ""


def _records(fields: list[tuple[str, str]]) -> Iterator[dict[str, str]]:
    """The record marker is the first that recurs. A long sentence repeats its markers, a line at a time."""
    counts = Counter(marker for marker, _ in fields if marker != "id" and not marker.startswith("_"))
    opening = "ref" if "ref" in counts else next((marker for marker in counts if counts[marker] > 1), None)
    record: dict[str, str] = {}
    for marker, value in fields:
        if marker in (opening, "id"):
            yield record
            record = {}
        record[marker] = f"{record.get(marker, '')} {value}".strip()
    yield record


def _sound(value: str) -> re.Match[str] | None:
    found = _SOUND.fullmatch(value) if len(value) < _LONGEST_PATH else None
    return found if found and is_audio(found[1]) else None


def _starts_again(tiers: _Tiers) -> bool:
    starts = ([segment.start for segment in tier.segments] for tier in tiers.values())
    return any(own != sorted(own) for own in starts)


def _seconds(time: str) -> float:
    """Seconds or hh:mm:ss.mmm, and NaN for anything else."""
    with suppress(ValueError):
        return float(sum(float(part) * 60**n for n, part in enumerate(reversed(time.replace(",", ".").split(":")))))
    return math.nan


def read_chat(path: Path, encoding: str | None = None) -> Document:
    """The words as they were said: with repetitions and fillers, and without codes, replacements and omitted sounds."""
    from rustling.chat import CHAT

    source = read_document(path, encoding)
    if not re.search(r"(?m)^\*\S+:", source):
        raise UserError(f"{path} has no line such as `*CHI:`, so it is not a CHAT transcript. Check the file.")
    try:
        chat = CHAT.from_strs([source], parallel=False, strict=False, mor_tier=None, gra_tier=None)
    except ValueError as error:
        raise UserError(f"{path} is not readable CHAT ({error}). Run CLAN's CHECK on it.") from None
    header, tiers = chat.headers()[0], _Tiers()
    # A code such as CHI is another person in another file, so a name is better where there is one.
    names = Counter(participant.name for participant in header.participants)
    people = {each.code: each.name for each in header.participants if each.name and names[each.name] == 1}
    for utterance in chat.utterances():
        if code := utterance.participant:
            # The parser's own times are those of the first bullet, and a long utterance has several.
            times = [int(time) / 1000 for bullet in _BULLET.findall((utterance.tiers or {})[code]) for time in bullet]
            text = _CHAT_SIGNS.sub(" ", _CHAT_SIGNS_IN_WORDS.sub("", utterance.audible or ""))
            if any(map(str.isalnum, text)):
                span = (times[0], times[-1]) if times else (math.nan, math.nan)
                tiers.add(DEFAULT_TIER, people.get(code, code), *span, text)
    return Document(list(tiers.values()), _named_recording((header.media or {}).get("filename")))


def read_transcriber(path: Path, encoding: str | None = None) -> Document:
    """A segment runs from one Sync to the next. Events and comments are left out."""
    check_size(path)
    root = parse_xml(path.read_bytes(), path, "Transcriber")
    if root.tag != "Trans":
        raise UserError(f"{path} is not a file as Transcriber writes it. Save it again, or correct its name.")
    names = {speaker.get("id"): speaker.get("name") for speaker in root.iter("Speaker")}
    tiers = _Tiers()
    for turn in root.iter("Turn"):
        speakers = [names.get(key) or key for key in turn.get("speaker", "").split()]
        stretches = list(_stretches(turn))
        ends = [*(start for start, _ in stretches[1:]), _seconds(turn.get("endTime", ""))]
        for (start, texts), end in zip(stretches, ends, strict=True):
            for who, text in texts.items():
                tiers.add(DEFAULT_TIER, dict(enumerate(speakers, 1)).get(who), start, end, text)
    return Document(list(tiers.values()), _named_recording(root.get("audio_filename")))


def _stretches(turn: Element) -> Iterator[tuple[float, dict[int, str]]]:
    """Each stretch's start, and what each of the turn's speakers says in it. `Who` counts them from 1."""
    start, who, texts = _seconds(turn.get("startTime", "")), 1, {1: turn.text or ""}
    for element in turn:
        if element.tag == "Sync":
            yield start, texts
            start, texts = _seconds(element.get("time", "")), {}
        elif element.tag == "Who" and element.get("nb", "").isdecimal():
            who = int(element.get("nb", ""))
        texts[who] = f"{texts.get(who, '')} {element.tail or ''}"
    yield start, texts


def _named_recording(name: str | None) -> list[Link]:
    """Both formats leave out its ending, and the file is then found in any format."""
    return [Link([name if is_audio(name) else f"{name}.wav"])] if name else []
