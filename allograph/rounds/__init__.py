"""Rounds of correcting: learn from what a person wrote in a folder, and draft the rest again."""
