"""Turn a study's runs into jobs, and each job into a DVC stage.

A job is one stage with one set of inputs. It is named for the settings it watches and the jobs it reads, so runs share
whatever they can, and no name changes when the card grows.
"""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from allograph.core.errors import UserError
from allograph.core.stages import STAGES, Paths, Stage, dependencies, require_current
from allograph.core.storage import digest, read_yaml
from allograph.settings.params import Params
from allograph.study.card import Study
from allograph.study.layering import dotted
from allograph.study.trials import Trial, with_data

VARIABLE = re.compile(r"\$\{\s*([\w.]+)\s*\}")
RUNS = Path("studies/.runs")
_NO_BUDGETS = dict.fromkeys(["train_seconds", "valid_seconds", "train_clips", "valid_clips"])
FINGERPRINT = "fingerprint.json"
WINDOWS = os.name == "nt"


@dataclass(frozen=True)
class Step:
    """A stage's row in the table of stages, with what the user has added to it in dvc.yaml."""

    stage: Stage
    command: str
    own_files: tuple[str, ...] = ()
    """The user's further dependencies. They may have a setting in their name, as `lexicons/${lang}.txt` has."""

    @property
    def inputs(self) -> list[tuple[str, str]]:
        """What it reads of earlier jobs, each after the name of its folder."""
        return [(name, path) for path in self.stage.reads if (name := Paths.holding(path))]


def read_steps(path: Path) -> list[Step]:
    declared = read_yaml(path).get("stages") or {}
    require_current(path)
    steps: list[Step] = []
    for name, stage in STAGES.items():
        body = declared.get(name)
        if not isinstance(body, dict) or "cmd" not in body:
            raise UserError(f'{path} has no plain stage "{name}", which a study needs. Restore it from git.')
        settings = body.get("params", [])
        if odd := [key for key in settings if str(key).partition(".")[0] not in Params.model_fields]:
            raise UserError(f"{path}: {name} watches {odd[0]}, but a study follows only params.yaml. Remove it.")
        added = [dep for dep in body.get("deps", []) if dep not in dependencies(stage)]
        reads = [dep for dep in added if Paths.holding(dep)]
        written = {folder for step in steps for folder in step.stage.folders}
        if unknown := [dep for dep in reads if Paths.holding(dep) not in written]:
            raise UserError(f"{path}: {name} reads {unknown[0]}, which no earlier stage writes. Correct it.")
        lines = body["cmd"] if isinstance(body["cmd"], list) else body["cmd"].strip().splitlines()
        changed = replace(stage, settings=tuple(settings), reads=(*stage.reads, *reads))
        steps.append(Step(changed, " && ".join(lines), tuple(dep for dep in added if dep not in reads)))
    return steps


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


def command(job: Job, folder: Path) -> str:
    """To be run in the repository's root. `folder` is the study's."""
    values = dotted(job.params.model_dump())
    words = ["--params", (folder / job.name / "params.yaml").as_posix()]
    for name, writer in (job.sources | dict.fromkeys(job.stage.folders, job)).items():
        words += [f"--{name}-dir", (folder / writer.output(name)).as_posix()]
    start = VARIABLE.sub(lambda found: _quoted(str(values.get(found[1], ""))), job.step.command)
    return " ".join([start, *map(_quoted, words)])


def stage_entry(job: Job, folder: Path) -> dict[str, object]:
    stage, root = job.stage, _root_from(folder / job.name)
    values = dotted(job.params.model_dump())
    own = [VARIABLE.sub(lambda found: str(values.get(found[1], "")), dep) for dep in job.step.own_files]
    deps = [f"../../{job.sources[name].name}/{dep}" for name, dep in job.step.inputs]
    deps += [FINGERPRINT, *((root / dep).as_posix() for dep in ["requirements.txt", *own])]
    # DVC runs nothing outside its project, and the stage scripts are in the repository's root.
    move = f"cd /d {_quoted(str(root))}" if WINDOWS else f"cd {_quoted(str(root))}"
    return {
        "cmd": _literal(f"{move} && {command(job, folder)}"),
        "params": stage.settings,
        "deps": list(map(_literal, deps)),
        "outs": [getattr(Paths, name).as_posix() for name in stage.folders],
    }


def _root_from(folder: Path) -> Path:
    try:
        return Path(os.path.relpath(Path.cwd(), folder.resolve()))
    except ValueError:
        # On Windows, studies/.runs may be a link to another drive.
        return Path.cwd()


def _quoted(word: str) -> str:
    if not WINDOWS:
        return shlex.quote(word)
    # To cmd.exe a single quote is an ordinary character.
    return word if re.fullmatch(r"[\w./\\:-]+", word) else '"' + word.replace('"', '""') + '"'


def _literal(text: str) -> str:
    return text.replace("${", "\\${")
