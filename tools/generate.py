"""Rewrite the files that follow from the code: `make generated`. Tests fail when they are out of date."""

import argparse

from allograph.settings.params import default_params
from allograph.storage import write_text
from tools.settings_reference import reference
from tools.stage_deps import ROOT, with_current_deps

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--params", action="store_true", help="also reset params.yaml to the defaults")
    write_text(ROOT / "dvc.yaml", with_current_deps((ROOT / "dvc.yaml").read_text(encoding="utf-8")))
    write_text(ROOT / "docs" / "settings.md", reference())
    if parser.parse_args().params:
        write_text(ROOT / "params.yaml", default_params())
