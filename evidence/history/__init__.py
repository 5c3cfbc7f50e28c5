"""Causes that people confirmed on earlier incidents."""
