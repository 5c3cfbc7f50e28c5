"""Numbers, times and lists as they read in a finding."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from domain.masking import LONGEST_SECRET, Masker

_masker = Masker()


def amount(value: float, unit: str = "") -> str:
    if unit == "ratio":
        return amount(value * 100, "%")
    if unit == "B":
        for power, name in ((3, "Gi"), (2, "Mi"), (1, "Ki")):
            if abs(value) >= 1024**power:
                return amount(value / 1024**power, name)
    number = f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"
    return f"{number}{unit}" if unit in ("", "%") or unit[0] == "/" else f"{number} {unit}"


def clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%H:%M} UTC"


def span(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def listed(names: Sequence[str], most: int = 3, last: str = "and") -> str:
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most else list(names)
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def cut(text: str, most: int) -> str:
    """What is cut is masked first, since half of a secret no longer looks like one."""
    if len(text) <= most:
        return text
    head = _masker(text[: most + LONGEST_SECRET])
    return (
        head if len(head) <= most and len(text) <= most + LONGEST_SECRET else f"{head[: most - 1]}…"
    )


def mask_cuts_with(masker: Masker) -> None:
    """Have this process's cuts mind the user's own patterns too."""
    global _masker
    _masker = masker


def clipped(text: str, most: int) -> str:
    """`cut`, on one line."""
    return cut(" ".join(text.split()), most)


def worded(template: str, values: Mapping[str, str]) -> str:
    """With each {name} filled in. One that has no value is left as its bare name."""
    return re.sub(r"\{(\w+)\}", lambda name: clipped(values.get(name[1], name[1]), 120), template)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
