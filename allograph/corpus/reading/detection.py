"""From a source's card, folder or file to its rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from allograph.core.errors import UserError
from allograph.corpus.card import Card, Request, card_path, is_card
from allograph.corpus.layouts import audio_files, demo, hub, manifest, plugin
from allograph.corpus.layouts.known import FILES, LAYOUTS, LISTS, list_layout
from allograph.corpus.reading.files import exists, is_audio, recording_of_name
from allograph.corpus.reading.manifests import is_export
from allograph.corpus.reading.survey import read_folder
from allograph.corpus.rows import Listing, Row


def open_source(card: Card, place: Path, lang: str, scratch: Path) -> tuple[str, Listing]:
    """The layout's name and the rows. `place` is the file that holds the card, or a plain folder or manifest."""
    if not exists(place):
        raise UserError(
            f"The corpus {place} does not exist. Give the path of a card, a corpus folder or a manifest. "
            "For a Hub data set, write a card with `hub: OWNER/NAME` (see docs/public-corpus.md)."
        )
    if card.layout is not None and card.layout not in LAYOUTS:
        raise UserError(f'{place}: layout "{card.layout}" is unknown. Use one of: {", ".join(LAYOUTS)}.')
    if card.hub:
        return "hub", hub.read(place, Request(card, lang, place.parent, scratch))
    if is_card(place) and not (card.path or card.splits or card.layout):
        raise UserError(f"{place} does not say where the corpus is. Add `path: FOLDER` or `hub: OWNER/NAME`.")
    path = _under(place.parent, card.path or ".", lang, place) if is_card(place) else place
    request = Request(card, lang, path if path.is_dir() else path.parent, scratch)
    if card.audio_folder:
        folder = _under(request.root, card.audio_folder, lang, place)
        request = replace(request, card=card.model_copy(update={"audio_folder": str(folder.absolute())}))
    if not card.splits:
        return _read(path, request)

    layouts, whole = [], Listing([])
    for split, names in card.splits.items():
        for name in [names] if exists(request.root / names) else names.split("+"):
            layout, part = _read(_under(request.root, name.strip(), lang, place), request)
            part.rows = _in_split(part.rows, split)
            layouts.append(layout)
            whole.add(part)
    return "+".join(dict.fromkeys(layouts)), whole


def _under(folder: Path, name: str, lang: str, card: Path) -> Path:
    path = card_path(folder, name, lang)
    if not exists(path):
        raise UserError(f"{card}: {path} does not exist. Put the corpus there, or correct the path in the card.")
    return path


def _in_split(rows: Iterable[Row], split: str) -> Iterator[Row]:
    for row in rows:
        row.split = split
        yield row


def _read(path: Path, request: Request) -> tuple[str, Listing]:
    if request.card.layout == "demo":
        return "demo", demo.read(path, request)
    if request.card.layout is None and (listing := plugin.read(path, request)):
        return "plugin", listing
    if path.is_dir():
        return read_folder(path, request)
    layout = request.card.layout or _layout_of_file(path, request.card)
    if layout in LISTS:
        return layout, LISTS[layout].read(path, request)
    read = FILES[layout].read if layout in FILES else manifest.read if layout == "manifest" else audio_files.read
    return layout, read([path], path, request)


def _layout_of_file(path: Path, card: Card) -> str:
    name = path.name.lower()
    if is_audio(name):
        if card.transcripts:
            raise UserError(f"{path} is one recording. Give its folder, its ELAN or TextGrid file, or a manifest.")
        return "audio_files"
    if layout := list_layout(path.parent, [path.name]):
        return layout
    if name.endswith(".txt") and (not recording_of_name(path.parent, path.stem) or is_export(path, card)):
        return "manifest"
    return next((layout for layout, known in FILES.items() if name.endswith(known.suffixes)), "manifest")
