"""How results are summed up and shown."""

import math
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Figure:
    name: str
    shown: str
    target: str = ""
    met: bool = True

    def __str__(self):
        verdict = f"  [{'met' if self.met else 'MISSED'}: {self.target}]" if self.target else ""
        return f"  {self.name:<52} {self.shown}{verdict}"


def spread(samples, unit="", scale=1):
    """The median, and the range in brackets."""
    middle, low, high = (_short(pick(samples) * scale) for pick in (median, min, max))
    return f"{middle}{unit} ({low} to {high}, n={len(samples)})"


def percentile(samples, rank):
    return sorted(samples)[math.ceil(len(samples) * rank / 100) - 1]


def _short(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
