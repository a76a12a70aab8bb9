"""Make or change an ELAN file. The XML is edited in place, so all that is not touched stays as it was."""

import bisect
import os
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, ElementTree, SubElement, TreeBuilder, indent

from defusedxml.ElementTree import DefusedXMLParser

from allograph.core.storage import replacing
from allograph.corpus.reading.provenance import Written

_TYPE = "allograph"
# XML has no way to hold these. Surrogates stand for the bytes of a file name that is not UTF-8.
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_NEW = """<ANNOTATION_DOCUMENT xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" AUTHOR="allograph"
    FORMAT="2.8" VERSION="2.8"
    xsi:noNamespaceSchemaLocation="http://www.mpi.nl/tools/elan/EAFv2.8.xsd">
    <HEADER MEDIA_FILE="" TIME_UNITS="milliseconds"><MEDIA_DESCRIPTOR/><PROPERTY NAME="lastUsedAnnotationId"/></HEADER>
    <TIME_ORDER/>
</ANNOTATION_DOCUMENT>"""


class ElanFile:
    has_gaps = False
    """An empty annotation was made by someone on purpose."""

    def __init__(self, xml: bytes) -> None:
        parser = DefusedXMLParser(target=TreeBuilder(insert_comments=True))
        parser.feed(xml)
        self._root: Element = parser.close()
        self._slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in self._root.iter("TIME_SLOT")}
        self._by_id = {element.get("ANNOTATION_ID"): element for element in self._root.iterfind("TIER/ANNOTATION/*")}
        self._counter = self._root.find("HEADER/PROPERTY[@NAME='lastUsedAnnotationId']")
        last_used = self._counter.text if self._counter is not None else None
        numbers = (re.search(r"\d{1,18}$", name or "") for name in [*self._slots, *self._by_id, last_used])
        self._number = max((int(number[0]) for number in numbers if number), default=0)

    @classmethod
    def new(cls, path: Path, audio: Path) -> "ElanFile":
        document, audio = cls(_NEW.encode()), audio.resolve()
        kind = {".wav": "audio/x-wav", ".mp4": "video/mp4"}.get(audio.suffix.lower(), "audio/*")
        document._root.set("DATE", datetime.now(UTC).isoformat(timespec="seconds"))
        link = next(document._root.iter("MEDIA_DESCRIPTOR"))
        link.attrib |= {"MEDIA_URL": audio.as_uri(), "MIME_TYPE": kind}
        _link_from(path, link, audio)
        return document

    def move(self, source: Path, target: Path) -> None:
        """Keep relative links true in another folder."""
        for link in self._root.iterfind("HEADER/MEDIA_DESCRIPTOR[@RELATIVE_MEDIA_URL]"):
            if source.parent.resolve() != target.parent.resolve():
                _link_from(target, link, (source.parent / link.attrib["RELATIVE_MEDIA_URL"]).resolve())

    def blanks(self, tier: str) -> list[tuple[float, float]]:
        return [span for span, _ in self._blanks(tier)]

    def fill(self, tier: str, texts: dict[tuple[float, float], Sequence[Written]]) -> list[Written]:
        """Returns the annotations as they now stand."""
        element, filled = self._tier(tier), []
        for span, annotation in list(self._blanks(tier)):
            if span in texts:
                if not len(annotation):
                    self._add(element, annotation)
                filled.append(Written(*span, " ".join(part.text for part in texts.pop(span))))
                annotation[0].text = _NOT_XML.sub("\ufffd", filled[-1].text)
        return filled

    def put(self, tier: str, entries: Sequence[Written]) -> None:
        """Add annotations, in time order, to an independent tier of ours, in place of any that they overlap."""
        element, ends = self._tier(tier), [entry.end for entry in entries]
        for wrapper in element.findall("ANNOTATION"):
            start, end = self._span(wrapper[0]) or (0, 0)
            if (after := bisect.bisect(ends, start)) < len(entries) and entries[after].start < end:
                element.remove(wrapper)
        for start, end, text in entries:
            first, last = round(start * 1000), max(round(end * 1000), round(start * 1000) + 1)
            annotation = Element(
                "ALIGNABLE_ANNOTATION", TIME_SLOT_REF1=self._slot(first), TIME_SLOT_REF2=self._slot(last)
            )
            self._add(element, annotation)
            annotation[0].text = _NOT_XML.sub("\ufffd", text)

    def save(self, path: Path) -> None:
        if self._counter is not None:
            self._counter.text = str(self._number)
        # ELAN expects slots in the order of time. One that has no time keeps its place after the one before it.
        order, time, times = next(self._root.iter("TIME_ORDER")), 0.0, {}
        for slot in order:
            times[slot] = time = float(slot.get("TIME_VALUE") or time)
        order[:] = sorted(order, key=times.__getitem__)
        indent(self._root, "    ")
        with replacing(path) as temporary:
            ElementTree(self._root).write(temporary, "UTF-8", xml_declaration=True)

    def _blanks(self, tier: str) -> Iterator[tuple[tuple[float, float], Element]]:
        """Those of a tier that has one annotation for each of its parent's may not have been made yet."""
        element = self._tier(tier)
        annotations = element.findall("ANNOTATION/*")
        kinds = {kind.get("LINGUISTIC_TYPE_ID"): kind.get("CONSTRAINTS") for kind in self._root.iter("LINGUISTIC_TYPE")}
        constraint = kinds.get(element.get("LINGUISTIC_TYPE_REF"))
        if constraint == "Symbolic_Association":
            made = {annotation.get("ANNOTATION_REF") for annotation in annotations}
            parents = self._tier(element.get("PARENT_REF", tier)).iterfind("ANNOTATION/*[@ANNOTATION_ID]")
            names = (parent.attrib["ANNOTATION_ID"] for parent in parents)
            annotations += [Element("REF_ANNOTATION", ANNOTATION_REF=name) for name in names if name not in made]
        spans = [(self._span(annotation), annotation) for annotation in annotations]
        # The words of one sentence share its times, and a gap among them is not a sentence to transcribe.
        written = {span for span, annotation in spans if "".join(annotation.itertext()).strip()}
        yield from ((span, annotation) for span, annotation in spans if span and span not in written)

    def _span(self, annotation: Element) -> tuple[float, float] | None:
        seen = set()
        while (parent := annotation.get("ANNOTATION_REF")) and parent in self._by_id and parent not in seen:
            annotation = self._by_id[parent]
            seen.add(parent)
        start, end = (self._slots.get(annotation.get(name, "")) for name in ("TIME_SLOT_REF1", "TIME_SLOT_REF2"))
        return (float(start) / 1000, float(end) / 1000) if start and end else None

    def _tier(self, name: str) -> Element:
        """Made if it is missing. The schema has tiers after the time slots, and types after the tiers."""
        for tier in self._root.iterfind("TIER"):
            if tier.get("TIER_ID") == name:
                return tier
        at = 1 + max(index for index, child in enumerate(self._root) if child.tag in ("TIME_ORDER", "TIER"))
        if self._root.find(f"LINGUISTIC_TYPE[@LINGUISTIC_TYPE_ID='{_TYPE}']") is None:
            attributes = {"LINGUISTIC_TYPE_ID": _TYPE, "TIME_ALIGNABLE": "true", "GRAPHIC_REFERENCES": "false"}
            self._root.insert(at, Element("LINGUISTIC_TYPE", attributes))
        self._root.insert(at, Element("TIER", TIER_ID=name, LINGUISTIC_TYPE_REF=_TYPE))
        return self._root[at]

    def _add(self, tier: Element, annotation: Element) -> None:
        self._number += 1
        annotation.set("ANNOTATION_ID", f"a{self._number}")
        SubElement(annotation, "ANNOTATION_VALUE")
        SubElement(tier, "ANNOTATION").append(annotation)

    def _slot(self, milliseconds: int) -> str:
        self._number += 1
        order = next(self._root.iter("TIME_ORDER"))
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{self._number}", TIME_VALUE=str(milliseconds))
        return f"ts{self._number}"


def _link_from(document: Path, link: Element, audio: Path) -> None:
    try:
        relative = Path(os.path.relpath(audio, document.resolve().parent)).as_posix()
    except ValueError:
        # No relative path leads to another drive on Windows, so the absolute link must do.
        link.attrib.pop("RELATIVE_MEDIA_URL", None)
        return
    relative = _NOT_XML.sub(lambda character: quote(os.fsencode(character[0])), relative)
    link.set("RELATIVE_MEDIA_URL", relative if relative.startswith("../") else f"./{relative}")
