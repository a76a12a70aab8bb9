"""Normalising text, converting writing systems and counting their units."""
