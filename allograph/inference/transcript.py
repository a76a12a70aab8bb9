"""The records of a transcript are in `annotation.transcript`."""

from allograph.annotation.transcript import Word

__all__ = ["Word"]
