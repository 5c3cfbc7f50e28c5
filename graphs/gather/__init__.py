"""Subgraphs that gather evidence, one per kind."""
