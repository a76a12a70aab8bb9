"""Read the tiers of ELAN and Praat files."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from allograph.core.errors import UserError
from allograph.core.textfiles import check_size, read_document
from allograph.corpus.layouts.trigraphs import decode_trigraphs

MAX_XML_DEPTH = 32

# Praat reads all of its text forms this way: strings, numbers and flags count, and all else is comment.
_PRAAT_TOKEN = re.compile(r'"([^"]*(?:""[^"]*)*)"|(?<![^\s=])(-?\d[\d.]*(?:[eE][-+]?\d+)?)(?!\S)|!.*')

_CHRONOLOGICAL = "Praat chronological TextGrid text file"

Annotation = tuple[float | None, float | None, str]
"""Start, end and text. A time is None where the file does not fix it."""


@dataclass
class Tier:
    name: str
    annotations: list[Annotation]
    participant: str | None = None
    kind: str | None = None
    parent: str | None = None
    has_vocabulary: bool = False
    """Its values are picked from a list."""

    @property
    def texts(self) -> list[str]:
        return [text.strip() for _, _, text in self.annotations if text.strip()]


class Link(NamedTuple):
    urls: list[str]
    origin: float
    """The time in the recording at which the annotations' clock starts."""
    is_audio: bool


@dataclass
class Document:
    tiers: list[Tier]
    links: list[Link] = field(default_factory=list)
    start: float = 0.0
    end: float | None = None
    author: str | None = None


def praat_tokens(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The strings and numbers of a Praat text file, with trigraphs as they were typed."""
    with path.open("rb") as file:
        if file.read(12) == b"ooBinaryFile":
            raise UserError(f'{path} is a binary TextGrid. In Praat, use "Save as text file".')
    matches = _PRAAT_TOKEN.finditer(read_document(path, encoding))
    return (match[2] or match[1].replace('""', '"') for match in matches if match.lastindex)


def parse_textgrid(path: Path, encoding: str | None = None) -> Document:
    """Long, short or chronological form. praatio splits the file at words such as `item [`, even in a transcript."""
    tokens = praat_tokens(path, encoding)
    try:
        is_chronological = next(tokens) == _CHRONOLOGICAL
        if not is_chronological and next(tokens) != "TextGrid":
            raise ValueError
        start, end = float(next(tokens)), float(next(tokens))
        tiers = []
        for _ in range(int(next(tokens, 0))):
            kind, name, _, _ = next(tokens), next(tokens), next(tokens), next(tokens)
            tiers.append((kind, Tier(decode_trigraphs(name), [])))
            for _ in range(0 if is_chronological else int(next(tokens))):
                _add_interval(*tiers[-1], tokens)
        by_number = dict(enumerate(tiers, 1))
        for number in tokens if is_chronological else ():
            _add_interval(*by_number[int(number)], tokens)
    except (StopIteration, ValueError, KeyError):
        raise UserError(f"{path} is not a complete TextGrid. Open it in Praat and save it again.") from None
    return Document([tier for kind, tier in tiers if kind == "IntervalTier"], start=start, end=end)


def _add_interval(kind: str, tier: Tier, tokens: Iterator[str]) -> None:
    start = float(next(tokens))
    end = float(next(tokens)) if kind == "IntervalTier" else start
    tier.annotations.append((start, end, decode_trigraphs(next(tokens))))


def parse_elan(path: Path) -> Document:
    """The XML is read here because pympi parses it with no limit on entities or nesting."""
    root = _xml(path)
    if root.tag != "ANNOTATION_DOCUMENT":
        raise UserError(f"{path} is not an ELAN file. Save it again from ELAN.")
    try:
        slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
        times = {name: float(value) / 1000 for name, value in slots.items() if value}
        links = [_link(descriptor) for descriptor in root.iter("MEDIA_DESCRIPTOR")]
    except ValueError as error:
        raise UserError(f"{path} has a time that is not a number ({error}). Save it again from ELAN.") from None
    places = _places(root, times)
    listed = {kind.get("LINGUISTIC_TYPE_ID") for kind in root.iterfind("LINGUISTIC_TYPE[@CONTROLLED_VOCABULARY_REF]")}
    tiers = []
    for element in root.iterfind("TIER"):
        tier = Tier(element.get("TIER_ID", ""), _annotations(element, places))
        tier.participant = element.get("PARTICIPANT", "").strip() or None
        tier.kind, tier.parent = element.get("LINGUISTIC_TYPE_REF"), element.get("PARENT_REF")
        tier.has_vocabulary = tier.kind in listed
        tiers.append(tier)
    by_name: dict[str | None, Tier] = {tier.name: tier for tier in tiers}
    for _ in range(MAX_XML_DEPTH):
        for tier in tiers:
            if not tier.participant and tier.parent in by_name:
                tier.participant = by_name[tier.parent].participant
    return Document(tiers, links, author=root.get("AUTHOR"))


def _link(descriptor: Element) -> Link:
    urls = [url for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL") if (url := descriptor.get(key))]
    return Link(urls, float(descriptor.get("TIME_ORIGIN") or 0) / 1000, "audio" in descriptor.get("MIME_TYPE", ""))


class _Place(NamedTuple):
    """Words that have no times of their own share a stretch of the recording, in which they have an order."""

    stretch: Element
    start: float | None
    end: float | None
    order: tuple[int, ...]


def _places(root: Element, times: Mapping[str | None, float]) -> dict[str | None, _Place]:
    """By annotation id. The order of the file means nothing: slots and references put the words in theirs."""
    places: dict[str | None, _Place] = {}
    children: dict[str | None, list[tuple[int, Element]]] = {}
    for tier in root.iterfind("TIER"):
        timed = tier.findall("ANNOTATION/ALIGNABLE_ANNOTATION")
        after_slot = {word.get("TIME_SLOT_REF1"): word for word in timed if word.get("TIME_SLOT_REF1") not in times}
        for first in (word for word in timed if word.get("TIME_SLOT_REF1") in times):
            words = _chain(first, after_slot, "TIME_SLOT_REF2")
            start, end = times[first.get("TIME_SLOT_REF1")], times.get(words[-1].get("TIME_SLOT_REF2"))
            places |= {word.get("ANNOTATION_ID"): _Place(first, start, end, (n,)) for n, word in enumerate(words)}
        referring = tier.findall("ANNOTATION/REF_ANNOTATION")
        after_word = {word.get("PREVIOUS_ANNOTATION"): word for word in referring if word.get("PREVIOUS_ANNOTATION")}
        firsts = [word for word in referring if not word.get("PREVIOUS_ANNOTATION")]
        ordered = [word for first in firsts for word in _chain(first, after_word, "ANNOTATION_ID")]
        for number, word in enumerate(dict.fromkeys([*ordered, *referring])):
            children.setdefault(word.get("ANNOTATION_REF"), []).append((number, word))
    parents = list(places)
    for parent in parents:
        place = places[parent]
        for number, word in children.pop(parent, ()) if len(place.order) < MAX_XML_DEPTH else ():
            places[word.get("ANNOTATION_ID")] = place._replace(order=(*place.order, number))
            parents.append(word.get("ANNOTATION_ID"))
    return places


def _chain(first: Element, following: dict[str | None, Element], link: str) -> list[Element]:
    """`first` and all that follow it. They are taken out of `following`, so a loop in a damaged file ends."""
    words = [first]
    while words[-1].get(link) in following:
        words.append(following.pop(words[-1].get(link)))
    return words


def _annotations(tier: Element, places: Mapping[str | None, _Place]) -> list[Annotation]:
    stretches: dict[Element, list[tuple[_Place, str]]] = {}
    for word in tier.iterfind("ANNOTATION/*"):
        place = places.get(word.get("ANNOTATION_ID")) or _Place(word, None, None, ())
        stretches.setdefault(place.stretch, []).append((place, word.findtext("ANNOTATION_VALUE") or ""))
    annotations = []
    for words in stretches.values():
        words.sort(key=lambda word: word[0].order)
        annotations.append((words[0][0].start, words[0][0].end, " ".join(text for _, text in words)))
    return annotations


def _xml(path: Path) -> Element:
    check_size(path)
    depth = 0
    try:
        with path.open("rb") as file:
            for event, element in ElementTree.iterparse(file, ("start", "end")):
                depth += 1 if event == "start" else -1
                if depth > MAX_XML_DEPTH:
                    raise UserError(f"{path} nests deeper than the limit of {MAX_XML_DEPTH}. Save it again from ELAN.")
                root: Element = element
    except DefusedXmlException:
        raise UserError(f"{path} declares XML entities, which are not allowed. Save it again from ELAN.") from None
    except UserError:
        raise
    except (ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path} is not readable XML ({error}). Open it in ELAN and save it again.") from None
    return root
