"""Moved to the store."""

from allograph.audio.store import standardized, waveform_digest

__all__ = ["standardized", "waveform_digest"]
