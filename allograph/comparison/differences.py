"""The verdict on two systems' paired scores, and their table with a reason for every dash."""

from collections.abc import Iterator

from allograph.reporting.blocks import Block, Bullets, Notice, Table
from allograph.reporting.wording import ABSENT, LABELS, change, labels_for, number, span
from allograph.scoring.intervals import FEWEST_CHANGES
from allograph.scoring.paired import Change, Paired

_NO_TEXT = "no reference has any text"
_WHY_ABSENT = {
    "final": "it was scored before allograph had final scores, which `dvc repro` adds",
    "untrained": "the model was not trained, could not write this language before, or `evaluate.untrained` is off",
    "native": "its script cannot be converted back",
    "second": "the measure is undefined at a CER of 1 or more",
}


def verdict(where: str, paired: Paired) -> Notice:
    if paired.deciding is None:
        why = "No metric measures the same thing in both runs." if paired.shared else "The runs share no clip of it."
        return Notice(f"Verdict on {where}: not comparable.", why)
    metric, difference = paired.deciding
    row = paired.rows[metric]
    values = f"{LABELS[metric]} went from {number(row.before)} to {number(row.after)}"
    return Notice(f"Verdict on {where}: {difference.verdict}.", f"{values} (change {change(difference, paired.unit)}).")


def differences(paired: Paired, names: tuple[str, str]) -> Iterator[Block]:
    rows = []
    dashes: dict[str, list[str]] = {}
    for metric, label in labels_for(paired.rows).items():
        row = paired.rows[metric]
        if metric == "cer_native" and row == paired.rows.get("cer"):
            continue
        rows.append([label, number(row.before), number(row.after), *_cells(row)])
        if reason := _why_a_dash(paired, metric, names):
            dashes.setdefault(reason, []).append(label)
    yield Table(["Metric", *names, "Change", "95% interval", "Verdict"], rows)
    if dashes:
        yield Bullets([f"Dashes in {', '.join(labels)}: {reason}." for reason, labels in dashes.items()])


def _cells(row: Change) -> list[str]:
    if row.difference is None:
        return [ABSENT, ABSENT, "only one has it" if None in (row.before, row.after) else "not comparable"]
    value, interval = row.difference.value, row.difference.interval
    return [number(value, signed=True), span(*interval, signed=True) if interval else ABSENT, row.difference.verdict]


def _why_a_dash(paired: Paired, metric: str, names: tuple[str, str]) -> str | None:
    row = paired.rows[metric]
    if row.before is None or row.after is None:
        side = 0 if row.before is None else 1
        if not paired.clips[side]:
            return f"{names[side]} has no such split"
        lacks_text = "cer" not in paired.rows or paired.rows["cer"][side] is None
        why = _NO_TEXT if lacks_text else _WHY_ABSENT.get(metric.rpartition("_")[2], _NO_TEXT)
        return f"{names[side]} has no such score, because {why}"
    if row.difference is None:
        cause = "were marked against different references" if paired.shared else "share no clip"
        return f"the runs {cause}, so a difference would mean nothing"
    if row.difference.margin is None:
        return f"an interval needs at least two {paired.unit}s with text"
    if row.difference.interval is None:
        return f"fewer than {FEWEST_CHANGES} {paired.unit}s changed, which is too few for an interval to be trusted"
    return None
