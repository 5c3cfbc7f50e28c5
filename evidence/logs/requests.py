"""Counts the lines of an access log by status, route, client and server."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from statistics import median
from typing import NamedTuple, TypeVar

from evidence.knowledge import Knowledge

_SLOT = 5
_MOST_KEYS = 30_000
_FEWEST = 5
_FEWEST_OF_FLOOD = 30
# A flood may pause for this many slots, and must go on until this many before the alert.
_PAUSE, _LATELY = 3, 24
_IDENTIFIER = re.compile(r"(?<=/)(?!v\d\b)[^/]*\d[^/]*")
# Of JSON and logfmt. Only a record that names its client is of a request that came in.
_FIELDS = {
    name: re.compile(rf'\b(?:{keys})"?[=:] ?"?({value})')
    for name, keys, value in (
        ("status", "status|status_?[cC]ode|response_code", r"[1-5]\d\d\b"),
        ("client", r"(?:remote|client)_?(?:[aA]ddr(?:ess)?|[iI][pP])", r"[\d.]{7,15}|[\da-f:]{3,}"),
        ("path", "path|uri|url|route|request_uri", r'/[^ ?"]*'),
    )
}

Key = TypeVar("Key")


class Request(NamedTuple):
    status: int
    path: str
    client: str
    # As a proxy names them. Empty in a server's own log.
    backend: str = ""
    server: str = ""


@dataclass(frozen=True)
class Flood:
    client: str
    route: str
    since: float
    # The client's requests since then, and everyone's.
    count: int
    total: int
    # Both in requests a second: the client's now, and everyone's before.
    rate: float
    usual_rate: float


@dataclass
class Served:
    failed: int = 0
    total: int = 0


class Requests:
    """Memory is bounded: the rarest clients and routes are dropped."""

    def __init__(self, knowledge: Knowledge) -> None:
        rows = (row for one in knowledge.software for row in one.access)
        self._formats = [re.compile(row.pattern) for row in rows]
        # By slot, backend, server and whether it failed.
        self._served: Counter[tuple[int, str, str, bool]] = Counter()
        # By slot, backend, and a client or a route.
        self._clients: Counter[tuple[int, str, str]] = Counter()
        self._failed_routes: Counter[tuple[int, str, str]] = Counter()
        # By backend, client and route.
        self._routes: Counter[tuple[str, str, str]] = Counter()

    def read(self, line: str) -> Request | None:
        """None unless the line has one of the known formats."""
        for number, form in enumerate(self._formats):
            if (match := form.search(line, 0, 2000)) and match["status"].lstrip("-").isdecimal():
                if number:  # A log keeps to its format.
                    self._formats.insert(0, self._formats.pop(number))
                said = match.groupdict("")
                names = said.get("client", ""), said.get("backend", ""), said.get("server", "")
                return Request(int(said["status"]), said["path"], *names)
        return None

    def add_fields(self, at: float, line: str) -> None:
        """Count a structured record, if it is of a request."""
        if not (client := _FIELDS["client"].search(line, 0, 2000)):
            return
        if (status := _FIELDS["status"].search(line)) and (path := _FIELDS["path"].search(line)):
            self.add(at, Request(int(status[1]), path[1], client[1]))

    def add(self, at: float, request: Request) -> None:
        status, path, client, backend, server = request
        slot, route = int(at // _SLOT), _route_of(path)
        self._served[slot, backend, server, status >= 500] += 1
        _count(self._clients, (slot, backend, client))
        _count(self._routes, (backend, client, route))
        if status >= 500:
            _count(self._failed_routes, (slot, backend, route))

    @property
    def backends(self) -> list[str]:
        return sorted({backend for _, backend, _, _ in self._served})

    def by_server(self, since: float, backend: str | None = None) -> dict[str, Served]:
        found: dict[str, Served] = {}
        for (slot, own, server, has_failed), count in self._served.items():
            if slot >= since // _SLOT and backend in (None, own):
                served = found.setdefault(server, Served())
                served.total += count
                served.failed += count * has_failed
        return found

    def served(self, since: float, backend: str | None = None) -> Served:
        servers = self.by_server(since, backend).values()
        return Served(sum(one.failed for one in servers), sum(one.total for one in servers))

    def failing_routes(self, since: float, backend: str | None = None) -> list[str]:
        """The one with most failures first."""
        routes: Counter[str] = Counter()
        for (slot, own, route), count in self._failed_routes.items():
            if slot >= since // _SLOT and backend in (None, own):
                routes[route] += count
        return [route for route, _ in routes.most_common()]

    def flood(self, backend: str, at: float) -> Flood | None:
        """A client that has begun to send more than everyone did before, and goes on at `at`."""
        totals: Counter[int] = Counter()
        for (slot, own, _, _), count in self._served.items():
            totals[slot] += count * (own == backend)
        totals, now = +totals, int(at // _SLOT)
        sent = {(s, client): n for (s, own, client), n in self._clients.items() if own == backend}
        lately = ((n, client) for (s, client), n in sent.items() if abs(s - now) <= _LATELY)
        _, client = max(lately, default=(0, ""))
        hot = sorted(s for s in totals if sent.get((s, client), 0) >= max(_FEWEST, totals[s] / 2))
        if client in ("", "-") or not (run := [s for s in hot if abs(s - now) <= _LATELY][:1]):
            return None
        for slot in reversed([s for s in hot if s < run[0]]):
            run[:0] = [slot] * (run[0] - slot <= _PAUSE)
        for slot in (s for s in hot if s > run[-1]):
            run += [slot] * (slot - run[-1] <= _PAUSE)
        before = [s for s in totals if s < run[0]]
        count, seconds = sum(sent[s, client] for s in run), (run[-1] - run[0] + 1) * _SLOT
        if len(before) < _PAUSE or count < _FEWEST_OF_FLOOD:
            return None
        usual = median(totals[s] for s in before) / _SLOT
        # Behind a load balancer, every request has one address.
        own_before = sum(sent.get((s, client), 0) for s in before)
        if own_before > sum(totals[s] for s in before) / 4 or count / seconds < usual:
            return None
        routes = ((n, r) for (b, c, r), n in self._routes.items() if (b, c) == (backend, client))
        route, total = max(routes, default=(0, "/"))[1], sum(totals[s] for s in run)
        return Flood(client, route, run[0] * _SLOT, count, total, count / seconds, usual)


def broken_servers(servers: dict[str, Served]) -> tuple[list[str], list[str]]:
    """Those that fail and those that do not, or neither if failures do not part them."""
    # HAProxy writes <NOSRV> for a request that reached none.
    busy = {n: one for n, one in servers.items() if one.total >= _FEWEST and n[:1].isalnum()}
    broken = [n for n, one in busy.items() if one.failed >= max(_FEWEST, one.total / 5)]
    well = [name for name, one in busy.items() if one.failed <= one.total / 50]
    is_parted = broken and well and len(broken) + len(well) == len(busy)
    return (sorted(broken), sorted(well)) if is_parted else ([], [])


@lru_cache(maxsize=1024)
def _route_of(path: str) -> str:
    return "/".join(_IDENTIFIER.sub("*", path[:200]).split("/")[:5])


def _count(counts: Counter[Key], key: Key) -> None:
    counts[key] += 1
    if len(counts) > _MOST_KEYS:
        kept = dict(counts.most_common(_MOST_KEYS // 3))
        counts.clear()
        counts.update(kept)
