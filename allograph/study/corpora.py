"""Find a row's corpus, and tell before any run whether it is there."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from allograph.core.errors import UserError
from allograph.core.storage import digest, locate
from allograph.corpus.card import Card
from allograph.corpus.sources import sources_of

ROOT = "{root}"


@dataclass(frozen=True)
class CorpusChoice:
    setting: str
    """The value of `corpus`. For a card written inside the study's, the name of the file that will hold `inline`."""
    needs_root: bool = False
    inline: str | None = None
    hubs: tuple[str, ...] = ()
    """The data sets that it takes from the Hub."""
    missing: str | None = None
    """Why it cannot be read."""


def choose_corpus(source: str | Card, lang: str, root: Path | None) -> CorpusChoice:
    written = [source] if isinstance(source, str) else [card.path or "" for card in _cards_in(source)]
    under_root = [path.replace("{lang}", lang) for path in written if ROOT in path]
    if under_root and root is None:
        return CorpusChoice(under_root[0], True, missing=f"{under_root[0]} needs --corpus-root.")
    if isinstance(source, Card):
        return _inline(_anchored(source, lang, root), bool(under_root))
    path = _path(source, lang, root)
    try:
        sources = sources_of(path, lang)
    except UserError as error:
        return CorpusChoice(str(path), bool(under_root), missing=str(error))
    hubs = tuple(source.card.hub for source in sources if source.card.hub and source.is_remote)
    missing = _absent(source.path for source in sources if not source.is_remote)
    return CorpusChoice(str(path), bool(under_root), hubs=hubs, missing=missing)


def _inline(card: Card, needs_root: bool) -> CorpusChoice:
    text = json.dumps(card.model_dump(exclude_unset=True), ensure_ascii=False, indent=2) + "\n"
    hubs = tuple(inner.hub for inner in _cards_in(card) if inner.hub)
    missing = _absent(Path(inner.path) for inner in _cards_in(card) if inner.path)
    return CorpusChoice(f"{digest(text)[:12]}.yaml", needs_root, text, hubs, missing)


def _cards_in(card: Card) -> Iterator[Card]:
    yield card
    for source in card.sources:
        yield from _cards_in(source)


def _anchored(card: Card, lang: str, root: Path | None) -> Card:
    """With absolute paths, since it is written from the repository's root and stored elsewhere."""
    lang = card.lang or lang
    changes: dict[str, object] = {}
    if card.path or (card.splits and not card.hub):
        changes["path"] = str(_path(card.path or ".", lang, root).absolute())
    if card.align_with:
        changes["align_with"] = str(_path(card.align_with, lang, root).absolute())
    if card.sources:
        changes["sources"] = [_anchored(source, lang, root) for source in card.sources]
    return card.model_copy(update=changes)


def _path(written: str, lang: str, root: Path | None) -> Path:
    return locate(written.replace("\\", "/").replace("{lang}", lang).replace(ROOT, str(root)))


def _absent(paths: Iterable[Path]) -> str | None:
    return next((f"{path} does not exist." for path in paths if not path.exists()), None)
