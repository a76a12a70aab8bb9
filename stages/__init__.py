"""The seven stages of dvc.yaml. Run one by hand with `python -m stages.NAME`."""
