"""Explains the expression of the rule that fired, whoever wrote it."""
