"""Probe, CTC and Whisper behind one interface. Nothing else branches on a model's family."""
