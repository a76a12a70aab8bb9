"""The part of the report that says where one split's errors are."""

from collections.abc import Iterator

from allograph.reporting.breakdown import by_length, by_speaker, example_clips
from allograph.reporting.document.blocks import (
    AlignedClip,
    AlignedClips,
    Block,
    Figure,
    Heading,
    Paragraph,
    Private,
    Table,
)
from allograph.reporting.figures import errors_figure
from allograph.reporting.wording import ABSENT, character, duration, number, span
from allograph.scoring.clips import final_text
from allograph.scoring.diff import WordError, align, confusions
from allograph.scoring.evaluated import Split

SPEAKERS_SHOWN = 12
CONFUSIONS_SHOWN = 12
LONGEST_NAME = 24
_WORD_ERRORS: dict[WordError, str] = {
    "space": "Only a space is misplaced",
    "diacritic": "Only a tone mark or diacritic differs",
    "foreign": "It has a letter that is unusual or absent in training",
    "misheard": "It is misheard or missed",
    "inserted": "Nobody said it",
}


def errors_section(
    split: Split, figure_name: str, heading: str, usual_letters: str | None = None
) -> Iterator[Block | Private]:
    if "cer" not in split.scores:
        return
    speakers = by_speaker(split)
    yield Heading(heading)
    yield Figure(figure_name, "CER by clip length and by speaker", errors_figure(split, speakers))

    yield from _wrong_words(split, usual_letters)

    yield Heading("By clip length", 3)
    yield Table(
        ["Length", "Clips", "CER", "95% interval"],
        [
            [band.name, band.clips, number(band.cer), span(*band.interval) if band.interval else ABSENT]
            for band in by_length(split)
        ],
    )

    yield Heading("By speaker", 3)
    shown = list(enumerate(speakers, 1))
    if len(shown) > SPEAKERS_SHOWN:
        shown = shown[: SPEAKERS_SHOWN // 2] + shown[-SPEAKERS_SHOWN // 2 :]
        yield Paragraph(f"The worst and the best of {len(speakers):,} speakers.")
    if shown:
        header = ["Speaker", "Clips", "Speech", "CER"]
        figures = [[part.clips, duration(part.seconds), number(part.cer)] for _, part in shown]
        yield Private(
            [Table(header, [[_cut(part.name), *row] for (_, part), row in zip(shown, figures, strict=True)])],
            instead=[Table(header, [[rank, *row] for (rank, _), row in zip(shown, figures, strict=True)])],
        )
    else:
        yield Paragraph("The corpus names no speakers.")

    note = "Transcripts and names are only in report.html, which stays out of git. `report.transcripts` governs that."
    yield Private([*_confusions(split), *_examples(split)], instead=[Paragraph(note)])


def _wrong_words(split: Split, usual_letters: str | None) -> Iterator[Block]:
    found = split.wrong_words(usual_letters)
    if not found:
        return
    kinds = [kind for kind in _WORD_ERRORS if usual_letters or kind != "foreign"]
    yield Heading("Wrong words", 3)
    yield Table(
        ["What is wrong", "Words", "Share"],
        [[_WORD_ERRORS[kind], f"{found[kind]:,}", f"{found[kind] / found.total():.0%}"] for kind in kinds],
    )
    unusual = " Unusual letters are the rarest, which make up 2% of the training text, as in names and borrowed words."
    yield Paragraph(f"Each word counts once, in the first row that fits it.{unusual if usual_letters else ''}")


def _cut(name: str) -> str:
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[:half]}…{name[-half:]}"


def _confusions(split: Split) -> Iterator[Block]:
    found = confusions((row["reference"], final_text(row)) for row in split.rows)
    total = sum(count for _, count in found)
    if found:
        yield Heading("Most confused characters", 3)
        yield Table(
            ["Reference", "Hypothesis", "Times", "Share of errors"],
            [[*map(character, piece), count, f"{count / total:.1%}"] for piece, count in found[:CONFUSIONS_SHOWN]],
            labels=2,
        )


def _examples(split: Split) -> Iterator[Block]:
    examples = []
    for kind, clip in example_clips(split):
        row = split.rows[clip]
        caption = f"CER {number(split.final_edits[clip].rate)}, {row['seconds']:.1f} s"
        examples.append(AlignedClip(kind, row["id"], caption, align(row["reference"], final_text(row))))
    yield Heading("Best, typical and worst clips", 3)
    yield Paragraph(
        "The reference is above the hypothesis. Differences are marked by whole letters or syllables, while CER counts "
        "code points. In report.html every clip can be found and played."
    )
    yield AlignedClips(examples)
