"""Which runs `allograph runs` lists."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from allograph.comparison.recorded import RecordedRun
from allograph.comparison.snapshot import WORKSPACE, Commit, Repository, Snapshot
from allograph.comparison.staleness import METRICS
from allograph.core.console import warn
from allograph.core.errors import UserError

SHORT_HASH = 7


class Listed(NamedTuple):
    run: RecordedRun
    kind: str
    """`workspace`, `commit` or `experiment`."""


def named_runs(repository: Repository, names: Sequence[str]) -> list[Listed]:
    experiments = {experiment.commit for experiment in repository.experiments()}
    listed = []
    for snapshot in map(repository.snapshot, dict.fromkeys(names)):
        kind = WORKSPACE
        if isinstance(snapshot, Commit):
            kind = "experiment" if snapshot.commit in experiments else "commit"
        listed.append(Listed(RecordedRun.read(snapshot), kind))
    return listed


def recent_runs(repository: Repository, commits: int | None) -> list[Listed]:
    """This branch's last commits that changed the scores and the experiments since, newest first. None is all."""
    passed, with_scores = set(), []
    for commit, wrote_scores in repository.history(METRICS):
        passed.add(commit)
        if wrote_scores:
            with_scores.append(commit)
        if len(with_scores) == commits:
            break
    experiments = [each for each in repository.experiments() if commits is None or each.baseline in passed]
    found = [(Commit(repository, each.name, each.commit), "experiment") for each in experiments]
    found += [(Commit(repository, commit[:SHORT_HASH], commit), "commit") for commit in with_scores]
    found.sort(key=lambda pair: -repository.git.resolve_commit(pair[0].commit).commit_time)
    listed = list(itertools.chain.from_iterable(_readable(*pair) for pair in found))

    workspace = repository.snapshot(WORKSPACE)
    if workspace.read(METRICS) is None:
        return listed
    known = [(each.run.settings, each.run.metrics) for each in listed]
    unsaved = [each for each in _readable(workspace, WORKSPACE) if (each.run.settings, each.run.metrics) not in known]
    return [*unsaved, *listed]


def _readable(snapshot: Snapshot, kind: str) -> list[Listed]:
    try:
        return [Listed(RecordedRun.read(snapshot), kind)]
    except UserError as error:
        warn(f"Left out {snapshot.name}: {error}")
        return []
