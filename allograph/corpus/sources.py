"""The sources that a `corpus` setting stands for, and the files that they point to. Only cards are opened."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from allograph.core.errors import UserError
from allograph.core.storage import locate
from allograph.corpus.card import BUDGETS, Card, card_path, is_card, read_card
from allograph.settings.data import DataSettings
from allograph.settings.section import checked

Keys = dict[str, object]


@dataclass(frozen=True)
class Source:
    card: Card
    place: Path
    """The card file that its paths are relative to, or else the corpus's own folder or manifest."""
    lang: str
    name: str | None = None
    """None where the corpus is this alone."""

    @property
    def path(self) -> Path:
        """Its folder or file, unless it is the demo or on the Hub."""
        if not is_card(self.place):
            return self.place
        return card_path(self.place.parent, self.card.path or self.card.hub or ".", self.lang)

    @property
    def is_remote(self) -> bool:
        return bool(self.card.hub) and not self.is_folder

    @property
    def is_folder(self) -> bool:
        return os.path.isdir(self.path)  # noqa: PTH112 (Path.is_dir raises on a name that is too long)

    @property
    def is_scored(self) -> bool:
        """Whether its clips may be in valid and test."""
        return self.card.role is None and self.card.align_with is None

    @property
    def title(self) -> str:
        """For the start of a message."""
        if self.name is None or not is_card(self.place):
            return str(self.place)
        return f'{self.place}, source "{self.name}"'

    def with_tiers(self, tiers: Sequence[str]) -> "Source":
        return replace(self, card=self.card.model_copy(update={"tiers": list(tiers)}))

    def budgets(self, settings: DataSettings) -> DataSettings:
        """A budget of the source's own, even `null`, replaces that split's in `data`."""
        splits = {key.partition("_")[0] for key in BUDGETS if key in self.card.model_fields_set}
        if self.card.role == "unlabelled":
            splits.add("train")
        own = {key: getattr(self.card, key) for key in BUDGETS if key.partition("_")[0] in splits}
        return settings.model_copy(update=own)


def sources_of(corpus: Path | Sequence[Path], lang: str) -> list[Source]:
    return read_sources(corpus, lang)[0]


def read_sources(corpus: Path | Sequence[Path], lang: str) -> tuple[list[Source], list[Path]]:
    """The sources, and the cards that were read to find them."""
    reader = _CardReader(lang)
    sources: list[Source] = []
    for path in map(locate, [corpus] if isinstance(corpus, Path) else corpus):
        sources += reader.in_file(path, {}) if is_card(path) else [Source(Card(), path, lang)]
    if len(sources) == 1 and not reader.has_met_a_list:
        return sources, reader.files
    if any(source.card.transcripts and source.card.role != "unlabelled" for source in sources):
        sources = [source if source.card.transcripts else _as_unlabelled(source) for source in sources]
    return _named(sources), reader.files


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
    corpora = [path for source in local for path in _paths_of(source)]
    models = [Path(source.card.align_with) for source in sources if source.card.align_with]
    frozen = locate(settings.frozen) if settings.frozen else None
    return Inputs(
        cards=list(dict.fromkeys(cards)),
        corpora=list(dict.fromkeys(corpora)),
        models=list(dict.fromkeys(models)),
        frozen=frozen if frozen and frozen.is_file() else None,
        public=not local,
    )


def _paths_of(source: Source) -> Iterator[Path]:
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


class _CardReader:
    """Follows cards that name cards. The keys of the source that names one, `outer`, outrank that card's own."""

    def __init__(self, lang: str) -> None:
        self.files: list[Path] = []
        self.has_met_a_list = False
        self._lang = lang
        self._open: list[Path] = []

    def in_file(self, file: Path, outer: Keys) -> list[Source]:
        if file.resolve() in self._open:
            raise UserError(f"{file} is among its own sources. Take it out of `sources`.")
        self.files.append(file)
        self._open.append(file.resolve())
        sources = self._in_card(read_card(file), file, {}, outer)
        self._open.pop()
        return sources

    def _in_card(self, card: Card, file: Path, defaults: Keys, outer: Keys) -> list[Source]:
        own = defaults | {key: getattr(card, key) for key in card.model_fields_set - {"sources"}}
        if card.align_with:
            own["align_with"] = str(card_path(file.parent, card.align_with, self._lang).absolute())
        if card.sources:
            self.has_met_a_list = True
            return [source for entry in card.sources for source in self._in_card(entry, file, own, outer)]
        keys = own | outer
        merged = checked(Card, keys, str(file))
        source = Source(merged, file, merged.lang or self._lang)
        if card.path and is_card(source.path):
            del keys["path"]
            return self.in_file(source.path, keys)
        return [source]


def _as_unlabelled(source: Source) -> Source:
    return replace(source, card=source.card.model_copy(update={"role": "unlabelled"}))


def _named(sources: Sequence[Source]) -> list[Source]:
    """A name depends on no later source, so that adding one renames nothing."""
    taken: Counter[str] = Counter()
    named = []
    for source in sources:
        name = source.card.name or _default_name(source)
        if taken[name] and not taken[f"{name} ({source.lang})"] and source.card.lang:
            name = f"{name} ({source.lang})"
        taken[name] += 1
        named.append(replace(source, name=name if taken[name] == 1 else f"{name} ({taken[name]})"))
    return named


def _default_name(source: Source) -> str:
    if source.card.layout == "demo":
        return "demo"
    if source.is_remote:
        return source.card.hub or ""
    path = Path(os.path.normpath(source.path.absolute()))
    if path.stem.lower() in ("manifest", "metadata"):
        return path.parent.name
    is_elsewhere = path.parent != Path(os.path.normpath(source.place.parent.absolute()))
    return f"{path.parent.name}/{path.name}" if is_elsewhere and path.suffix and not source.is_folder else path.name
