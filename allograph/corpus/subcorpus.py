"""One source on its way into the corpus: first its cleaned and named rows, then the audio of those that are kept."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from allograph.audio.files import SAMPLE_RATE
from allograph.core.errors import UserError
from allograph.corpus.card import Card
from allograph.corpus.cleanup import Cleaner
from allograph.corpus.clips import Clip
from allograph.corpus.decoded import Decoded
from allograph.corpus.discovery.survey import open_source
from allograph.corpus.extraction import Audio
from allograph.corpus.files import AudioFolder, is_audio, without_audio_suffix
from allograph.corpus.rows import MALFORMED, Listing, Row, storable
from allograph.corpus.sources import Source
from allograph.corpus.splitting.keys import speaker_key
from allograph.text.languages import base_language


@dataclass(eq=False)
class Subcorpus:
    source: Source
    layout: str
    listing: Listing
    rows: list[Row]
    cleaner: Cleaner
    carved: set[str] = field(default_factory=set)
    """The splits that the source did not give."""
    audio: dict[Row, Audio] = field(default_factory=dict)

    @property
    def usable(self) -> list[Row]:
        return [row for row in self.rows if row.reason is None]

    @property
    def scorable(self) -> list[Row]:
        """The rows that may be in valid and test."""
        return [row for row in self.usable if row.author == "person"] if self.source.is_scored else []

    def clips(self, decoded: Decoded) -> Iterator[Clip]:
        for row, audio in self.audio.items():
            path, offset = decoded.place(audio.digest) or ("", None)
            yield Clip(
                *(row.id, row.split or "train", row.text, row.speaker, audio.seconds, path, offset),
                source=self.source.name,
                lang=row.lang or "",
                weight=self.source.card.weight,
                recording=audio.recording,
                start=row.start,
                end=row.end,
                author=row.author,
                drafted_by=row.drafted_by,
                digest=audio.digest,
            )


def read_subcorpora(sources: Sequence[Source], lang: str, scratch: Path) -> list[Subcorpus]:
    """No audio is opened. `lang` is the run's."""
    parts = []
    for number, source in enumerate(sources):
        # The demo writes files of the same names in every language.
        own_scratch = scratch / str(number)
        own_scratch.mkdir()
        with naming(source):
            parts.append(_read(source, lang, own_scratch))
    _keep_ids_apart(parts)
    return parts


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Make an error say which of several sources it is about."""
    try:
        yield
    except UserError as error:
        if source.name is None:
            raise
        raise UserError(f'Source "{source.name}": {error}') from None


def _read(source: Source, run_lang: str, scratch: Path) -> Subcorpus:
    card = _as_audio_alone(source) if source.card.role == "unlabelled" else source.card
    if card.role == "unlabelled" and is_audio(source.path.name) and not source.is_folder:
        name = source.path.name
        layout, listing = "audio_files", Listing([Row(name, None, AudioFolder(source.path.parent), name, "")])
    else:
        layout, listing = open_source(card, source.place, source.lang, scratch)
    part = Subcorpus(source, layout, listing, list(listing.rows), Cleaner(card, listing.cleanup))
    _clean(part, card)
    rows = part.usable
    _give_ids(rows)
    _unify_speakers(rows)
    for row in rows:
        # One spelling for one language, or `cs-CZ` in a column would be a second one beside `cs`.
        row.lang = _spelt_as(_spelt_as(row.lang or source.lang, source.lang), run_lang)
        row.split = "train" if not source.is_scored or row.author != "person" else row.split
    return part


def _spelt_as(lang: str, usual: str) -> str:
    return usual if base_language(lang) == base_language(usual) else lang


def _as_audio_alone(source: Source) -> Card:
    """In a folder, every recording is taken whole, whatever drafts or annotations lie beside it."""
    card = source.card
    is_plain_folder = source.is_folder and not (card.hub or card.layout or card.splits or card.columns.audio)
    return card.model_copy(update={"transcripts": False, "layout": "audio_files" if is_plain_folder else card.layout})


def _clean(part: Subcorpus, card: Card) -> None:
    seen = set()
    part.cleaner.take_speaker_labels(part.usable if card.transcripts else [])
    for row in part.usable:
        if not card.transcripts:
            row.text = ""
        elif card.align_with and not row.is_segment:
            # Line breaks tell the aligner where sentences end.
            row.text = "\n".join(filter(None, map(part.cleaner, row.text.splitlines())))
        else:
            row.text = part.cleaner(row.text)
        if row.end is not None and round(row.end * SAMPLE_RATE) <= round((row.start or 0) * SAMPLE_RATE):
            row.drop(MALFORMED, f"the end, {row.end:g} s, is not after the start, {row.start or 0:g} s.")
        elif card.transcripts and not any(map(str.isalnum, row.text)):
            row.drop("no text", "the transcript has no letter or digit.")
        # A 64-bit hash stands for the row, since a million tuples would double the memory.
        key = hash((id(row.store), row.audio, row.start, row.end, row.channel, row.text, row.speaker, row.split))
        if key in seen:
            row.drop("duplicate", "an earlier row has the same audio and text.")
        seen.add(key)


def _keep_ids_apart(parts: Sequence[Subcorpus]) -> None:
    """A scored clip keeps the id that it would have alone, so that runs with and without another source compare."""
    if len(parts) < 2:
        return
    taken: set[str] = set()
    for part in sorted(parts, key=lambda part: not part.source.is_scored):
        rows = part.usable
        own = {row.id for row in rows}
        for row in rows:
            if not part.source.is_scored or row.id in taken:
                row.id = f"{part.source.name}/{row.id}"
                while row.id in taken or row.id in own:
                    row.id += "~"
            taken.add(row.id)


def _give_ids(rows: Sequence[Row]) -> None:
    """Ids are unique, and the same wherever the corpus is kept."""
    for row in rows:
        row.id = row.id or _id(row, folders=0)
    counts = Counter(row.id for row in rows)
    for row in rows:
        if counts[row.id] > 1 and row.block is None and row.id == _id(row, folders=0):
            row.id = _id(row, folders=1)
    counts.clear()
    for row in rows:
        base = row.id
        while row.id in counts:
            counts[base] += 1
            row.id = f"{base}~{counts[base]}"
        counts[row.id] = 1


def with_times(name: str, start: float | None, end: float | None) -> str:
    return f"{name}-{round(1000 * (start or 0)):08}-{'end' if end is None else f'{round(1000 * end):08}'}"


def _unify_speakers(rows: Sequence[Row]) -> None:
    """Give `Anna`, `anna` and `Anna.` the commonest of these spellings."""
    counts = Counter(row.speaker for row in rows if row.speaker)
    usual: dict[str | None, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        usual.setdefault(speaker_key(name), name)
    respelt = {name: usual[speaker_key(name)] for name in counts}
    for row in rows:
        row.speaker = respelt[row.speaker] if row.speaker else None


def _id(row: Row, folders: int) -> str:
    name = "/".join(row.audio.replace("\\", "/").split("/")[-1 - folders :]).removeprefix("./")
    name = without_audio_suffix(name)
    if row.channel is not None:
        name += f"-{row.channel + 1}"
    return storable(with_times(name, row.start, row.end) if row.is_segment else name)
