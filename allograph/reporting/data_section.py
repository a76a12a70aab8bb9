"""The part of the report that describes the corpus, its splits and its writing system."""

from collections.abc import Iterator, Mapping, Sequence

from allograph.core.wording import counted
from allograph.corpus.summary import SourceSummary, Totals
from allograph.reporting.document.blocks import Block, Bullets, Heading, Paragraph, Private, Table
from allograph.reporting.results import Results
from allograph.reporting.wording import character, duration

UNITS_SHOWN = 10
_SIZE = ["Clips", "Speech", "Speakers"]


def data_section(results: Results) -> Iterator[Block | Private]:
    corpus = results.corpus
    yield Heading("Data")
    yield Paragraph(
        f"Layout: {corpus['layout']}. Of {counted(corpus['read'], 'row')} read, {corpus['kept']:,} were kept."
    )
    yield Table(
        ["Split", "Origin", *_SIZE],
        [[name, split.get("origin", ""), *_size(split)] for name, split in corpus["splits"].items()],
        labels=2,
    )
    if len(corpus["sources"]) > 1:
        yield Private([_sources(corpus["sources"], named=True)], instead=[_sources(corpus["sources"], named=False)])
    if len(corpus["languages"]) > 1:
        languages = corpus["languages"].items()
        rows = [[lang, split, *_size(size)] for lang, splits in languages for split, size in splits.items()]
        yield Table(["Language", "Split", *_SIZE], rows, labels=2)
    if corpus["dropped"]:
        yield Table(["Dropped because", "Rows"], [[reason, f"{rows:,}"] for reason, rows in corpus["dropped"].items()])
        yield Paragraph("The download stage lists them in `dropped.jsonl`.")

    yield Heading("Audit of the splits", 3)
    if corpus["audit"]:
        yield Table(
            ["Splits", "Shared speakers", "Shared sentences", "Shared audio"],
            [
                [
                    " and ".join(pair["splits"]),
                    "unknown" if pair["speakers"] is None else pair["speakers"],
                    pair["sentences"],
                    pair["audio"],
                ]
                for pair in corpus["audit"]
            ],
        )
    if corpus["notes"]:
        yield Bullets(corpus["notes"])
    if corpus["private_notes"]:
        elsewhere = f"report.html has {counted(len(corpus['private_notes']), 'more note')}, which may hold names."
        yield Private([Bullets(corpus["private_notes"])], instead=[Paragraph(elsewhere)])
    yield from _writing_system(results)


def _size(totals: Totals) -> list[object]:
    return [f"{totals['clips']:,}", duration(totals["seconds"]), totals["speakers"] or "unknown"]


def _sources(sources: Sequence[SourceSummary], named: bool) -> Table:
    rows = []
    for source in sources:
        name = f"{source['label']}: {source['name']}" if named else source["label"]
        for split, size in source["splits"].items():
            rows.append([name, source["lang"], split, f"{source['weight']:g}", *_size(size)])
    return Table(["Source", "Language", "Split", "Weight", *_SIZE], rows, labels=3)


def _writing_system(results: Results) -> Iterator[Block | Private]:
    vocab, text = results.vocab, results.text
    yield Heading("Writing system", 3)
    yield Table(
        ["Grapheme types", "Unigram entropy", "Graphemes per second", "Vocabulary units"],
        [
            [
                vocab["graphemes"],
                f"{vocab['entropy_bits']:.2f} bits",
                f"{vocab['graphemes_per_second']:.1f}",
                vocab["units"],
            ]
        ],
        labels=0,
    )
    oddities = {
        **{f"In {split} but not in the vocabulary": units for split, units in vocab["unseen"].items()},
        "Rare in train": vocab["rare"],
        "Not converted to this script": text["unconverted"],
    }
    found = {what: units for what, units in oddities.items() if units}
    if found:
        header = ["Units", "Types", "Times"]
        rows = [[what, f"{len(units):,}", f"{sum(units.values()):,}"] for what, units in found.items()]
        listed = [[row[0], _most_frequent(units), *row[1:]] for row, units in zip(rows, found.values(), strict=True)]
        yield Private([Table([header[0], "Most frequent", *header[1:]], listed, 2)], instead=[Table(header, rows)])
    if notes := text.get("safe_notes"):
        yield Bullets(notes)
    if text["notes"]:
        yield Private([Bullets(text["notes"])])


def _most_frequent(units: Mapping[str, int]) -> str:
    ranked = sorted(units, key=lambda unit: (-units[unit], unit))
    return " ".join(character(unit, code=False) for unit in ranked[:UNITS_SHOWN]) + " …" * (len(ranked) > UNITS_SHOWN)
