"""Finds the lines whose meaning a knowledge file gives."""

import re
from dataclasses import dataclass
from functools import cache

from evidence.knowledge import Knowledge
from evidence.knowledge.format import LogLine, Software

_GROUP = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True, eq=False)
class KnownLine:
    # Of two that a log holds, the one that stands first in the files counts.
    rank: int
    software: Software
    row: LogLine
    pattern: re.Pattern[str]
    # It is the line that ends the row's state.
    is_end: bool

    def groups_in(self, text: str) -> dict[str, str]:
        match = self.pattern.search(text[:2000])
        return match.groupdict("") if match else {}


@cache
def known_lines(knowledge: Knowledge) -> list[KnownLine]:
    rows = ((one, row) for one in knowledge.software for row in one.lines)
    return [
        KnownLine(rank, software, row, re.compile(pattern), pattern != row.pattern)
        for rank, (software, row) in enumerate(rows)
        for pattern in filter(None, (row.pattern, row.until))
    ]


def filled(text: str, values: dict[str, str]) -> str:
    """With each {name} replaced. Other braces stay."""
    return _GROUP.sub(lambda match: values.get(match[1], match[0]), text)
