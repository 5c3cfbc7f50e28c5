"""Measures Tocsin's speed and memory, beside the stock Celery and LangGraph recipe."""
