"""Rewrite the files that follow from the code: `make generated`. Tests fail when they are out of date."""

import argparse

from allograph.core.stages import dvc_yaml
from allograph.core.storage import write_text
from allograph.settings.params import completed_params, default_params
from tools import ROOT
from tools.settings_reference import reference

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--params", action="store_true", help="also reset params.yaml to the defaults")
    reset = parser.parse_args().params
    write_text(ROOT / "docs" / "settings.md", reference())
    write_text(ROOT / "dvc.yaml", dvc_yaml())
    params = ROOT / "params.yaml"
    write_text(params, default_params() if reset else completed_params(params.read_bytes()).decode())
