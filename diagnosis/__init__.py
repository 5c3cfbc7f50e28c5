"""Decides which of the faults that the sources observed explains the alert. No I/O."""
