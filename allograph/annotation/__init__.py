"""Annotated recordings: one model of tiers, segments and provenance, under every file format."""
