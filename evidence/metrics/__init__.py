"""Metrics: which service stands out around the alert."""
