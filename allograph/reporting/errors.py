"""The sections that say where a system's errors are: by kind, length and speaker, by confidence, and clip by clip."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from allograph.reporting.blocks import (
    AlignedClip,
    AlignedClips,
    Block,
    ClipBrowser,
    Figure,
    Heading,
    ListedClip,
    Paragraph,
    Private,
    Table,
)
from allograph.reporting.figures import errors_figure, reliability_figure
from allograph.reporting.wording import ABSENT, character, duration, number, span
from allograph.scoring.clips import calibration_of, final_text, groups_of
from allograph.scoring.diff import WordError, align, confusions
from allograph.scoring.intervals import Interval, rate_interval
from allograph.scoring.rates import pooled
from allograph.scoring.summary import Split, leading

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

LENGTH_BANDS = 4
CLIPS_PER_BAND = 5
EXAMPLES_PER_KIND = 3


class Group(NamedTuple):
    """The clips of one speaker, or of one band of lengths."""

    name: str
    clips: int
    seconds: float
    cer: float
    interval: Interval | None = None


def errors_section(
    split: Split, figure_name: str, heading: str, usual_letters: str | None = None
) -> Iterator[Block | Private]:
    if "cer" not in split.scores:
        return
    speakers = by_speaker(split)
    yield Heading(heading)
    figure = errors_figure(split, [(speaker.seconds, speaker.cer) for speaker in speakers])
    yield Figure(figure_name, "CER by clip length and by speaker", figure)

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
        figures = [[group.clips, duration(group.seconds), number(group.cer)] for _, group in shown]
        yield Private(
            [Table(header, [[_cut(group.name), *row] for (_, group), row in zip(shown, figures, strict=True)])],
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


def _group(split: Split, name: str, clips: Sequence[int]) -> Group:
    seconds = sum(split.rows[clip]["seconds"] for clip in clips)
    edits = pooled(split.final_edits[clip] for clip in clips)
    return Group(name, len(clips), seconds, edits.errors / edits.length)


def _has_reference(split: Split, clips: Sequence[int]) -> bool:
    return any(split.final_edits[clip].length for clip in clips)


def by_speaker(split: Split) -> list[Group]:
    """Known speakers, the worst first."""
    speakers = defaultdict(list)
    for clip, row in enumerate(split.rows):
        if speaker := row.get("speaker"):
            speakers[speaker].append(clip)
    groups = [_group(split, name, clips) for name, clips in speakers.items() if _has_reference(split, clips)]
    return sorted(groups, key=lambda group: (-group.cer, group.name))


def by_length(split: Split) -> list[Group]:
    """Bands of about equally many clips, the shortest first."""
    seconds = np.array([row["seconds"] for row in split.rows])
    count = min(LENGTH_BANDS, max(1, len(seconds) // CLIPS_PER_BAND))
    bands = np.searchsorted(np.quantile(seconds, np.arange(1, count) / count), seconds)
    found = []
    for band in np.unique(bands):
        clips = np.flatnonzero(bands == band).tolist()
        if _has_reference(split, clips):
            groups = groups_of([split.rows[clip] for clip in clips])
            interval = rate_interval([split.final_edits[clip] for clip in clips], groups)
            group = _group(split, f"{seconds[clips].min():.1f} to {seconds[clips].max():.1f} s", clips)
            found.append(group._replace(interval=interval))
    return found


def example_clips(split: Split) -> list[tuple[str, int]]:
    """The best, the median and the worst clips by CER. No clip comes twice."""
    edits = split.final_edits
    ranked = sorted(
        (clip for clip in range(len(edits)) if edits[clip].length),
        key=lambda clip: (edits[clip].rate, -edits[clip].length),
    )
    each = min(EXAMPLES_PER_KIND, len(ranked) // 3)
    if not each:
        return [("Typical", clip) for clip in ranked]
    middle = (len(ranked) - each) // 2
    kinds = {"Best": ranked[:each], "Typical": ranked[middle : middle + each], "Worst": ranked[-each:]}
    return [(kind, clip) for kind, clips in kinds.items() for clip in clips]


def confidence_section(splits: Sequence[Split], fitted: bool) -> Iterator[Block]:
    """`fitted` is whether the model's confidence was calibrated on valid."""
    found = {split.name: calibration for split in splits if (calibration := calibration_of(split.rows))}
    if not found:
        return
    if fitted:
        origin = "It was calibrated on the model's valid split, so only other speech shows how well that holds."
    else:
        origin = "This model had no valid split to calibrate it on, so it comes from default weights."
    yield Heading("Word confidence")
    yield Paragraph(f"Each word comes with the chance that it is right. {origin}")
    yield Table(
        ["Split", "Words", "Expected calibration error", "Area under the ROC curve"],
        [[name, f"{each.words:,}", number(each.ece), number(each.auc)] for name, each in found.items()],
    )
    yield Figure("confidence.png", "How often words of each confidence are right", reliability_figure(found))
    yield Paragraph(
        "The calibration error is the average gap between confidence and how often such words are right: 0 is perfect. "
        "The area is the chance that a right word has more confidence than a wrong one: 0.5 is guessing and 1 is "
        "perfect. It has a dash where the words are all right or all wrong."
    )


def clips_section(splits: Sequence[Split], source_names: Mapping[str, str]) -> Iterator[Block]:
    places = [(split, index) for split in splits for index in range(len(split.rows))]
    places.sort(key=lambda place: -(place[0].final_edits[place[1]].rate or 0))

    def worst_first() -> Iterator[ListedClip]:
        return (_listed(split, index, source_names) for split, index in places)

    if places:
        yield ClipBrowser(len(places), worst_first)


def _listed(split: Split, index: int, source_names: Mapping[str, str]) -> ListedClip:
    row = split.rows[index]
    pieces = align(row["reference"], final_text(row))
    confidences = [word["confidence"] for word in row.get("words", [])]
    source = row.get("source") or ""
    return ListedClip(
        id=row["id"],
        split=split.name,
        speaker=row.get("speaker") or "",
        lang=row.get("lang", ""),
        source=source_names.get(source, source),
        seconds=round(row["seconds"], 2),
        cer=_rounded(split.final_edits[index].rate),
        wer=_rounded(split.edits[leading("wer", split.edits)][index].rate),
        confidence=_rounded(statistics.fmean(confidences)) if confidences else None,
        trained_on=row.get("trained_on", False),
        reference=_stretches((piece.reference, piece.wrong) for piece in pieces),
        hypothesis=_stretches((piece.hypothesis, piece.wrong) for piece in pieces),
    )


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 3)


def _stretches(clusters: Iterable[tuple[str, bool]]) -> list[str]:
    stretches: list[str] = []
    for wrong, run in groupby(clusters, key=lambda cluster: cluster[1]):
        if wrong and not stretches:
            stretches.append("")
        stretches.append("".join(text for text, _ in run))
    return stretches
