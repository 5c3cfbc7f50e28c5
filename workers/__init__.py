"""Processes that claim incidents and run their graphs."""
