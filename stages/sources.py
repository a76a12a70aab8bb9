"""Stop DVC from deleting or committing files of yours, and fingerprint those that the stages read."""

from pathlib import Path

from allograph.bundle import full_version
from allograph.core.cache import remove_idle
from allograph.core.outputs import declared_outputs
from allograph.core.storage import write_text
from allograph.project.fingerprints import FOLDER, STAGES, Fingerprints
from allograph.project.protection import protect_files, protect_recordings
from allograph.settings.run import Run, run_stage

VERSION = Path("allograph.version")


def main(run: Run) -> None:
    protect_files(run.params)
    fingerprints = Fingerprints()
    for stage in STAGES:
        fingerprints.write(stage, run.params, FOLDER / f"{stage}.json")
    protect_recordings(run.params, fingerprints.listed)
    remove_idle("fingerprints")
    # Where the library is installed, DVC cannot watch its files.
    if VERSION in declared_outputs().get("sources", []):
        write_text(VERSION, f"allograph {full_version()}\n")


if __name__ == "__main__":
    run_stage(main, __doc__)
