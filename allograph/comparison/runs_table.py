"""One line for each run: the settings that differ, and the scores."""

from collections.abc import Iterator, Sequence

from allograph.comparison.listing import Listed
from allograph.comparison.recorded import RecordedRun, default_settings
from allograph.comparison.staleness import shown
from allograph.core.roles import Role
from allograph.reporting.blocks import Table
from allograph.reporting.wording import ABSENT, number, with_interval
from allograph.scoring.summary import Scores, leading, plugin_metrics, score_of

# Another model or method changes what most of the `auto` settings come to.
MOST_FOLLOWING_SETTINGS = 4
_METRICS = ("cer", "wer")
_ENDS = ("", "_low", "_high")


class RunsTable:
    def __init__(self, listed: Sequence[Listed], every_setting: bool) -> None:
        self.listed = listed
        self.runs = runs = [each.run for each in listed]
        names = {split for run in runs for split in run.counts}
        self.splits = sorted(names, key=lambda split: (Role.of(split) == Role.TEST, split))
        keys = [key for key in dict.fromkeys(key for run in runs for key in run.settings) if self._differs(key)]
        following = [
            key
            for key in keys
            if key.startswith("train.") and key != "train.method" and len({_given(run, key) for run in runs}) == 1
        ]
        self.left_out = following if len(following) > MOST_FOLLOWING_SETTINGS and not every_setting else []
        self.keys = [key for key in keys if key not in self.left_out]
        self.own = plugin_metrics(*(scores for run in runs for scores in self._scores(run)))
        self.sets = _sets_scored_on(runs, self.splits)

    def to_read(self) -> Table:
        header = ["Run", *self.keys, *["Test set"] * self._several_sets]
        labels = len(header)
        header += [f"{split} {name}" for split in self.splits for name in (*map(str.upper, _METRICS), *self.own)]
        rows = []
        for run, letter in zip(self.runs, self.sets, strict=True):
            notes = ", ".join(_notes(run))
            row = [f"{run.name} ({notes})" if notes else run.name, *self._settings(run), *[letter] * self._several_sets]
            for scores in self._scores(run):
                row += [with_interval(scores, leading(metric, scores)) for metric in _METRICS]
                row += [number(score_of(scores, name)) for name in self.own]
            rows.append(row)
        return Table(header, rows, labels)

    def to_compute_with(self) -> Table:
        columns = [f"{split}_{metric}{end}" for split in self.splits for metric in _METRICS for end in _ENDS]
        columns += [f"{split}_{name}" for split in self.splits for name in self.own]
        rows = []
        for (run, kind), letter in zip(self.listed, self.sets, strict=True):
            numbers = [
                score_of(scores, leading(metric, scores) + end)
                for scores in self._scores(run)
                for metric in _METRICS
                for end in _ENDS
            ]
            numbers += [score_of(scores, name) for scores in self._scores(run) for name in self.own]
            rows.append([run.name, kind, *self._settings(run), letter, *numbers, "; ".join(_notes(run))])
        return Table(["run", "kind", *self.keys, "test_set", *columns, "notes"], rows)

    def explanations(self) -> Iterator[str]:
        yield "Scores are of what `allograph transcribe` writes, with 95% intervals. Choose among runs by valid."
        if any("plain decoding" in _notes(run) for run in self.runs):
            yield "A run marked plain decoding is older than the final scores, so its `cer` and `wer` are shown."
        if self._several_sets:
            yield "Runs with different letters were scored on different clips or references. Do not compare them."
        if any(not scores for run in self.runs for scores in self._scores(run)):
            yield (
                f"A dash ({ABSENT}) means that the run has no such split, or is stale: its pipeline has not run to "
                "the end with these settings. `dvc repro` does that."
            )
        if self.left_out:
            yield f"What {len(self.left_out)} more `auto` settings came to also differs. `--all-settings` shows them."

    @property
    def _several_sets(self) -> bool:
        return len(set(self.sets)) > 1

    def _differs(self, key: str) -> bool:
        if key.startswith("plugin."):
            # Shown even where all runs share it, since nothing else says that they are not stock runs.
            return any(run.settings.get("plugin.path") and key in run.settings for run in self.runs)
        resolved = {_resolved(run, key) for run in self.runs}
        if len(resolved - {"auto"}) > 1:
            return True
        # An older run did not record what `auto` came to, which is no sign that it differs.
        return "auto" in resolved and len({_given(run, key) for run in self.runs}) > 1

    def _settings(self, run: RecordedRun) -> list[str]:
        return [_resolved(run, key) for key in self.keys]

    def _scores(self, run: RecordedRun) -> list[Scores]:
        return [Scores() if run.lock.unfinished_because else run.scores(split) for split in self.splits]


def _given(run: RecordedRun, key: str) -> str:
    return shown(run.settings if key in run.settings else default_settings(), key)


def _resolved(run: RecordedRun, key: str) -> str:
    if key.startswith("plugin.") and not run.settings.get("plugin.path"):
        return "none" if key == "plugin.path" else ""
    given = _given(run, key)
    recorded = key in run.resolved and not run.lock.unfinished_because
    return shown(run.resolved, key) if given == "auto" and recorded else given


def _notes(run: RecordedRun) -> Iterator[str]:
    if run.lock.unfinished_because:
        yield "stale"
        return
    if run.lock.stale_because:
        yield "files changed since"
    if run.metrics.get("undertrained"):
        yield "undertrained"
    elif run.metrics.get("learned") is False:
        yield "learnt nothing"
    if any(map(run.trained_on, run.counts)):
        yield "trained on held-out clips"
    if not any("cer_final" in run.scores(split) for split in run.counts):
        yield "plain decoding"


def _sets_scored_on(runs: Sequence[RecordedRun], splits: Sequence[str]) -> list[str]:
    """A letter for each run. An older run has no fingerprints, so it is told by its clips and references alone."""
    clips = [
        frozenset((split, clip.clip, clip.reference) for split in splits for clip in run.counts.get(split, []))
        for run in runs
    ]
    prints = [tuple(run.scores(split).get("fingerprint") for split in splits) for run in runs]
    known = {these: found for these, found in zip(clips, prints, strict=True) if any(found)}
    keys = [found if any(found) else known.get(these, these) for these, found in zip(clips, prints, strict=True)]
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    return [chr(ord("A") + places[key] % 26) * (1 + places[key] // 26) for key in keys]
