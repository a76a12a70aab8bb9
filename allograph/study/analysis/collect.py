"""Read every run's outcome from a study's pipeline."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from allograph.core.cache import code_digest
from allograph.core.console import progress
from allograph.core.errors import UserError
from allograph.core.storage import digest, read_json, write_json
from allograph.study.analysis.results import Failed, Finished, Outcome, read_run
from allograph.study.card import Study
from allograph.study.jobs.pipeline import Job, Pipeline
from allograph.study.jobs.runner import Failure
from allograph.text.logographicity import logographicity
from allograph.text.references import read_references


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
    texts = [reference.native for reference in read_references(pipeline.paths(run.trial).text).values()]
    key = digest(lang, script, size, texts, code_digest(logographicity.__module__))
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
