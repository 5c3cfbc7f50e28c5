"""Real middleware and exporters, broken one way at a time. Tocsin is told only their addresses."""
