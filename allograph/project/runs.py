"""Find and read past runs, and judge by dvc.lock whether their results come from their own settings and code."""

import hashlib
import itertools
import json
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from pathspec import GitIgnoreSpec

from allograph.core.console import warn
from allograph.core.errors import UserError
from allograph.core.migrations import REMOVED_SETTINGS
from allograph.core.stages import FINGERPRINTS
from allograph.core.storage import digest
from allograph.project.fingerprints import changed_in_git
from allograph.project.history import WORKSPACE, Commit, Repository, Snapshot
from allograph.reporting.runs import Listed, RecordedRun, flattened, shown
from allograph.scoring.paired import parse_counts

SHORT_HASH = 7
METRICS, COUNTS = "reports/metrics.json", "reports/errors.json"

_LFS_POINTER = b"version https://git-lfs."


def read_run(snapshot: Snapshot) -> RecordedRun:
    stored_metrics, stored_counts = snapshot.read(METRICS), snapshot.read(COUNTS)
    if stored_metrics is None or stored_counts is None:
        raise UserError(
            f"There is no {snapshot.place(METRICS if stored_metrics is None else COUNTS)}, so no scores. "
            "`dvc repro` writes reports/; commit it with dvc.lock."
        )
    metrics = _parse_metrics(stored_metrics, snapshot.place(METRICS))
    counts = parse_counts(stored_counts, snapshot.place(COUNTS))
    resolved = counts.resolved or {key: metrics[key] for key in ["method"] if key in metrics}
    lock, settings = Lock(snapshot), flattened(snapshot.yaml("params.yaml"))
    return RecordedRun(
        name=snapshot.name,
        settings={key: value for key, value in settings.items() if key not in REMOVED_SETTINGS},
        resolved={f"train.{key}": value for key, value in resolved.items()},
        metrics=metrics,
        counts=counts.splits,
        inputs=lock.inputs(),
        unfinished_because=lock.unfinished_because,
        stale_because=lock.stale_because,
    )


def _parse_metrics(content: bytes, place: str) -> dict[str, object]:
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError):
        raise UserError(f"{place} is damaged, perhaps by a merge. Write it again with `dvc repro`.") from None


def named_runs(repository: Repository, names: Sequence[str]) -> list[Listed]:
    experiments = {experiment.commit for experiment in repository.experiments()}
    listed = []
    for snapshot in map(repository.snapshot, dict.fromkeys(names)):
        kind = WORKSPACE
        if isinstance(snapshot, Commit):
            kind = "experiment" if snapshot.commit in experiments else "commit"
        listed.append(Listed(read_run(snapshot), kind))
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
        return [Listed(read_run(snapshot), kind)]
    except UserError as error:
        warn(f"Left out {snapshot.name}: {error}")
        return []


class Lock:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        try:
            self.stages = dict(snapshot.yaml("dvc.lock").get("stages", {}))
            if declared := snapshot.yaml("dvc.yaml").get("stages"):
                # DVC leaves a removed stage in the lock.
                self.stages = {name: stage for name, stage in self.stages.items() if name.split("@")[0] in declared}
            self.declared = declared or {}
            self.outputs = {
                out["path"]: out.get("md5") for stage in self.stages.values() for out in stage.get("outs", [])
            }
            self.needs = [
                (name, dep["path"], dep) for name, stage in self.stages.items() for dep in stage.get("deps", [])
            ]
        except (AttributeError, KeyError, TypeError):
            raise UserError(f"{snapshot.place('dvc.lock')} is damaged. Write it again with `dvc repro`.") from None

    def inputs(self) -> dict[str, str]:
        """The hash of each dependency that no stage writes, and of the code and files that fingerprints stand for."""
        hashes: dict[str, str] = {}
        for _, path, dep in self.needs:
            if path.startswith(f"{FINGERPRINTS}/"):
                recorded = json.loads(self.snapshot.read(path) or "{}")
                hashes |= recorded.pop("code", {})
                hashes |= {setting: digest(parts) for setting, parts in recorded.items() if setting != "format"}
            elif not self._is_output(path):
                hashes[path] = dep.get("md5")
        return hashes

    @cached_property
    def unfinished_because(self) -> list[str]:
        """Sentences, none if the pipeline ran to its end with these settings."""
        if METRICS not in self.outputs:
            return [f"`dvc.lock` has no record of `{METRICS}`."]
        return [*self._commands(), *self._settings(), *self._stages_behind(), *self._results()]

    @cached_property
    def stale_because(self) -> list[str]:
        """Sentences, none if the results are current. What git does not hold, such as most audio, is not checked."""
        if METRICS not in self.outputs:
            return self.unfinished_because
        snapshot = self.snapshot
        changed = [*self._dependencies(), *changed_in_git(snapshot.yaml("params.yaml"), snapshot.read, snapshot.files)]
        edits = [f"`{path}` has changed since the last run." for path in changed]
        return list(dict.fromkeys([*self.unfinished_because, *edits]))

    def _is_output(self, path: str) -> bool:
        return any(path == output or path.startswith(f"{output}/") for output in self.outputs)

    def _commands(self) -> Iterator[str]:
        for name, stage in self.declared.items():
            if "cmd" in stage and name not in self.stages:
                yield f"The `{name}` stage has never run."
            elif "cmd" in stage and "${" not in str(stage["cmd"]) and stage["cmd"] != self.stages[name].get("cmd"):
                yield f"The command of the `{name}` stage has changed."

    def _settings(self) -> Iterator[str]:
        for stage in self.stages.values():
            for file, recorded in stage.get("params", {}).items():
                then = flattened(recorded)
                now = {
                    key: value
                    for key, value in flattened(self.snapshot.yaml(file)).items()
                    if any(key == name or key.startswith(f"{name}.") for name in recorded)
                }
                for key in then | now:
                    if key not in then or key not in now or then[key] != now[key]:
                        yield f"`{key}` is {shown(now, key)} in `{file}`, but was {shown(then, key)} in the last run."

    def _stages_behind(self) -> Iterator[str]:
        for stage, path, dep in self.needs:
            if self.outputs.get(path, dep.get("md5")) != dep.get("md5"):
                yield f"The `{stage}` stage has not run since `{path}` changed."

    def _dependencies(self) -> Iterator[str]:
        # In the first release's pipeline a corpus is a dependency, and may be wholly or partly outside git.
        named = [value for value in flattened(self.snapshot.yaml("params.yaml")).values() if isinstance(value, str)]
        optional = set(map(posixpath.normpath, named))
        distinct = {(path, dep.get("md5")): dep for _, path, dep in self.needs if not self._is_output(path)}
        for (path, _), dep in distinct.items():
            if self._changed(posixpath.normpath(path), dep, posixpath.normpath(path) in optional):
                yield path

    def _results(self) -> Iterator[str]:
        for path in (METRICS, COUNTS):
            content = self.snapshot.read(path)
            if path in self.outputs and (content is None or not _matches(content, self.outputs[path])):
                yield f"`{path}` is not the file that the last run wrote."

    def _changed(self, path: str, dep: Mapping[str, Any], optional: bool) -> bool:
        snapshot = self.snapshot
        if optional and (added := snapshot.yaml(f"{path}.dvc").get("outs")):
            return added[0].get("md5") != dep.get("md5")
        files = snapshot.files(path)
        if not files:
            return not (
                optional or posixpath.isabs(path) or path.startswith("../") or snapshot.repository.ignores(path)
            )
        if files == [path]:
            content = snapshot.read(path) or b""
            return not content.startswith(_LFS_POINTER) and not _matches(content, dep.get("md5"))

        ignored = GitIgnoreSpec.from_lines((snapshot.read(".dvcignore") or b"").decode(errors="replace").splitlines())
        files = [file for file in files if not ignored.match_file(file)]
        if optional and len(files) < dep.get("nfiles", 0):
            return False
        entries = []
        for file in files:
            content = snapshot.read(file) or b""
            if content.startswith(_LFS_POINTER):
                return False
            entries.append({"md5": _md5(content), "relpath": file.removeprefix(f"{path}/")})
        return f"{_md5(json.dumps(entries).encode())}.dir" != dep.get("md5")


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def _matches(content: bytes, md5: str | None) -> bool:
    """git may have changed the line endings of the file that DVC saw."""
    unix = content.replace(b"\r\n", b"\n")
    return any(_md5(form) == md5 for form in (content, unix, unix.replace(b"\n", b"\r\n")))
