"""The part of a report that gives the scores: pooled, and for each source and language."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from allograph.core.console import counted
from allograph.reporting.blocks import Block, Bullets, Figure, Heading, Notice, Paragraph, Private, Table
from allograph.reporting.figures import scores_figure
from allograph.reporting.wording import ABSENT, change, labels_for, number, with_interval
from allograph.scoring.clips import groups_of
from allograph.scoring.intervals import ENOUGH_SPEAKERS, paired_difference
from allograph.scoring.summary import Split, leading, part_key, score_of

IN_PLAIN_WORDS = (
    "CER, the character error rate, is how much a person would have to correct: the characters to change, add or "
    "remove, divided by the number in the right transcript, which is called the reference. A CER of 0.10 is one "
    "correction for every ten characters. WER, the word error rate, counts whole words in the same way. One wrong "
    "letter spoils a word, so it is usually higher. Lower is better, 0 is perfect, and both can exceed 1."
)
_COUNTS = {
    "clips": "Clips",
    "characters": "Reference characters",
    "substitutions": "Characters substituted",
    "deletions": "Characters deleted",
    "insertions": "Characters inserted",
}
_EFFECTS = {
    "better": "Training helped",
    "worse": "Training made it worse",
    "not distinguishable": "The effect of training is not distinguishable from chance",
}


def finding(split: Split) -> str:
    scores = split.scores
    if "cer" not in scores:
        return f"On {split.name}, no reference has any text, so there is no score."
    cer, wer = (with_interval(scores, leading(metric, scores)) for metric in ("cer", "wer"))
    return f"On {split.name}, CER is {cer} and WER is {wer}, over {counted(len(split.rows), 'clip')}."


def training_effect(split: Split) -> str:
    groups = groups_of(split.rows)
    before = [clip.errors for clip in split.edits["cer_untrained"]]
    after = [clip.errors for clip in split.final_edits]
    difference = paired_difference(before, after, [clip.length for clip in split.final_edits], groups)
    untrained = f"the untrained model scores {number(split.scores['cer_untrained'])}"
    return f"{_EFFECTS[difference.verdict]}: {untrained} (change in CER {change(difference, groups.unit)})."


def scores_section(splits: Sequence[Split], findings: Sequence[str]) -> Iterator[Block]:
    yield Heading("Scores")
    yield Bullets(findings)
    yield Paragraph(IN_PLAIN_WORDS)
    yield Figure("scores.png", "CER and WER of each split, with intervals", scores_figure(splits))
    yield scores_table(splits)
    if any("cer_final" in split.scores for split in splits):
        yield Paragraph(
            "The final scores are those of what `allograph transcribe` writes with the saved model, and the rest of "
            "this report is about them. The other rates, and the counts of characters, are of the network decoded "
            "plainly, unless their rows say otherwise."
        )
    yield Paragraph(about_intervals(splits))


def scores_table(splits: Sequence[Split]) -> Table:
    present = {metric for split in splits for metric in split.scores}
    if all(split.edits.get("cer_native") == split.edits["cer"] for split in splits):
        present.discard("cer_native")
    rows = [
        [label, *(with_interval(split.scores, metric) for split in splits)]
        for metric, label in labels_for(present).items()
    ]
    rows += [[label, *(f"{split.scores.get(key):,}" for split in splits)] for key, label in _COUNTS.items()]
    units = (split.scores.get("interval_unit") for split in splits)
    rows.append(["Interval resamples", *(f"{unit}s" if unit else ABSENT for unit in units)])
    return Table(["", *(split.name for split in splits)], rows)


def about_intervals(splits: Sequence[Split]) -> str:
    units = {split.scores.get("interval_unit") for split in splits}
    sentences = [
        "Brackets hold 95% bootstrap intervals, which cover the sampling of test speech, not the luck of a training "
        "seed."
    ]
    if "recording" in units:
        sentences.append("Where speakers are not named, the clips of one recording are resampled together.")
    if "clip" in units:
        sentences.append(
            f"With fewer than {ENOUGH_SPEAKERS} known speakers, or a few who say nearly everything, clips are "
            "resampled: that interval holds for these voices and recordings, not for new ones."
        )
    sentences.append("Across scripts, compare only native-script CER and calibrated errors per second.")
    return " ".join(sentences)


def parts_section(
    splits: Sequence[Split], source_names: Mapping[str, str], first_column: str = "Split"
) -> Iterator[Block | Private]:
    """The scores of each source and language. `source_names` are by label."""
    if any("sources" in split.scores for split in splits):
        names = {part_key(label): f"{label}: {name}" for label, name in source_names.items()}
        named, unnamed = (_parts(splits, "sources", [first_column, "Source"], shown) for shown in (names, {}))
        yield Heading("By source", 3)
        yield Private([named], instead=[unnamed])
    if any("languages" in split.scores for split in splits):
        yield Heading("By language", 3)
        yield _parts(splits, "languages", [first_column, "Language"], {})


def _parts(
    splits: Sequence[Split], kind: Literal["sources", "languages"], header: list[str], names: Mapping[str, str]
) -> Table:
    rows = []
    for split in splits:
        for key, scores in split.scores.get(kind, {}).items():
            name = names.get(key, key.replace("source_", "source "))
            cer, wer = with_interval(scores, leading("cer", scores)), score_of(scores, leading("wer", scores))
            rows.append([split.name, name, f"{scores['clips']:,}", cer, number(wer)])
    return Table([*header, "Clips", "CER", "WER"], rows, labels=2)


def trained_on_notices(splits: Sequence[Split]) -> Iterator[Notice]:
    shares = [
        f"{split.scores['trained_on']:,} of the {counted(len(split.rows), 'clip')} of {split.name}"
        for split in splits
        if "trained_on" in split.scores
    ]
    if shares:
        yield Notice(
            "The model is scored on audio that it was trained on.",
            f"It, or a model that it started from, learnt from {' and '.join(shares)}, so the scores are too hopeful. "
            "Score it on other recordings.",
        )
    if left_out := [f"{counted(s.scores['left_out'], 'clip')} of {s.name}" for s in splits if "left_out" in s.scores]:
        yield Notice(
            "Some held-out clips are not scored.",
            f"A model that this one started from or was taught by had trained on {' and '.join(left_out)}.",
        )
