"""What each run of a study found, and each seed over its folds."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from allograph.core.cache import code_digest
from allograph.core.console import progress
from allograph.core.errors import UserError
from allograph.core.plugin import activate, plugin_key
from allograph.core.storage import digest, read_json, write_json
from allograph.corpus.clips import open_clips
from allograph.corpus.summary import read_summary
from allograph.scoring.clips import Prediction, edits_by_metric
from allograph.scoring.paired import ClipCounts, clip_counts
from allograph.scoring.summary import Split, plugin_scores, read_evaluation, split_scores
from allograph.settings.run import Paths
from allograph.study.card import Study
from allograph.study.jobs.pipeline import Job, Pipeline
from allograph.study.jobs.runner import Failure
from allograph.study.trials import Trial
from allograph.text.logographicity import logographicity


class SplitSize(NamedTuple):
    seconds: float
    clips: int
    speakers: int


@dataclass(frozen=True)
class Finished:
    trial: Trial
    rates: dict[str, float]
    """Of the test split, as are `clips`. An interval is under its rate's name with `_low` and `_high`."""
    clips: list[Prediction]
    learned: bool
    splits: dict[str, SplitSize]
    fingerprint: str
    synthetic: bool
    public: bool
    """Whether anyone can get the corpus, so that its name is no secret."""
    shared: dict[str, int]
    """How many speakers, sentences and so on are in both train and test."""
    speakers_unknown: bool
    graphemes: int
    entropy_bits: float
    unseen_share: float
    """Of the test text, in characters that the training vocabulary lacks."""
    revision: str | None
    resolved: dict[str, object]
    """The `train` settings, with what each `auto` came to."""
    left_out: dict[str, int]
    """Training clips that the model could not use, by the reason."""
    logographicity: float | None = None
    enough_text: bool = True
    """Whether logographicity was measured on as many phonemes as the card asks for."""


@dataclass(frozen=True)
class Failed:
    trial: Trial
    why: str


Outcome = Finished | Failed


@dataclass(frozen=True)
class SeedResult:
    """One row with one seed: a single run, or all its folds as one test set."""

    folds: list[Finished]
    rates: dict[str, float]
    clips: list[ClipCounts]

    @property
    def learned(self) -> bool:
        return all(run.learned for run in self.folds)


def read_run(trial: Trial, paths: Paths) -> Outcome:
    evaluation = read_evaluation(paths.eval, trial.params.lang, trial.params.script)
    test = evaluation.splits.get("test")
    if test is None or "cer" not in test.scores:
        return Failed(trial, "The corpus gave no test split with text, and a study compares test scores only.")
    corpus = read_summary(paths.corpus)
    vocab = read_json(paths.vocab / "stats.json", version=1)
    train = read_json(paths.train / "summary.json", version=1)
    (audit,) = [pair for pair in corpus["audit"] if set(pair["splits"]) == {"train", "test"}]
    shared = {"speaker": audit["speakers"], "sentence": audit["sentences"], "recording": audit["audio"]}
    return Finished(
        trial=trial,
        rates=numbers_in(test.scores),
        clips=_with_edits(test),
        learned=evaluation.learned(train),
        splits={name: SplitSize(s["seconds"], s["clips"], s["speakers"]) for name, s in corpus["splits"].items()},
        fingerprint=corpus["fingerprint"],
        synthetic=corpus["synthetic"],
        public=corpus["public"],
        shared={noun: count for noun, count in shared.items() if count},
        speakers_unknown=audit["speakers"] is None,
        graphemes=vocab["graphemes"],
        entropy_bits=vocab["entropy_bits"],
        unseen_share=sum(vocab["unseen"].get("test", {}).values()) / sum(edits.length for edits in test.edits["cer"]),
        revision=train["revision"],
        resolved=train["settings"],
        left_out=train["left_out"],
    )


def pooled_folds(folds: list[Finished]) -> SeedResult:
    lang, script = folds[0].trial.params.lang, folds[0].trial.params.script
    clips = sorted((clip for run in folds for clip in run.clips), key=lambda clip: clip["id"])
    rates = folds[0].rates
    if len(folds) > 1:
        plugin = folds[0].trial.params.plugin.find()
        rates = numbers_in(split_scores(clips, lang, script)) | plugin_scores(plugin, clips)
    return SeedResult(folds, rates, clip_counts(clips, edits_by_metric(clips, lang, script)))


def numbers_in(scores: Mapping[str, object]) -> dict[str, float]:
    return {name: value for name, value in scores.items() if isinstance(value, int | float)}


def _with_edits(split: Split) -> list[Prediction]:
    """The first release stored no edits. Words are dropped, since a study holds every run's clips at once."""
    for index, clip in enumerate(split.rows):
        clip["edits"] = {metric: list(edits[index]) for metric, edits in split.edits.items()}
        clip.pop("words", None)
    return split.rows


def collect(study: Study, pipeline: Pipeline, failures: Mapping[Job, Failure]) -> list[Outcome]:
    """A run counts only if none of its jobs failed, so that an earlier result never stands in for a failed one."""
    outcomes: list[Outcome] = []
    for trial in progress(study.trials, "Measuring", unit="run"):
        if trial.corpus.missing:
            outcomes.append(Failed(trial, "The corpus is missing."))
        elif failed := [failures[job] for job in pipeline.chains[trial] if job in failures]:
            outcomes.append(Failed(trial, failed[0].why))
        else:
            run = read_run(trial, pipeline.paths(trial))
            if isinstance(run, Finished) and study.languages > 1:
                run = _with_logographicity(run, pipeline, study.card.logographicity_phonemes)
            outcomes.append(run)
    return outcomes


def _with_logographicity(run: Finished, pipeline: Pipeline, size: int) -> Finished:
    lang, script = run.trial.params.lang, run.trial.params.script
    texts = [clip.native for clip in open_clips(pipeline.paths(run.trial))]
    activate(run.trial.params.plugin.find())
    key = digest(lang, script, size, texts, code_digest(logographicity.__module__), plugin_key("convert"))
    path = pipeline.folder / "measures" / f"{key}.json"
    with suppress(UserError):
        return replace(run, **read_json(path))
    value = logographicity(lang, script, texts, size)
    if value is None:
        return run
    # Asking for more gives the same value only where the text has run out.
    enough = logographicity(lang, script, texts, 2 * size) != value
    write_json(path, {"logographicity": round(value, 4), "enough_text": enough})
    return replace(run, logographicity=round(value, 4), enough_text=enough)
