"""Typed settings: the sections of params.yaml, and what a stage starts from."""
