"""What `allograph compare` says about two runs."""

from collections.abc import Iterator, Sequence

from allograph.comparison.differences import differences, verdict
from allograph.comparison.recorded import RecordedRun, default_settings
from allograph.comparison.staleness import shown
from allograph.core.roles import Role
from allograph.core.wording import counted
from allograph.reporting.blocks import Block, Bullets, Heading, Notice, Paragraph, Table
from allograph.reporting.wording import number
from allograph.scoring.paired import Paired, pair
from allograph.scoring.summary import plugin_metrics, score_of

ITEMS_SHOWN = 8


def comparison_blocks(before: RecordedRun, after: RecordedRun) -> Iterator[Block]:
    names = sorted(before.counts | after.counts, key=lambda name: (Role.of(name) != Role.TEST, name))
    splits = {name: pair(before.counts.get(name, []), after.counts.get(name, [])) for name in names}
    runs = list({before.name: before, after.name: after}.values())
    stale = [run for run in runs if run.lock.stale_because]

    yield Heading(f"From {before.name} to {after.name}")
    for run in stale:
        yield Notice(
            f"The metrics of {run.name} are stale.",
            "The numbers below do not describe its settings and code. Run `dvc repro` there, and commit "
            "`dvc.lock` and `reports/`.",
        )
        yield Bullets(_some(run.lock.stale_because))
    for name in [name for name in names if Role.of(name) == Role.TEST] or names:
        yield verdict(f"{name}, from stale metrics" if stale else name, splits[name])
    if cautions := [*_mismatches(before, after, splits), *_flaws(runs)]:
        yield Bullets(cautions)
    yield from filter(None, map(_plugin, runs))
    yield from _changes(before, after)
    for name, paired in splits.items():
        yield Heading(f"{name}: {counted(paired.shared, 'clip')} in both runs", 3)
        yield from differences(paired, (before.name, after.name))
        yield from _plugin_scores(before, after, name)
    units = " and ".join(f"{paired.unit}s on {name}" for name, paired in splits.items() if paired.deciding)
    if units:
        yield Paragraph(
            f"A negative change means fewer errors. Intervals are from a paired bootstrap that resamples {units}. "
            "They cover the sampling of test speech, not training seeds: another seed alone can move a score beyond "
            "them."
        )


def _plugin(run: RecordedRun) -> Paragraph | None:
    if not (path := run.settings.get("plugin.path")):
        return None
    keys = [key for key in run.settings if key.startswith("plugin.") and key != "plugin.path"]
    settings = ", ".join(f"`{key.removeprefix('plugin.')}: {shown(run.settings, key)}`" for key in keys)
    return Paragraph(f"The plugin of {run.name} is `{path}`{f', with {settings}' if settings else ''}.")


def _plugin_scores(before: RecordedRun, after: RecordedRun, split: str) -> Iterator[Block]:
    scores = before.scores(split), after.scores(split)
    if rows := [[name, *(number(score_of(each, name)) for each in scores)] for name in plugin_metrics(*scores)]:
        yield Table(["Plugin's metric", before.name, after.name], rows)


def _some(items: Sequence[str]) -> list[str]:
    return [*items[:ITEMS_SHOWN], f"and {len(items) - ITEMS_SHOWN} more"] if len(items) > ITEMS_SHOWN else list(items)


def _mismatches(before: RecordedRun, after: RecordedRun, splits: dict[str, Paired]) -> Iterator[str]:
    old, new = before.metrics, after.metrics
    if old.get("lang") != new.get("lang"):
        yield f"The languages differ: `{old.get('lang')}` and `{new.get('lang')}`."
    scripts_differ = old.get("script") != new.get("script")
    if scripts_differ:
        meaning = "Only native-script CER and calibrated errors per second can be compared across scripts."
        same = all(paired.shared and not paired.other_references for paired in splits.values())
        yield (
            f"The scripts differ: `{old.get('script')}` and `{new.get('script')}`. "
            f"{'They give the same references.' if same else meaning}"
        )
    for name, paired in splits.items():
        fingerprints = {run.scores(name).get("fingerprint") for run in (before, after)} - {None}
        if paired.clips != (paired.shared, paired.shared):
            yield (
                f"The {name} sets differ: {counted(paired.clips[0], 'clip')} at {before.name}, {paired.clips[1]:,} at "
                f"{after.name}, {paired.shared:,} in both.{' Only those are compared.' if paired.shared else ''}"
            )
        elif len(fingerprints) > 1 and not paired.other_references:
            yield f"The {name} sets have the same clips and references, but different fingerprints: the audio changed."
        if paired.other_references and not (scripts_differ and paired.deciding):
            yield (
                f"The references differ in {counted(paired.other_references, 'clip')} of {name}, so the runs were "
                "marked against different answers. Give both the same transcripts and `text` settings."
            )


def _flaws(runs: Sequence[RecordedRun]) -> Iterator[str]:
    for run in runs:
        if run.metrics.get("undertrained"):
            yield f"The model of {run.name} is undertrained, so its scores describe a run that stopped too soon."
        elif run.metrics.get("learned") is False:
            yield f"The model of {run.name} has learnt nothing, so its scores describe a failed run."
        for split in filter(run.trained_on, run.counts):
            clips = counted(run.trained_on(split), "clip")
            yield f"The model of {run.name} or its parent trained on {clips} of {split}, so its scores are too hopeful."
    if any(run.metrics.get("synthetic") for run in runs):
        yield "Scores on synthetic speech, as here, say nothing about real speakers."


def _changes(before: RecordedRun, after: RecordedRun) -> Iterator[Block]:
    old, new = (
        {**default_settings(), **run.settings, "model revision": run.metrics.get("revision")} for run in (before, after)
    )
    changed = [key for key in new | old if key not in old or key not in new or old[key] != new[key]]
    rows = [[key, shown(old, key), shown(new, key)] for key in changed]
    yield Heading("Settings that changed", 3)
    yield Table(["Setting", before.name, after.name], rows, labels=3) if rows else Paragraph("None.")
    then, now = before.lock.inputs(), after.lock.inputs()
    if inputs := sorted(path for path in then | now if then.get(path) != now.get(path)):
        yield Paragraph(f"Code and data that changed: {', '.join(_some([f'`{path}`' for path in inputs]))}.")
