"""`allograph study CARD`: run many languages, scripts and seeds from one card, and compare them."""

import argparse
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import replace
from pathlib import Path

from allograph.core.console import counted, say
from allograph.core.errors import UserError
from allograph.corpus.summary import read_summary
from allograph.study.card import Study, read_study
from allograph.study.jobs.pipeline import Job, Pipeline, read_steps
from allograph.study.jobs.project import Project
from allograph.study.jobs.runner import Failure, ThisProcess, Workers, log_lines, only_one_running, run_jobs

_LAST_LINES = 8
_MOST_JOBS = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("card", type=Path, metavar="CARD", help="a study's card, such as studies/demo.yaml")
    parser.add_argument("--corpus-root", type=Path, metavar="DIR", help="the folder that {root} stands for in the card")
    parser.add_argument(
        "-S",
        "--set",
        action="append",
        default=[],
        dest="overrides",
        metavar="KEY=VALUE",
        help="for every row, replace a setting (model, train.lr, ...) or seeds, models, budgets or folds; repeatable",
    )
    parser.add_argument("--name", help="write to reports/studies/NAME (default: the card's file name)")
    parser.add_argument("--pages", action="store_true", help="also run the report stage for each run")
    parser.add_argument("--dry-run", action="store_true", help="list the work and the missing corpora; run nothing")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--jobs", type=int, metavar="N", help="run N stages at once, each with its share of the cores or its own GPU"
    )
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, which must share this folder")


def run(arguments: argparse.Namespace) -> int:
    root = arguments.corpus_root and arguments.corpus_root.expanduser().absolute()
    study = read_study(arguments.card, arguments.name, root, arguments.overrides)
    pipeline = Pipeline(study, read_steps(Path("dvc.yaml")), arguments.pages)
    if arguments.dry_run:
        _dry_run(study, pipeline)
        return 0
    _check_root(study, arguments.card, root)
    starting = _workers(arguments.jobs, arguments.scheduler)
    with only_one_running(pipeline.folder), closing(Project(pipeline)) as project:
        study, failures = _bring_up_to_date(study, pipeline, project, starting)
        return _report(study, pipeline, failures)


def _workers(jobs: int | None, scheduler: str | None) -> AbstractContextManager[Workers]:
    """Nothing starts until this is entered."""
    if jobs is not None and not 1 <= jobs <= _MOST_JOBS:
        raise UserError(f"--jobs {jobs}: give how many stages may run at once, from 1 to {_MOST_JOBS}.")
    if scheduler is None and jobs in (None, 1):
        return nullcontext(ThisProcess())
    from allograph.study.jobs.cluster import cluster_workers, local_workers

    return local_workers(jobs) if jobs else cluster_workers(scheduler or "")


def _bring_up_to_date(
    study: Study, pipeline: Pipeline, project: Project, starting: AbstractContextManager[Workers]
) -> tuple[Study, dict[Job, Failure]]:
    for line in _missing(study):
        say(f"Missing corpus: {line}")
    failures: dict[Job, Failure] = {}
    with ExitStack() as stack:
        workers = None
        jobs = project.outstanding()
        if study.card.folds == "speakers":
            if jobs:
                say("Reading the corpus, to count its speakers.")
                workers = stack.enter_context(starting)
                failures = run_jobs(project, jobs, workers)
            study = _with_folds_counted(study, pipeline, failures)
            jobs = [job for job in project.outstanding() if job not in failures]
        say(_summary(study, pipeline, jobs))
        if jobs:
            failures |= run_jobs(project, jobs, workers or stack.enter_context(starting))
    return study, failures


def _with_folds_counted(study: Study, pipeline: Pipeline, unread: Collection[Job]) -> Study:
    trials = []
    for trial in study.trials:
        if trial.awaits_folds and trial in pipeline.chains and pipeline.chains[trial][0] not in unread:
            trials += trial.in_folds(read_summary(pipeline.paths(trial).corpus)["folds"] or 1)
        else:
            trials.append(trial)
    pipeline.add(trials)
    return replace(study, trials=trials)


def _check_root(study: Study, card: Path, root: Path | None) -> None:
    """A slip on the command line must not replace a report with one in which every row has failed."""
    if any(trial.corpus.needs_root for trial in study.trials):
        if root is None:
            raise UserError(f"{card} finds its corpora under {{root}}. Give that folder with --corpus-root DIR.")
        if not root.is_dir():
            raise UserError(f"--corpus-root {root} is not a folder. Check the path.")


def _report(study: Study, pipeline: Pipeline, failures: Mapping[Job, Failure]) -> int:
    # These load scipy and matplotlib, which a dry run and a wrong card should not wait for.
    from allograph.study.analysis.results import Failed, collect
    from allograph.study.report.notes import grouped
    from allograph.study.report.writing import write_report

    outcomes = collect(study, pipeline, failures)
    say(f"Read {write_report(study, outcomes)}.")
    if pipeline.pages:
        say(f"Each run's own report is under {pipeline.folder / 'report'}.")
    failed = [outcome for outcome in outcomes if isinstance(outcome, Failed)]
    if not failed:
        return 0
    say(f"Error: {len(failed)} of {counted(len(outcomes), 'run')} failed. The same command tries them again.")
    for line in grouped((outcome.trial, outcome.trial.corpus.missing or outcome.why) for outcome in failed):
        say(f"  {line}")
    endings = {tuple(log_lines(failure.log)[-_LAST_LINES:]): failure.log for failure in failures.values()}
    for lines, log in endings.items():
        if lines:
            say("\n    ".join([f"  {log} ends:", *lines]))
    return 1


def _dry_run(study: Study, pipeline: Pipeline) -> None:
    jobs = list(pipeline.jobs.values())
    if pipeline.folder.exists():
        with only_one_running(pipeline.folder), closing(Project(pipeline)) as project:
            jobs = project.outstanding()
            if study.card.folds == "speakers":
                study = _with_folds_counted(study, pipeline, jobs)
                jobs = project.outstanding()
    fetching = {hub for trial, chain in pipeline.chains.items() if chain[0] in jobs for hub in trial.corpus.hubs}
    lists = {
        "To run:": [job.label for job in jobs],
        "To download from the Hub:": sorted(fetching),
        "Missing corpora, whose rows will fail:": _missing(study),
    }
    print(_summary(study, pipeline, jobs))
    for title, lines in lists.items():
        if lines:
            print(title, *lines, sep="\n  ")
    if any(trial.awaits_folds and not trial.corpus.missing for trial in study.trials):
        print("Once the corpus has been read, each run becomes one for every speaker.")


def _summary(study: Study, pipeline: Pipeline, jobs: Sequence[Job]) -> str:
    blocked = sum(bool(trial.corpus.missing) for trial in study.trials)
    waiting = f", and no corpus for {counted(blocked, 'run')}" if blocked else ""
    size = f"{counted(len(study.card.rows), 'row')}, {counted(len(study.trials), 'run')}"
    return f"Study {study.name}: {size}. {len(jobs)} of {counted(len(pipeline.jobs), 'stage')} to run{waiting}."


def _missing(study: Study) -> list[str]:
    return list(dict.fromkeys(f"{trial.row}: {trial.corpus.missing}" for trial in study.trials if trial.corpus.missing))
