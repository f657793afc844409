"""Saving, opening and resuming fits."""
