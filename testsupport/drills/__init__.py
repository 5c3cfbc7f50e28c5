"""Outages caused on real servers, all at once, and what Tocsin makes of each."""
