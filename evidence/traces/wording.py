"""Times and names as they read in a finding about traces."""

from domain.wording import amount
from evidence.traces.requests import Step


def duration(seconds: float) -> str:
    millis = float(f"{seconds * 1000:.2g}")
    return amount(max(1, seconds), "s") if millis >= 1000 else amount(millis, "ms")


def operation(step: Step) -> str:
    """A client's span is often named only `POST`, so its peer is added."""
    name = step.span.name
    return f"{name} to {step.target}" if step.target and step.target not in name else name


def possessive(name: str) -> str:
    return f"{name}'" if name.endswith("s") else f"{name}'s"
