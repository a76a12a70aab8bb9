"""ELAN's files. The XML is edited in place, so all that is not changed stays as it was.

pympi would parse it with no limit on entities or nesting, and write back only what it knows.
"""

import io
import os
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from xml.etree.ElementTree import (
    Element,
    ParseError,
    SubElement,
    TreeBuilder,
    XMLParser,
    fromstring,
    indent,
    iterparse,
    tostring,
)
from xml.sax.saxutils import escape, quoteattr

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse as defused_iterparse

from allograph.annotation.document import Document, Link
from allograph.annotation.tiers import ASSOCIATION, INCLUDED, Tier, for_speaker
from allograph.annotation.transcript import Segment, Span, Timeline, milliseconds, shared
from allograph.core.errors import UserError
from allograph.core.textfiles import check_size

MAX_XML_DEPTH = 32

_TIME_SUBDIVISION = "Time_Subdivision"
_ENDS = ("TIME_SLOT_REF1", "TIME_SLOT_REF2")
_DECLARATION = b'<?xml version="1.0" encoding="UTF-8"?>'
_CLOSING = r"</ALIGNABLE_ANNOTATION>\s*</ANNOTATION>"
_MOST_QUICK_EDITS = 30
ID_COUNTER = "lastUsedAnnotationId"
# XML has no way to hold these. Surrogates stand for the bytes of a file name that is not UTF-8.
NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_ORDER = ("LICENSE", "HEADER", "TIME_ORDER", "TIER", "LINGUISTIC_TYPE", "LOCALE", "LANGUAGE", "CONSTRAINT")
_NEW = b"""<ANNOTATION_DOCUMENT xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" FORMAT="2.8" VERSION="2.8"
    xsi:noNamespaceSchemaLocation="http://www.mpi.nl/tools/elan/EAFv2.8.xsd"/>"""


def read(path: Path, encoding: str | None = None) -> Document:
    """The XML names its own encoding."""
    check_size(path)
    source = path.read_bytes()
    root = parse_xml(source, path, "ELAN")
    if root.tag != "ANNOTATION_DOCUMENT":
        raise UserError(f"{path} is not an ELAN file. Save it again from ELAN.")
    try:
        return _document(_Tree(root), source)
    except (ValueError, OverflowError) as error:
        raise UserError(f"{path} has a time that is not a number ({error}). Save it again from ELAN.") from None


def blank(path: Path, audio: Path, like: Document | None = None) -> Document:
    """A new file at `path`, with the empty tiers, types and vocabularies of the one that it is `like`."""
    root = _parsed(like.source if like else _NEW)
    helpers = {tier.key for tier in like.tiers if tier.helper} if like else set()
    for child in list(root):
        if child.tag in ("LICENSE", "HEADER", "TIME_ORDER", "REF_LINK_SET") or child.get("TIER_ID", "") in helpers:
            root.remove(child)
        elif child.tag == "TIER":
            child[:] = []
            child.attrib.pop("ANNOTATOR", None)
    root.attrib |= {"AUTHOR": "", "DATE": datetime.now(UTC).isoformat(timespec="seconds")}
    header = Element("HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    root[:0] = [header, Element("TIME_ORDER")]
    audio = audio.resolve()
    kind = {".wav": "audio/x-wav", ".mp4": "video/mp4"}.get(audio.suffix.lower(), "audio/*")
    _link_from(path, SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=audio.as_uri(), MIME_TYPE=kind), audio)
    SubElement(header, "PROPERTY", NAME=ID_COUNTER).text = "0"
    return _document(_Tree(root), tostring(root))


def relinked(document: Document, path: Path) -> bytes:
    """The document's source for a copy at `path`, where its relative links must still be true."""
    root = _parsed(document.source)
    for link in root.iterfind("HEADER/MEDIA_DESCRIPTOR[@RELATIVE_MEDIA_URL]"):
        if document.path.parent.resolve() != path.parent.resolve():
            _link_from(path, link, (document.path.parent / link.attrib["RELATIVE_MEDIA_URL"]).resolve())
    return tostring(root)


def write(document: Document) -> bytes:
    return _Writer(document).written()


def patched(stored: Document, document: Document) -> bytes | None:
    """The `stored` file with the document's few new texts and properties, and without the doubts that it has lost.

    This spares parsing and writing hours of words at every pause in typing. It is None if anything else has changed.
    """
    layouts = [[each.author, *((t.name, t.participant, t.parent) for t in each.tiers)] for each in (stored, document)]
    if layouts[0] != layouts[1] or not stored.source.startswith(_DECLARATION):
        return None
    edits = []
    for old, new in zip(stored.tiers, document.tiers, strict=True):
        if not new.is_changed:
            continue
        was = {segment.id: segment for segment in old.segments}
        for segment in new.segments:
            before = was.pop(segment.id, None)
            if before is None or before[:2] != segment[:2] or new.constraint or NOT_XML.search(segment.text):
                return None
            if before.text != segment.text:
                edits.append((_pattern(before), f">{escape(segment.text)}</ANNOTATION_VALUE>"))
        is_of_doubts = new.holds("doubts") and all(t.parent != new.name for t in stored.tiers)
        if was and not is_of_doubts:
            return None
        edits += [(rf"(?P<old><ANNOTATION>\s*{_pattern(gone, 'text')}\s*{_CLOSING}\s*)", "") for gone in was.values()]
    for name, value in document.properties.items() - stored.properties.items():
        opening = f"<PROPERTY NAME={quoteattr(name)}>"
        pattern = (
            f"(?P<old>{re.escape(opening)}[^<]*</PROPERTY>)" if name in stored.properties else "(?P<old>)</HEADER>"
        )
        edits.append((pattern, f"{opening}{escape(value)}</PROPERTY>"))
    if len(edits) > _MOST_QUICK_EDITS:
        return None
    source = stored.source
    for pattern, text in edits:
        if len(found := list(re.finditer(pattern.encode(), source))) != 1:
            return None
        source = b"".join([source[: found[0].start("old")], text.encode(), source[found[0].end("old") :]])
    return source


def _pattern(segment: Segment, group: str = "old") -> str:
    """Matches a timed annotation with no other attributes, up to the end of its text, which is in the named group."""
    value = f">{re.escape(escape(segment.text))}</ANNOTATION_VALUE>" + ("" if segment.text else "| ?/>")
    opening = rf'<ALIGNABLE_ANNOTATION ANNOTATION_ID="{re.escape(segment.id)}"(?:\s+TIME_SLOT_REF[12]="\w+")+>'
    return rf"{opening}\s*<ANNOTATION_VALUE(?P<{group}>{value})"


def parse_xml(source: bytes, path: Path, program: str) -> Element:
    """The root of a user's XML file, which `program` wrote. Entities and deep nesting are refused."""
    depth = 0
    try:
        # Entities are declared before the root, so the slow parser that refuses them need read no further.
        _, root = next(defused_iterparse(io.BytesIO(source), ("start",)))
        for event, root in iterparse(io.BytesIO(source), ("start", "end")):  # noqa: B007
            depth += 1 if event == "start" else -1
            if depth > MAX_XML_DEPTH:
                break
    except DefusedXmlException:
        raise UserError(f"{path} declares XML entities, which are not allowed. Save it again from {program}.") from None
    except (ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path} is not readable XML ({error}). Open it in {program} and save it again.") from None
    if depth:
        raise UserError(f"{path} nests deeper than the limit of {MAX_XML_DEPTH}. Save it again from {program}.")
    return root


def _parsed(source: bytes) -> Element:
    return fromstring(source, XMLParser(target=TreeBuilder(insert_comments=True)))


class _Place(NamedTuple):
    """Words that have no times of their own share a stretch of the recording, in which they have an order."""

    stretch: Element
    start: float | None
    end: float | None
    order: tuple[int, ...]


class _Tree:
    """A file's XML, with the place of each annotation in the recording."""

    def __init__(self, root: Element) -> None:
        self.root = root
        self.tiers = root.findall("TIER")
        slots = ((slot.get("TIME_SLOT_ID"), slot.get("TIME_VALUE")) for slot in root.iter("TIME_SLOT"))
        self.times = {name: round(float(value)) / 1000 for name, value in slots if value}
        self.types = {kind.get("LINGUISTIC_TYPE_ID"): kind for kind in root.iterfind("LINGUISTIC_TYPE")}
        self.children: dict[str | None, list[tuple[Element, Element]]] = {}
        """The annotations that refer to each, in order, with their tiers."""
        self.places: dict[str | None, _Place] = {}
        """By annotation id. The order of the file means nothing: slots and references put the words in theirs."""
        for tier in self.tiers:
            self._place_timed(list(tier.iter("ALIGNABLE_ANNOTATION")))
            referring = list(tier.iter("REF_ANNOTATION"))
            after = {word.get("PREVIOUS_ANNOTATION"): word for word in referring if word.get("PREVIOUS_ANNOTATION")}
            firsts = [word for word in referring if not word.get("PREVIOUS_ANNOTATION")]
            ordered = [word for first in firsts for word in _chain(first, after, "ANNOTATION_ID")]
            for word in dict.fromkeys([*ordered, *referring]):
                self.children.setdefault(word.get("ANNOTATION_REF"), []).append((tier, word))
        parents = [name for name in self.places if name in self.children]
        for parent in parents:
            place = self.places[parent]
            for number, (_, word) in enumerate(self.children.get(parent, ())):
                if (name := word.get("ANNOTATION_ID")) not in self.places and len(place.order) < MAX_XML_DEPTH:
                    self.places[name] = place._replace(order=(*place.order, number))
                    parents.append(name)

    def _place_timed(self, timed: Sequence[Element]) -> None:
        after = {word.get("TIME_SLOT_REF1"): word for word in timed if word.get("TIME_SLOT_REF1") not in self.times}
        for first in timed:
            if (start := self.times.get(first.get("TIME_SLOT_REF1"))) is not None:
                words = _chain(first, after, "TIME_SLOT_REF2") if after else [first]
                end = self.times.get(words[-1].get("TIME_SLOT_REF2"))
                for number, word in enumerate(words):
                    self.places[word.get("ANNOTATION_ID")] = _Place(first, start, end, (number,))

    def stretches(self, tier: Element) -> dict[Element, list[tuple[_Place, Element]]]:
        """A tier's annotations, in order, by the annotation that gives them their times."""
        found: dict[Element, list[tuple[_Place, Element]]] = {}
        for word in _annotations(tier):
            place = self.places.get(word.get("ANNOTATION_ID")) or _Place(word, None, None, ())
            found.setdefault(place.stretch, []).append((place, word))
        for words in found.values():
            if len(words) > 1:
                words.sort(key=lambda word: word[0].order)
        return found

    def constraint(self, tier: Element) -> str | None:
        kind = self.types.get(tier.get("LINGUISTIC_TYPE_REF"))
        return None if kind is None else kind.get("CONSTRAINTS")


def _document(tree: _Tree, source: bytes) -> Document:
    tiers = []
    for number, element in enumerate(tree.tiers):
        tier = Tier(element.get("TIER_ID", ""), participant=element.get("PARTICIPANT", "").strip() or None)
        tier.key, tier.kind, tier.parent = str(number), element.get("LINGUISTIC_TYPE_REF"), element.get("PARENT_REF")
        tier.constraint, kind = tree.constraint(element), tree.types.get(tier.kind)
        tier.has_vocabulary = kind is not None and "CONTROLLED_VOCABULARY_REF" in kind.attrib
        for stretch, words in tree.stretches(element).items():
            place, text = words[0][0], " ".join([_text(word) for _, word in words])
            if place.start is None or place.end is None:
                tier.untimed.append(text)
            else:
                tier.segments.append(Segment(place.start, place.end, text, id=stretch.get("ANNOTATION_ID", "")))
        tiers.append(tier)
    by_name: dict[str | None, Tier] = {tier.name: tier for tier in tiers}
    for tier in tiers:
        above = [tier]
        while above[-1].parent in by_name and len(above) < MAX_XML_DEPTH:
            above.append(by_name[above[-1].parent])
        tier.participant = next((each.participant for each in above if each.participant), None)
        anchor = next((each for each in above if each.constraint != ASSOCIATION), tier)
        if anchor is not tier and anchor.constraint != "Symbolic_Subdivision":
            # Such a tier has room for one annotation under each of its parent's, which may not have been made yet.
            made = {segment.id for segment in tier.segments}
            tier.segments += [segment._replace(text="") for segment in anchor.segments if segment.id not in made]
        tier.segments.sort(key=lambda segment: segment[:2])
    links = [_link(descriptor) for descriptor in tree.root.iter("MEDIA_DESCRIPTOR")]
    properties = {each.attrib["NAME"]: each.text or "" for each in tree.root.iterfind("HEADER/PROPERTY[@NAME]")}
    return Document(tiers, links, author=tree.root.get("AUTHOR"), properties=properties, source=source)


class _Writer:
    """Brings the XML that a document was read from up to date with the document."""

    def __init__(self, document: Document) -> None:
        self._document, self._tree = document, _Tree(_parsed(document.source))
        self._root = self._tree.root
        self._by_id = {each.get("ANNOTATION_ID"): each for tier in self._tree.tiers for each in _annotations(tier)}
        names = [*self._by_id, document.properties.get(ID_COUNTER)]
        self._number = max(map(_number, names), default=0)
        self._slot_number = max((_number(slot.get("TIME_SLOT_ID")) for slot in self._root.iter("TIME_SLOT")), default=0)
        self._order = self._section("TIME_ORDER")
        self._tiers = {tier.name: tier for tier in document.tiers}
        self._elements: dict[str, Element] = {}
        self._removed: set[Element] = set()
        self._freed: set[str | None] = set()
        self._written: dict[str, Timeline[Segment]] = {}
        self._spans: dict[str, Timeline[Span]] = {}

    def written(self) -> bytes:
        elements = [self._element(tier) for tier in self._document.tiers]
        changed = [
            (tier, element) for tier, element in zip(self._document.tiers, elements, strict=True) if tier.is_changed
        ]
        for gone in [gone for tier, element in changed for gone in self._update(tier, element)]:
            self._remove(*gone)
        for element in elements if self._removed else ():
            element[:] = [wrapper for wrapper in element if self._removed.isdisjoint(wrapper)]
        for tier in self._document.own_tiers:
            self._check_inside(tier)
        self._write_header()
        timed = self._root.iter("ALIGNABLE_ANNOTATION") if self._freed else ()
        used = {each.get(end) for each in timed for end in _ENDS}
        # ELAN expects slots in the order of time. One that has no time keeps its place after the one before it.
        time, times = 0.0, {}
        for slot in self._order:
            if (name := slot.get("TIME_SLOT_ID")) in used or name not in self._freed:
                times[slot] = time = self._tree.times.get(name, time)
        self._order[:] = sorted(times, key=times.__getitem__)
        indent(self._root, "\t")
        return b"\n".join([_DECLARATION, tostring(self._root, "unicode").encode(), b""])

    def _write_header(self) -> None:
        header = self._section("HEADER")
        properties = dict(self._document.properties)
        if ID_COUNTER in properties and self._number > _number(properties[ID_COUNTER]):
            properties[ID_COUNTER] = str(self._number)
        stored = {each.get("NAME"): each for each in header.iterfind("PROPERTY")}
        for name, value in properties.items():
            (stored[name] if name in stored else SubElement(header, "PROPERTY", NAME=name)).text = value
        if self._document.author is not None:
            self._root.set("AUTHOR", self._document.author)

    def _element(self, tier: Tier) -> Element:
        """The tier's element, which is made if the tier is new."""
        if tier.key is None:
            element = Element("TIER", dict(self._tree.tiers[int(tier.like)].attrib) if tier.like else {})
            element.attrib.pop("PARTICIPANT", None)
            element.set("LINGUISTIC_TYPE_REF", tier.kind or self._own_type(tier.constraint))
            self._insert(element)
        else:
            element = self._tree.tiers[int(tier.key)]
        element.set("TIER_ID", NOT_XML.sub("\ufffd", tier.name))
        if tier.parent:
            element.set("PARENT_REF", NOT_XML.sub("\ufffd", tier.parent))
        parent, stated = self._tiers.get(tier.parent or ""), element.get("PARTICIPANT", "").strip()
        is_inherited = not stated and tier.key is not None and parent and parent.participant == tier.participant
        if tier.participant and tier.participant != stated and not is_inherited:
            element.set("PARTICIPANT", NOT_XML.sub("\ufffd", tier.participant))
        self._elements[tier.name] = element
        return element

    def _own_type(self, constraint: str | None) -> str:
        name = "allograph words" if constraint else "allograph"
        if name not in self._tree.types:
            kind = Element(
                "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=name, TIME_ALIGNABLE="true", GRAPHIC_REFERENCES="false"
            )
            self._tree.types[name] = self._insert(kind)
            if constraint:
                kind.set("CONSTRAINTS", INCLUDED)
            if constraint and self._root.find(f"CONSTRAINT[@STEREOTYPE='{INCLUDED}']") is None:
                self._insert(Element("CONSTRAINT", STEREOTYPE=INCLUDED, DESCRIPTION="Inside the parent, with gaps"))
        return name

    def _update(self, tier: Tier, element: Element) -> list[tuple[Tier, Element, Span, list[Element]]]:
        """Add and change the tier's annotations, and return those that are to be removed."""
        anchor = self._document.anchor(tier)
        stored = self._tree.stretches(element)
        timed = self._tree.stretches(self._elements[anchor.name]) if anchor is not tier else stored
        before = {
            stretch: Span(place.start, place.end)
            for stretch, [(place, _), *_] in timed.items()
            if place.start is not None and place.end is not None
        }
        after = []
        for segment in tier.segments:
            stretch = self._by_id.get(segment.id) if segment.id else None
            if stretch is None or stretch not in before:
                stretch = self._add_timed(anchor, segment)
            elif milliseconds(before.pop(stretch)) != milliseconds(segment):
                self._move(anchor, stretch, segment)
            words = [word for _, word in stored.get(stretch, ())]
            if segment.text != " ".join([_text(word) for word in words]):
                if len(words) > 1:
                    raise self._refusal(tier, segment, "is divided into several annotations")
                self._set_text(words[0] if words else self._annotation(tier, stretch), segment.text)
            after.append(segment._replace(id=stretch.attrib["ANNOTATION_ID"]))
        self._written[tier.name] = Timeline(after)
        return [
            (tier, stretch, span, [word for _, word in stored.get(stretch, ())])
            for stretch, span in before.items()
            if stretch in stored or tier.constraint == ASSOCIATION
        ]

    def _add_timed(self, tier: Tier, span: Span | Segment) -> Element:
        """An empty annotation, with a parent of the same times if its tier needs one that is not there."""
        parent = self._tiers.get(tier.parent or "") if not tier.helper else None
        above = None
        if parent and not self._stored_spans(parent).overlapping(span):
            above = self._add_timed(parent, span)
        if tier.constraint == _TIME_SUBDIVISION and above is None:
            raise self._refusal(tier, span, "divides its parent's time")
        slots = [above.attrib[end] for end in _ENDS] if above is not None else self._slots(span)
        annotation = Element("ALIGNABLE_ANNOTATION", dict(zip(_ENDS, slots, strict=True)))
        return self._add(self._elements[tier.name], annotation)

    def _move(self, tier: Tier, annotation: Element, span: Segment) -> None:
        old = self._tree.places[annotation.get("ANNOTATION_ID")]
        dividing = [
            each for each in self._document.tiers if each.parent == tier.name and each.constraint == _TIME_SUBDIVISION
        ]
        is_divided = any(self._stored_spans(each).overlapping(Span(old.start or 0, old.end or 0)) for each in dividing)
        if is_divided or tier.constraint == _TIME_SUBDIVISION:
            raise self._refusal(tier, span, "shares its boundaries with the annotations of another tier")
        self._freed.update(map(annotation.get, _ENDS))
        annotation.attrib |= dict(zip(_ENDS, self._slots(span), strict=True))

    def _remove(self, tier: Tier, stretch: Element, span: Span, words: Sequence[Element]) -> None:
        """What depends on the annotation goes to the one that took its place. Without one, it is only emptied."""
        for word in words:
            self._set_text(word, "")
        anchor, family = self._document.anchor(tier), list(self._descendants(stretch))
        if tier.helper:
            self._removed.update(family)
            self._freed.update(map(stretch.get, _ENDS))
            return
        below = [each for each in self._document.own_tiers if each.parent == anchor.name]
        has_timed = any(
            self._stored_spans(each).overlapping(span) for each in below if self._document.anchor(each) is each
        )
        is_fixed = anchor.constraint == _TIME_SUBDIVISION
        is_needed = has_timed or is_fixed or any(_text(each).strip() for each in family)
        heir = self._heir(tier, span)
        if heir and is_needed and not is_fixed and (heir[0] is tier or not has_timed):
            self._hand_over(stretch, heir[1], self._counterparts(tier, heir[0]), span)
        elif not is_needed:
            self._removed.update(family)
        elif heir or self._written[tier.name].overlapping(span):
            raise self._refusal(tier, span, "is tied to the annotations of another tier")
        else:
            return
        self._freed.update(map(stretch.get, _ENDS))

    def _heir(self, tier: Tier, span: Span) -> tuple[Tier, Element] | None:
        """The annotation that one was merged into, or that it became on another speaker's tier."""
        for segment in self._written[tier.name].overlapping(span):
            if 2 * shared(segment, span) > span.end - span.start:
                return tier, self._by_id[segment.id]
        for other in self._document.own_tiers:
            for segment in self._written[other.name].overlapping(span) if other.name in self._written else ():
                if segment.id not in self._tree.places and 2 * shared(segment, span) > span.end - span.start:
                    return other, self._by_id[segment.id]
        return None

    def _counterparts(self, old: Tier, new: Tier) -> dict[Element, Element]:
        """For the tiers that go with one speaker's transcript, those that go with another's."""
        theirs = {
            for_speaker(tier.name, new.speaker, ""): self._elements[tier.name] for tier in self._document.family(new)
        }
        own = {
            self._elements[tier.name]: for_speaker(tier.name, old.speaker, "") for tier in self._document.family(old)
        }
        return {element: element if old is new else theirs[name] for element, name in own.items() if name in theirs}

    def _hand_over(self, annotation: Element, heir: Element, tiers: dict[Element, Element], span: Span) -> None:
        self._removed.add(annotation)
        self._set_text(heir, " ".join(text for each in (heir, annotation) if (text := _text(each)).strip()))
        inherited = self._tree.children.setdefault(heir.get("ANNOTATION_ID"), [])
        for tier, child in self._tree.children.pop(annotation.get("ANNOTATION_ID"), ()):
            if tier not in tiers:
                raise self._refusal(Tier(tier.get("TIER_ID", "")), span, "has no tier to go to for the other speaker")
            siblings = [each for own, each in inherited if own is tiers[tier]]
            if not siblings or self._tree.constraint(tier) != ASSOCIATION:
                made = Element("REF_ANNOTATION", child.attrib, ANNOTATION_REF=heir.attrib["ANNOTATION_ID"])
                made.attrib.pop("ANNOTATION_ID", None)
                made.attrib.pop("PREVIOUS_ANNOTATION", None)
                if siblings:
                    made.set("PREVIOUS_ANNOTATION", siblings[-1].attrib["ANNOTATION_ID"])
                siblings = [self._add(tiers[tier], made)]
                inherited.append((tiers[tier], made))
            self._hand_over(child, siblings[0], tiers, span)

    def _check_inside(self, tier: Tier) -> None:
        """ELAN needs each timed annotation of a dependent tier to lie within one of its parent's."""
        parent = self._tiers.get(tier.parent or "")
        if not parent or self._document.anchor(tier) is not tier:
            return
        changed = {self._document.anchor(each).name for each in self._document.own_tiers if each.is_changed}
        if not changed.isdisjoint((tier.name, parent.name)):
            outer = Timeline(self._spans_of(parent))
            for span in self._spans_of(tier):
                if not any(
                    each.start <= span.start and span.end <= each.end for each in outer.overlapping(span, 0.001)
                ):
                    raise self._refusal(tier, span, f'must lie within one of "{parent.name}"')

    def _annotation(self, tier: Tier, stretch: Element) -> Element:
        """The tier's annotation under `stretch`. It is made if it is missing, and so are those in between."""
        if self._document.anchor(tier) is tier or tier.parent not in self._tiers:
            return stretch
        parent = self._annotation(self._tiers[tier.parent], stretch).attrib["ANNOTATION_ID"]
        children = self._tree.children.setdefault(parent, [])
        element = self._elements[tier.name]
        if not any(own is element for own, _ in children):
            children.append((element, self._add(element, Element("REF_ANNOTATION", ANNOTATION_REF=parent))))
        return next(child for own, child in children if own is element)

    def _descendants(self, annotation: Element) -> Iterator[Element]:
        found = [annotation]
        for each in found:
            yield each
            children = self._tree.children.get(each.get("ANNOTATION_ID"), ())
            found += [child for _, child in children if child not in found]

    def _spans_of(self, tier: Tier) -> Iterator[Span]:
        for annotation in self._elements[tier.name].iter("ALIGNABLE_ANNOTATION"):
            start, end = (self._tree.times.get(annotation.get(name)) for name in _ENDS)
            if start is not None or end is not None:
                yield Span(end or 0 if start is None else start, start or 0 if end is None else end)

    def _stored_spans(self, tier: Tier) -> Timeline[Span]:
        if tier.name not in self._spans:
            self._spans[tier.name] = Timeline(Span(*segment[:2]) for segment in tier.segments)
        return self._spans[tier.name]

    def _add(self, tier: Element, annotation: Element) -> Element:
        self._number += 1
        annotation.attrib = {"ANNOTATION_ID": f"a{self._number}", **annotation.attrib}
        SubElement(annotation, "ANNOTATION_VALUE")
        SubElement(tier, "ANNOTATION").append(annotation)
        self._by_id[f"a{self._number}"] = annotation
        return annotation

    def _set_text(self, annotation: Element, text: str) -> None:
        value = annotation.find("ANNOTATION_VALUE")
        if text != _text(annotation):
            annotation.attrib.pop("CVE_REF", None)
            (SubElement(annotation, "ANNOTATION_VALUE") if value is None else value).text = NOT_XML.sub("\ufffd", text)

    def _slots(self, span: Span | Segment) -> list[str]:
        start, end = milliseconds(span)
        names = []
        for time in (start, max(end, start + 1)):
            self._slot_number += 1
            names.append(f"ts{self._slot_number}")
            SubElement(self._order, "TIME_SLOT", TIME_SLOT_ID=names[-1], TIME_VALUE=str(time))
            self._tree.times[names[-1]] = time / 1000
        return names

    def _section(self, tag: str) -> Element:
        found = self._root.find(tag)
        return self._insert(Element(tag)) if found is None else found

    def _insert(self, element: Element) -> Element:
        """In its place in the schema's order."""
        earlier = _ORDER[: _ORDER.index(element.tag) + 1]
        self._root.insert(max((n for n, child in enumerate(self._root, 1) if child.tag in earlier), default=0), element)
        return element

    def _refusal(self, tier: Tier, span: Span | Segment, cause: str) -> UserError:
        place = f'the annotation of "{tier.name}" at {span.start:.1f} s'
        return UserError(f"{self._document.path}: {place} {cause}. Make this change in ELAN.")


def _annotations(tier: Element) -> list[Element]:
    return [*tier.iter("ALIGNABLE_ANNOTATION"), *tier.iter("REF_ANNOTATION")]


def _text(annotation: Element) -> str:
    return annotation.findtext("ANNOTATION_VALUE") or ""


def _number(name: str | None) -> int:
    digits = (name or "")[len((name or "").rstrip("0123456789")) :]
    return int(digits[-18:] or 0)


def _chain(first: Element, following: dict[str | None, Element], link: str) -> list[Element]:
    """`first` and all that follow it. They are taken out of `following`, so a loop in a damaged file ends."""
    words = [first]
    while words[-1].get(link) in following:
        words.append(following.pop(words[-1].get(link)))
    return words


def _link(descriptor: Element) -> Link:
    urls = [url for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL") if (url := descriptor.get(key))]
    return Link(urls, float(descriptor.get("TIME_ORIGIN") or 0) / 1000, "audio" in descriptor.get("MIME_TYPE", ""))


def _link_from(document: Path, link: Element, audio: Path) -> None:
    try:
        relative = Path(os.path.relpath(audio, document.resolve().parent)).as_posix()
    except ValueError:
        # No relative path leads to another drive on Windows, so the absolute link must do.
        link.attrib.pop("RELATIVE_MEDIA_URL", None)
        return
    relative = NOT_XML.sub(lambda character: quote(os.fsencode(character[0])), relative)
    link.set("RELATIVE_MEDIA_URL", relative if relative.startswith("../") else f"./{relative}")
