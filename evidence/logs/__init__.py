"""Logs: what a service has been saying."""
