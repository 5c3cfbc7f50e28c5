"""From the evidence to a verified answer: the router, the three routes, and the check on them."""

from graphs.reasoning.wiring import add_reasoning

__all__ = ["add_reasoning"]
