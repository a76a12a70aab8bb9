"""Rewrite the files that follow from the code: `make generated`. Tests fail when they are out of date."""

import argparse

from allograph.core.stages import dvc_yaml
from allograph.core.storage import write_text
from allograph.settings.params import completed_params, default_params
from tools import ROOT
from tools.reference import commands_page, settings_page

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--params", action="store_true", help="also reset params.yaml to the defaults")
    reset = parser.parse_args().params
    write_text(ROOT / "docs" / "settings.md", settings_page())
    write_text(ROOT / "docs" / "commands.md", commands_page())
    write_text(ROOT / "dvc.yaml", dvc_yaml())
    params = ROOT / "params.yaml"
    write_text(params, default_params() if reset else completed_params(params.read_bytes()).decode())
