"""FLEx's files: interlinear texts (.flextext), both ways, and the words and examples of a lexicon (.lift)."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import regex

from allograph.annotation.document import Document, Link
from allograph.annotation.elan import NOT_XML, parse_xml
from allograph.annotation.tiers import Tier
from allograph.annotation.transcript import Segment, State
from allograph.core.errors import UserError
from allograph.core.textfiles import check_size
from allograph.text.languages import base_language

# Any text that no person has checked makes the whole file a draft.
_DRAFT, _CHECKED = "allograph", "allograph, checked"
_OPENING = regex.compile(r"[\p{Ps}\p{Pi}¿¡]+")
# The morph types that are no word by themselves.
_BOUND = regex.compile(r"fix$|clitic$|^bound ")


def read(path: Path, encoding: str | None = None) -> Document:
    """A tier for each speaker and writing system, named as ELAN names it. Glosses and translations are not read."""
    root = _root(path, "document")
    tiers: dict[str, Tier] = {}
    recordings: dict[str, str] = {}
    for number, text in enumerate(root.iterfind("interlinear-text")):
        media = {entry.get("guid"): entry.get("location", "") for entry in text.iterfind("media-files/media")}
        # Early versions of FLEx call a phrase `word`.
        for phrase in text.iterfind("paragraphs/paragraph/phrases/*"):
            span, speaker = _span(phrase), phrase.get("speaker", "").strip() or None
            if span:
                location = media.get(phrase.get("media-file")) or next(iter(media.values()), "")
                recordings.setdefault(PureWindowsPath(location).stem or str(number), location)
            for lang, said in _phrase_texts(phrase).items():
                name = f"{speaker}_phrase-txt-{lang}" if speaker else f"phrase-txt-{lang}"
                tier = tiers.setdefault(name, Tier(name, participant=speaker))
                if span:
                    tier.segments.append(Segment(*span, said))
                else:
                    tier.untimed.append(said)
    if len(recordings) > 1:
        raise UserError(f"{path} holds the texts of several recordings. Export each from FLEx as a file of its own.")
    links = [Link([location]) for location in recordings.values() if location]
    return Document(list(tiers.values()), links, author=root.get("exportSource"))


def to_flextext(document: Document) -> bytes:
    """A new text, with a paragraph for each segment. FLEx divides the words itself, by the project's own letters."""
    lang = document.properties.get("lang") or document.provenance.lang or "und"
    segments = [segment for segment in document.segments if segment.text.strip()]
    is_checked = all(segment.state in (State.CHECKED, State.ALIGNED) for segment in segments)
    root = Element("document", version="2", exportSource=_CHECKED if is_checked else _DRAFT)
    text = SubElement(root, "interlinear-text")
    SubElement(text, "item", type="title", lang=lang).text = _legal(document.path.stem)
    paragraphs = SubElement(text, "paragraphs")
    link = next(iter(sorted(document.links, key=lambda link: not link.is_audio)), None)
    location = _legal(link.urls[0]) if link and link.urls else ""
    guid = str(uuid.uuid5(uuid.NAMESPACE_URL, location))
    for segment in segments:
        begin, end = (str(round(1000 * (time + (link.origin if link else 0)))) for time in segment[:2])
        attributes = {"begin-time-offset": begin, "end-time-offset": end, "media-file": guid if location else ""}
        attributes["speaker"] = _legal(segment.speaker or "")
        phrases = SubElement(SubElement(paragraphs, "paragraph"), "phrases")
        phrase = SubElement(phrases, "phrase", {name: value for name, value in attributes.items() if value})
        SubElement(phrase, "item", type="txt", lang=lang).text = _legal(" ".join(segment.text.split()))
        SubElement(phrase, "words")
    SubElement(SubElement(text, "languages"), "language", lang=lang, vernacular="true")
    if location:
        SubElement(
            SubElement(text, "media-files", {"offset-type": "milliseconds"}), "media", guid=guid, location=location
        )
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def lexicon_lines(path: Path, lang: str) -> list[str]:
    """The headwords, variants and example sentences of a LIFT file, in the writing system that `lang` stands for."""
    entries = [entry for entry in _root(path, "lift").iterfind("entry") if not entry.get("dateDeleted")]
    systems = [form.get("lang", "") for entry in entries for form in entry.iterfind("lexical-unit/form")]
    if not systems:
        raise UserError(f"{path} has no entry with a headword. Export the whole lexicon from FLEx as LIFT.")

    def fit(system: str) -> tuple[bool, ...]:
        is_spelling = not regex.search(r"fonipa|audio|-x-etic|-x-emic", system)
        return system.lower() == lang.lower(), is_spelling, base_language(system) == base_language(lang)

    system = max(dict.fromkeys(systems), key=lambda system: (fit(system), systems.count(system)))
    return [line for entry in entries for line in _entry_lines(entry, system) if line]


def _entry_lines(entry: Element, system: str) -> Iterator[str]:
    def forms(element: Element, way: str) -> list[str]:
        return [_content(form.find("text")) for form in element.iterfind(way) if form.get("lang") == system]

    def is_word(element: Element) -> bool:
        return not any(_BOUND.search(trait.get("value", "")) for trait in element.iterfind("trait[@name='morph-type']"))

    # A root that never stands alone has a citation form that does.
    words = forms(entry, "citation/form") or (forms(entry, "lexical-unit/form") if is_word(entry) else [])
    for variant in filter(is_word, entry.iterfind("variant") if is_word(entry) else ()):
        words += forms(variant, "form")
    yield from (word for word in words if word == word.strip("-=*~"))
    yield from forms(entry, ".//example/form")


def _root(path: Path, tag: str) -> Element:
    check_size(path)
    root = parse_xml(path.read_bytes(), path, "FLEx")
    if root.tag != tag:
        raise UserError(f"{path} is not a {path.suffix} file as FLEx writes it. Export it again, or correct its name.")
    return root


def _span(phrase: Element) -> tuple[float, float] | None:
    with suppress(ValueError):
        return float(phrase.get("begin-time-offset", "")) / 1000, float(phrase.get("end-time-offset", "")) / 1000
    return None


def _phrase_texts(phrase: Element) -> dict[str, str]:
    """By writing system. Most of FLEx's exports have only the words, and the punctuation between them."""
    whole = {item.get("lang", "und"): _content(item) for item in phrase.iterfind("item[@type='txt']")}
    if any(whole.values()):
        return {lang: text for lang, text in whole.items() if text}
    texts: dict[str, str] = {}
    for lang in dict.fromkeys(item.get("lang") for item in phrase.iterfind("words/word/item[@type='txt']")):
        text, is_open = "", True
        for item in phrase.iterfind("words/word/item"):
            kind, word = item.get("type"), _content(item)
            if kind == "punct" or (kind == "txt" and item.get("lang") == lang):
                opens = bool(_OPENING.fullmatch(word))
                # FLEx files digits and words of other languages as punctuation too.
                closes = kind == "punct" and not opens and not any(map(str.isalnum, word))
                text, is_open = text + ("" if is_open or closes else " ") + word, opens
        texts[lang or "und"] = text
    return texts


def _content(element: Element | None) -> str:
    """With the text of its runs or spans."""
    return "" if element is None else " ".join("".join(element.itertext()).split())


def _legal(text: str) -> str:
    return NOT_XML.sub("", text)
