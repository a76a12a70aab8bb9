"""Every local file and folder that a `corpus` setting points to."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from allograph.core.places import locate
from allograph.corpus.card import card_path
from allograph.corpus.sources import Source, read_sources
from allograph.settings.data import DataSettings


@dataclass(frozen=True)
class Inputs:
    cards: list[Path]
    corpora: list[Path]
    """The sources' folders and files, which may be absent. A manifest may name audio outside them."""
    models: list[Path]
    """Those of `align_with`."""
    frozen: Path | None
    public: bool
    """Every source is the demo or on the Hub."""


def corpus_inputs(corpus: str | Path, lang: str, settings: DataSettings) -> Inputs:
    sources, cards = read_sources(Path(corpus), lang)
    local = [source for source in sources if not source.is_remote and source.card.layout != "demo"]
    corpora = [path for source in local for path in paths_of(source)]
    models = [Path(source.card.align_with) for source in sources if source.card.align_with]
    frozen = locate(settings.frozen) if settings.frozen else None
    return Inputs(
        cards=list(dict.fromkeys(cards)),
        corpora=list(dict.fromkeys(corpora)),
        models=list(dict.fromkeys(models)),
        frozen=frozen if frozen and frozen.is_file() else None,
        public=not local,
    )


def paths_of(source: Source) -> Iterator[Path]:
    card = source.card
    root = source.path if source.is_folder else source.path.parent
    if card.splits and not card.hub:
        for names in card.splits.values():
            for name in [names] if (root / names).exists() else names.split("+"):
                yield card_path(root, name.strip(), source.lang)
    else:
        yield source.path
    if card.audio_folder:
        yield card_path(root, card.audio_folder, source.lang)
