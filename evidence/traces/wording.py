"""Times and names as they read in a finding about traces."""

from domain.wording import amount


def duration(seconds: float) -> str:
    return amount(seconds, "s") if seconds >= 1 else amount(float(f"{seconds * 1000:.2g}"), "ms")


def possessive(name: str) -> str:
    return f"{name}'" if name.endswith("s") else f"{name}'s"
