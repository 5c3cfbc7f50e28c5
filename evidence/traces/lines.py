"""Log lines as parts of the request that wrote them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from evidence.traces.spans import Span

_SPAN_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{16}(?![0-9a-f])")
_IDS = re.compile(r"(?i)[\"\[]?(?:trace|span)[_. -]?id\"?\s*[:=]\s*\"?[0-9a-f]+[\"\]]?,?\s*")
# Where in the code it was written: `cart.go:41`, `CartService#41`.
_PLACE = re.compile(r"[A-Za-z_]\w*(?:\.(?:go|py|java|js|ts|rb|rs|cs|cc|cpp|kt|php):|#)\d+\b")
_WORD = re.compile(r"(?<![\w=-])[A-Za-z]{2,}(?![\w-])")
_MESSAGE = re.compile(r'"(?:msg|message|body)"\s*:\s*"([^"]*)')
_ERROR = re.compile(
    r'\b(?:ERROR|FATAL|SEVERE|CRITICAL)\b|^exception\b|(?:level|severity)"?\s*[:=]\s*"?(?:err|fatal)'
)
_TELLING_WORDS = 6
# Far beyond what is ever shown, so that no secret is cut in two before it is masked.
_LONGEST_LINE = 1000


def with_lines(spans: Sequence[Span], lines: Iterable[str]) -> list[Span]:
    """Give each of one service's spans the lines that carry its id."""
    ids = {span.id for span in spans}
    found = defaultdict(list)
    for line in lines:
        if own := next((one[0] for one in _SPAN_ID.finditer(line) if one[0] in ids), None):
            found[own].append(_IDS.sub("", line[:_LONGEST_LINE]).strip())
    return [
        replace(span, lines=(*span.lines, *found[span.id])) if span.id in found else span
        for span in spans
    ]


@lru_cache(maxsize=4096)
def statement_of(line: str) -> tuple[str, bool]:
    """What the lines of one logging statement have in common, and whether they report an error."""
    is_error = bool(_ERROR.search(line, 0, 300))
    if place := _PLACE.search(line, 0, 160):
        return place[0], is_error
    message = match[1] if (match := _MESSAGE.search(line)) else line
    return " ".join(_WORD.findall(message)[:_TELLING_WORDS]), is_error
