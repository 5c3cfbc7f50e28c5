"""Recorded incidents: reading them, and scoring reports against their labels."""
