"""Numbers, lists and other people's text, as they stand in a sentence."""

from collections.abc import Iterable

from domain import wording
from domain.masking import MASK, is_secret_name


def counted(count: float, noun: str = "row") -> str:
    return wording.counted(round(count), noun)


def number(value: float) -> str:
    if value == round(value, 0):
        return f"{value:,.0f}"
    return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.4g}"


def clipped(value: object, length: int = 40) -> str:
    """One short line, with no control characters."""
    return "".join(c if c.isprintable() else " " for c in wording.cut(str(value), length))


def shown_in(column: str, value: object) -> str:
    return MASK if is_secret_name(column) else shown(value)


def shown(value: object) -> str:
    """A cell's value."""
    if value is None:
        return "empty"
    return f"{value:.15g}" if isinstance(value, float) else clipped(value)


def listed(items: Iterable[str], most: int = 4, last: str = "and") -> str:
    return wording.listed(list(items), most, last)


def duration(seconds: float) -> str:
    for size, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds % size == 0:
            return counted(abs(seconds) // size, unit)
    return f"{abs(seconds):,.10g} seconds"
