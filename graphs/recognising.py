"""Finds what a person's question is about, by the names that the sources know."""

import asyncio
import logging
import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from domain.errors import TocsinError
from domain.findings import Unchecked
from domain.limits import Limit
from evidence.confinement import out_of_bounds, placed
from evidence.findings import unchecked
from evidence.mentions import Mention, words_of
from graphs.context import GatherContext
from graphs.state import Named
from infra.settings import Settings

log = logging.getLogger(__name__)

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven")
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?:,? (?P<year>20\d\d))?"
_DATES = (rf"\b{_MONTH} {_DAY}{_YEAR}\b", rf"\b{_DAY} (?:of )?{_MONTH}{_YEAR}\b")
_DAYS_AGO = rf"\b(\d{{1,3}}|{'|'.join(_NUMBERS)}) days? ago\b"
_DENIED = re.compile(r"(?i)\bnot (?:the |in )?([\w.-]+)")
_OF_ORIGIN = re.compile(
    r"(?i)\b(?:(?:comes?|coming) from|lineage|upstream of|what feeds|derived from"
    r"|source of (?:this|the) field|how is .{1,80} (?:computed|calculated|derived|made))\b"
)
_THINGS = ("service", "table")


async def recognise(
    question: str, context: GatherContext, limit: Limit | None = None
) -> tuple[list[Named], list[Unchecked]]:
    """What it may mean within the limit, and the sources that could not say."""
    sources, mentions, gaps = context.sources.all, [], []
    # Many a table has a field called day.
    question = re.sub(rf"(?i){_DAYS_AGO}|\bday before yesterday", " ", question[:2000])
    asked = (source.recognise(question) for source in sources)
    for source, found in zip(
        sources, await asyncio.gather(*asked, return_exceptions=True), strict=True
    ):
        if isinstance(found, BaseException):
            if not isinstance(found, TocsinError):
                log.error("%s could not list its names", source.name, exc_info=found)
            reason = f"its names could not be read: {context.settings.mask.error(found)}"
            gaps.append(unchecked(source.name, "names", reason))
        else:
            mentions += found
    named = _candidates(mentions, words_of(question))
    if not limit:
        return named, gaps
    within = [one | {"labels": own} for one in named if (own := placed(limit, one["labels"]))]
    if named and not within:
        gaps.append(unchecked("question", "limit", f"not looked at: {out_of_bounds(limit)}"))
    return within, gaps


def chosen(reply: str, candidates: list[Named]) -> list[Named]:
    """Those that a reply to "which do you mean?" picks, by their words or their place."""
    denied = set(words_of(" ".join(_DENIED.findall(reply))))
    left = [one for one in candidates if not denied & set(words_of(one["name"]))]
    if len(left) == 1 < len(candidates):
        return left
    words = set(words_of(re.sub(r"(?<=\b\d)(?:st|nd|rd|th)\b", "", _DENIED.sub(" ", reply))))
    shared = [len(words & set(words_of(one["name"]))) for one in candidates]
    if best := [one for one, n in zip(candidates, shared, strict=True) if n and n == max(shared)]:
        # "orders" picks orders before orders_archive.
        whole = [one for one in best if set(words_of(one["name"].partition(" ")[2])) <= words]
        return whole or best
    places = enumerate(zip(candidates, _ORDINALS, strict=False), 1)
    return [one for number, (one, ordinal) in places if words & {ordinal, str(number)}]


def with_day(
    labels: Mapping[str, str], question: str, now: datetime, settings: Settings
) -> dict[str, str]:
    """A table's labels get the day that the question names, in its warehouse's zone."""
    if "table" not in labels or not settings.warehouses:
        return dict(labels)
    own = settings.warehouses.get(labels.get("warehouse", ""))
    zone = ZoneInfo((own or next(iter(settings.warehouses.values()))).timezone)
    day = _day_in(question.casefold(), now.astimezone(zone).date())
    return {**labels, **({"date": day} if day else {})}


def asks_for_origin(question: str, labels: Mapping[str, str]) -> bool:
    """Only data has lineage. Of a service, the same words ask for a cause."""
    return "table" in labels and bool(_OF_ORIGIN.search(question[:2000]))


def names_a_thing(labels: Mapping[str, str]) -> bool:
    return any(map(labels.get, _THINGS))


def _day_in(text: str, today: date) -> str | None:
    if written := re.search(r"\b\d{4}-\d\d-\d\d\b", text):
        return written[0]
    if spelt := next(filter(None, (re.search(pattern, text) for pattern in _DATES)), None):
        return _date_of(spelt, today)
    if ago := re.search(_DAYS_AGO, text):
        count = _NUMBERS.index(ago[1]) + 1 if ago[1] in _NUMBERS else int(ago[1])
        return str(today - timedelta(count))
    back = {"day before yesterday": 2, "yesterday": 1, "yday": 1, "last night": 1, "today": 0}
    back |= {name: (today.weekday() - at - 1) % 7 + 1 for at, name in enumerate(_WEEKDAYS)}
    days = next((days for words, days in back.items() if re.search(rf"\b{words}\b", text)), None)
    return None if days is None else str(today - timedelta(days))


def _date_of(spelt: re.Match[str], today: date) -> str | None:
    """With no year, the latest such day."""
    month = "janfebmaraprmayjunjulaugsepoctnovdec".index(spelt["month"][:3]) // 3 + 1
    day = int(spelt["day"])
    year = int(spelt["year"] or today.year - ((month, day) > (today.month, today.day)))
    try:
        return str(date(year, month, day))
    except ValueError:
        return None


def _candidates(mentions: list[Mention], words: list[str]) -> list[Named]:
    mentions = [one for one in mentions if one.whole] or mentions
    # "daily revenue" means daily_revenue, though there is also a table revenue.
    mentions = [one for one in mentions if not any(one.places < o.places for o in mentions)]
    # "the orders service" is not the table orders.
    told = [one for one in mentions if _says_its_kind(one, words)]
    mentions = [one for one in mentions if one in told or all(one.places != o.places for o in told)]
    things = [one for one in mentions if names_a_thing(one.labels)]
    taken = frozenset().union(*(one.places for one in things))
    places = [one for one in mentions if one not in things and not one.places & taken]
    found = [dict(one.labels) for one in things or places]
    for place in places if things else ():  # "checkout in prod"
        fitting = [one for one in found if "table" not in one and _agree(one, place.labels)]
        found = [{**one, **place.labels} for one in fitting] or found
    # Metrics know a service, and the cluster knows it with its namespace.
    distinct = {frozenset(one.items()): one for one in found}
    fullest = [one for key, one in distinct.items() if not any(key < other for other in distinct)]
    return [Named(name=_name(one), labels=one) for one in fullest]


def _says_its_kind(mention: Mention, words: list[str]) -> bool:
    beside = {at + step for at in mention.places for step in (-1, 1)} - mention.places
    return any(words[at] in mention.labels for at in beside if 0 <= at < len(words))


def _agree(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    return all(one.get(name, value) == value for name, value in other.items())


def _name(labels: Mapping[str, str]) -> str:
    kind = next((name for name in ("field", *_THINGS, "namespace") if name in labels), "")
    own = f"{labels['table']}.{labels['field']}" if kind == "field" else labels.get(kind, "")
    places = [value for name, value in labels.items() if name not in (kind, "table")]
    return " in ".join([f"{kind} {own}", *places])
