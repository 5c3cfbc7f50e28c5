"""Traces, logs, metrics and cost figures."""
