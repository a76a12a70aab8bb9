"""Turn a study's runs into jobs.

A job is one stage with one set of inputs. It is named for the settings it watches and the jobs it reads, so runs share
whatever they can, and no name changes when the card grows.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from allograph.core.stages import Paths, Stage
from allograph.core.storage import digest
from allograph.settings.params import Params
from allograph.study.card import Study
from allograph.study.jobs.template import VARIABLE, Step
from allograph.study.layering import dotted
from allograph.study.trials import Trial, with_data

RUNS = Path("studies/.runs")

_NO_BUDGETS = dict.fromkeys(["train_seconds", "valid_seconds", "train_clips", "valid_clips"])


@dataclass(frozen=True, eq=False)
class Job:
    step: Step
    name: str
    """Its folder, inside the study's."""
    label: str
    params: Params
    sources: dict[str, "Job"]
    """The job behind each folder that it reads."""

    @property
    def stage(self) -> Stage:
        return self.step.stage

    @property
    def speech(self) -> tuple[str, str]:
        return self.params.corpus, self.params.lang

    def output(self, name: str) -> Path:
        """Inside the study's folder."""
        return Path(self.name) / getattr(Paths, name)


class Pipeline:
    def __init__(self, study: Study, steps: Iterable[Step], pages: bool = False) -> None:
        """Runs whose corpus is missing get no jobs. Only with `pages` does each run have its own report."""
        self.folder, self.pages = RUNS / study.name, pages
        self._steps = {step.stage.name: step for step in steps if pages or step.stage.name != "report"}
        self.jobs: dict[str, Job] = {}
        """Each after the jobs that it reads."""
        self.chains: dict[Trial, list[Job]] = {}
        self.add(study.trials)

    def add(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            if not trial.corpus.missing and trial not in self.chains:
                self.chains[trial] = self._chain(trial)

    def paths(self, trial: Trial) -> Paths:
        outputs = {name: job.output(name) for job in self.chains[trial] for name in job.stage.folders}
        return Paths(**{name: self.folder / output for name, output in outputs.items()})

    def inline_card(self, trial: Trial) -> Path:
        return self.folder / "corpora" / trial.corpus.setting

    def _chain(self, trial: Trial) -> list[Job]:
        if trial.awaits_folds:
            # The speakers are counted first. Each fold's download then finds its audio decoded.
            whole = replace(trial, params=with_data(trial.params, **_NO_BUDGETS))
            return [self._job(self._steps["download"], whole, {})]
        chain: list[Job] = []
        writers: dict[str, Job] = {}
        for step in self._steps.values():
            job = self._job(step, trial, writers)
            writers |= dict.fromkeys(step.stage.folders, job)
            chain.append(job)
        return chain

    def _job(self, step: Step, trial: Trial, writers: dict[str, Job]) -> Job:
        stage = step.stage
        keys = {*stage.settings, *VARIABLE.findall(" ".join([step.command, *step.own_files]))}
        # Leaving defaults out keeps the names when a release adds a setting.
        chosen = dotted(trial.params.model_dump(exclude_defaults=True))
        watched = {key: value for key, value in chosen.items() if key in keys or key.partition(".")[0] in keys}
        if (plugin := trial.params.plugin.find()) and plugin.hooks.intersection(stage.hooks):
            watched["plugin"] = [trial.params.plugin.path, plugin.settings_of(*stage.hooks)]
        sources = {folder: writers[folder] for folder, _ in step.inputs}
        unique = digest(watched, sorted(job.name for job in sources.values()))[:10]
        slug = re.sub(r"[^A-Za-z0-9]+", "-", " ".join(_describing(stage, trial)))[:40].strip("-")
        name = f"{stage.name}/{slug or 'row'}-{unique}"
        if name not in self.jobs:
            params = trial.params
            if trial.corpus.inline:
                params = params.model_copy(update={"corpus": self.inline_card(trial).as_posix()})
            self.jobs[name] = Job(step, name, _label(stage, trial), params, sources)
        return self.jobs[name]


def _describing(stage: Stage, trial: Trial) -> list[str]:
    words = [trial.params.lang]
    if stage.name not in ("download", "preprocess"):
        words.append(trial.params.script)
    if trial.fold:
        words.append(f"fold {trial.fold}")
    if stage.name in ("train", "evaluate", "report"):
        words.append(f"seed {trial.params.seed}")
    return words


def _label(stage: Stage, trial: Trial) -> str:
    words = _describing(stage, trial)
    if stage.name in ("train", "evaluate", "report"):
        words[:2] = [trial.row, trial.condition.label]
    elif trial.awaits_folds:
        words.append("all folds")
    elif trial.condition.budget:
        words.append(f"{trial.condition.budget:g} s")
    return f"{stage.name} {', '.join(filter(None, words))}"
