"""Reads the roll-ups of a stretch of time, from the fewest spans that cover it.

Times are minutes from 1970, on the Redis server's clock.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from infra.store.database import Database
from infra.store.records import pairs

MINUTE, HOUR, DAY = 1, 60, 1440
_LONGEST = 16 * DAY
# The length of a span, and how long it is kept; as in lua/_rollups.lua.
_SPANS: dict[int, int | None] = {MINUTE: 2 * DAY, HOUR: 35 * DAY, DAY: None, _LONGEST: None}
_MOST_STEPS = {HOUR: 72, DAY: 400}

# By kind, name and measure.
Sums = defaultdict[str, defaultdict[str, Counter[str]]]


@dataclass(frozen=True)
class Today:
    now: int
    # No roll-up is older than this.
    first: int
    # What counts against the day's caps.
    held_nano: int
    held_tokens: int
    # Incidents refused today, by "<cap>:<its amount>". With ":need", what the last one asked for.
    refused: dict[str, int]


@dataclass(frozen=True)
class Period:
    """`until` is the first minute that is not in it."""

    since: int
    until: int

    @classmethod
    def around(cls, since: int | None, until: int | None, today: Today) -> "Period":
        """Widened to the finest spans still kept. An open end takes in all that there is."""
        start = today.first if since is None else since
        end = today.now + 1 if until is None else until
        start -= start % _grain(start, today.now)
        end += -end % _grain(end, today.now)
        return cls(min(start, end), end)

    def spans(self) -> Iterator[tuple[int, int]]:
        """The length and the number of each."""
        at = self.since
        while at < self.until:
            length = max(each for each in _SPANS if not at % each and at + each <= self.until)
            yield length, at // length
            at += length

    def step(self, now: int) -> int:
        for step, most in _MOST_STEPS.items():
            if self.until - self.since <= step * most and _grain(self.since, now) <= step:
                return step
        return _LONGEST

    def split(self, step: int) -> list["Period"]:
        cuts = range(self.since - self.since % step + step, self.until, step)
        return [Period(*ends) for ends in pairwise((self.since, *cuts, self.until))]

    def recorded(self, today: Today) -> "Period":
        """The part that can hold anything, which bounds the work of reading it."""
        since, until = max(self.since, today.first), min(self.until, today.now + 1)
        return Period(min(since, until), until)


def _grain(moment: int, now: int) -> int:
    """The shortest span that is still kept all the way back to the start of the next longer."""
    for length, longer in pairwise(_SPANS):
        kept = _SPANS[length]
        if kept is None or moment - moment % longer >= now - kept:
            break
    return length


async def read_today(database: Database) -> Today:
    now, first, stored = await database.call("rollup_today")
    spend = {name.removeprefix("refused:"): int(value) for name, value in pairs(stored).items()}
    return Today(
        now, min(now, first), spend.pop("held_nano", 0), spend.pop("held_tokens", 0), spend
    )


async def read_sums(database: Database, period: Period) -> Sums:
    reads = [("HGETALL", _key(database, span)) for span in period.spans()]
    flat: defaultdict[bytes, int] = defaultdict(int)
    for stored in await database.pipeline(reads):
        for field, amount in stored.items():
            flat[field] += int(amount)
    sums: Sums = defaultdict(lambda: defaultdict(Counter))
    for field, total in flat.items():
        # Only the name in the middle is a user's text.
        kind, _, rest = field.decode(errors="replace").partition("|")
        name, _, measure = rest.rpartition("|")
        if total:
            sums[kind][name][measure] = total
    return sums


async def read_series(
    database: Database, steps: Sequence[Period], fields: Sequence[str]
) -> list[Counter[str]]:
    """A few fields, for each of many periods."""
    spans = [(place, span) for place, step in enumerate(steps) for span in step.spans()]
    keys = [_key(database, span) for _, span in spans]
    stored = await database.call("rollup_series", keys=keys, fields=fields)
    series: list[Counter[str]] = [Counter() for _ in steps]
    for (place, _), amounts in zip(spans, stored, strict=True):
        for field, amount in zip(fields, amounts, strict=True):
            if amount:
                series[place][field] += int(amount)
    return series


def _key(database: Database, span: tuple[int, int]) -> str:
    return database.keys("rollup", *map(str, span))
