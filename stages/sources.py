"""Stop DVC from deleting or committing files of yours, and fingerprint the code and files that each stage reads."""

from pathlib import Path

from allograph.core.cache import remove_idle
from allograph.core.stages import STAGES
from allograph.project.fingerprints import Fingerprints
from allograph.project.protection import protect_files, record_plugin, refuse_outputs_as_inputs
from allograph.settings.run import Run, run_stage


def main(run: Run) -> None:
    protect_files(run.params)
    if plugin := run.params.plugin.find():
        plugin.warn_of_unread_settings()
        record_plugin(plugin)
    fingerprints = Fingerprints()
    for stage in STAGES.values():
        fingerprints.write(stage, run.params, stage.fingerprint)
    refuse_outputs_as_inputs("corpus", {Path(file).parent for file in fingerprints.listed})
    remove_idle("fingerprints")


if __name__ == "__main__":
    run_stage(main, __doc__)
