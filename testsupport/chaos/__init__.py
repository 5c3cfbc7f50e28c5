"""Breaks a real installation under load, then counts the damage from outside."""
