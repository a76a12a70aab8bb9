"""What has to be settled about the user's files before DVC runs the first of the seven stages.

DVC deletes a stage's outputs before it runs the stage. Those are single files, so only a namesake is in danger.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from allograph.core.console import warn
from allograph.core.errors import UserError
from allograph.core.plugin import Plugin
from allograph.core.stages import STAGES, Paths
from allograph.core.storage import read_yaml
from allograph.corpus.sources import corpus_inputs
from allograph.project.fingerprints import named_paths
from allograph.project.git import git, keep_out_of_git
from allograph.settings.params import Params

_PRIVATE_SETTINGS = ("train.noise", "train.lm_text")


def protect_files(params: Params) -> None:
    named = named_paths(params)
    for setting, paths in named.items():
        refuse_outputs_as_inputs(setting, paths)
    refuse_namesakes(Path())
    corpora = corpus_inputs(params.corpus, params.lang, params.data).corpora
    keep_out_of_git([*corpora, *(path for setting in _PRIVATE_SETTINGS for path in named.get(setting, []))])


def record_plugin(plugin: Plugin) -> None:
    """Stage a plugin's new Python files, so that the experiment holds the code behind its scores."""
    here, root = Path.cwd(), Path(os.environ.get("DVC_ROOT", ".")).absolute()
    files = [Path(os.path.normpath(file)) for file in plugin.files() if file.suffix == ".py"]
    if own := [f":(literal){file.relative_to(here)}" for file in files if file.is_relative_to(here)]:
        if new := git(here, "ls-files", "-z", "--others", "--exclude-standard", "--", *own, check=False):
            git(here, "add", "--", *(f":(literal){name}" for name in new.strip("\0").split("\0")))
    elif not here.samefile(root) and any(file.is_relative_to(root) for file in files):
        warn(
            f"git does not know all the files of {plugin.path.name}, so this temporary or queued experiment runs them "
            "as they are now, and will not record them. `git add` them before the next one."
        )


def refuse_outputs_as_inputs(setting: str, paths: Iterable[Path]) -> None:
    around = {folder for path in map(Path, map(os.path.realpath, paths)) for folder in (path, *path.parents)}
    for stage in STAGES.values():
        for folder in (getattr(Paths, name) for name in stage.folders if name != "reports"):
            if folder.resolve() in around:
                way_out = f"Move it to recordings/, and point {setting} there."
                if stage.name == "train" and setting not in ("corpus", *_PRIVATE_SETTINGS):
                    way_out = f"Copy it with `allograph keep NAME`, then use -S {setting}=models/NAME."
                raise UserError(f"{setting} points into {folder.as_posix()}, which {stage.name} rewrites. {way_out}")


def refuse_namesakes(root: Path) -> None:
    """Stop at a file with the name of an output, unless its stage has run in this clone or dvc.lock records it."""
    # Stages that DVC restores from its cache leave no mark, but report always runs, and after them all.
    if (root / STAGES["report"].mark).exists():
        return
    unstarted = [stage for stage in STAGES.values() if not (root / stage.mark).exists()]
    present = [Path(output) for stage in unstarted for output in stage.writes if (root / output).is_file()]
    if present and (root / "dvc.lock").is_file():
        stages = read_yaml(root / "dvc.lock").get("stages", {}).values()
        locked = {Path(output["path"]) for stage in stages if "deps" in stage for output in stage.get("outs", [])}
        present = [path for path in present if locked.isdisjoint([path, *path.parents])]
    if present:
        raise UserError(
            "The stages write files of these names, and no stage is known to have written these:\n"
            + "".join(f"  {(root / path).as_posix()}\n" for path in present)
            + "Move them elsewhere (recordings/ is for your own material, and git ignores it), or delete them if an "
            "earlier run left them. Then run the same command again."
        )
