"""Requests that were answered with a server's error, and which workload that was."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from evidence.kubernetes.workloads import Workload

_METHOD = "(?:GET|POST|PUT|PATCH|DELETE)"
_STATUS = "50[0234]"
_SERVER_ERROR = re.compile(
    rf"\[{_STATUS}\b|\b{_STATUS} ?(?:: |Internal|Server Error|Bad Gateway|Service Unav|Gateway Time"
    rf"|on {_METHOD})|\b{_METHOD} \S{{1,500}}(?: HTTP/\S+)? (?:-> |status[= ])?{_STATUS}\b"
    rf"|(?i:status(?:.?code)?|returned|answered)\W{{1,4}}{_STATUS}\b"
)
_HOST = re.compile(r"https?://([A-Za-z0-9][\w.-]{0,252})")
_PATH = re.compile(rf"""(?:\b{_METHOD} "?|\bpath\W{{1,5}})(/[\w./-]{{1,200}})""")
_OF_ANY_SERVICE = {"service", "svc", "api", "server", "app"}
# A word that this many workloads have at one end of their names tells none apart.
_COMMON = 3


class Target(NamedTuple):
    host: str | None
    # The first words of its path, where it names no host.
    route: tuple[str, ...] = ()


def failed_request(text: str) -> Target | None:
    if "50" not in text or not _SERVER_ERROR.search(text := text[:2000]):
        return None
    # A URL in the body of the answer is that of a call further on.
    if url := _HOST.search(re.split(r'[{]|" "', text, maxsplit=1)[0]):
        return Target(url[1].rstrip(".").lower())
    words = path[1].split("/") if (path := _PATH.search(text)) else []
    route = tuple(word for word in words if word and not re.search(r"\d", word))[:2]
    return Target(None, route) if route else None


def served_by(route: Sequence[str], workloads: Sequence[Workload]) -> Workload | None:
    """/api/v1/orderservice and /api/order are both of ts-order-service, if of no other."""
    names = {one: one.name.split("-") for one in workloads}
    firsts = Counter(words[0] for words in names.values() if words[1:])
    lasts = Counter(words[-1] for words in names.values() if words[1:])

    def spellings(words: list[str]) -> set[str]:
        starts = (0, 1) if firsts[words[0]] >= _COMMON else (0,)
        has_suffix = lasts[words[-1]] >= _COMMON or words[-1] in _OF_ANY_SERVICE
        ends = (None, -1) if has_suffix else (None,)
        return {"".join(words[start:end]) for start in starts for end in ends} - _OF_ANY_SERVICE

    for word in (re.sub(r"[^a-z]", "", one.lower()) for one in route):
        found = [
            one for one, own in names.items() if {word, word.removesuffix("s")} & spellings(own)
        ]
        if word and found:
            return None if found[1:] else found[0]
    return None
