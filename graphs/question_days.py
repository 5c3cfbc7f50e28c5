"""The day that a question about data names."""

import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from infra.settings import Settings

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven")
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?:,? (?P<year>20\d\d))?"
_DATES = (rf"\b{_MONTH} {_DAY}{_YEAR}\b", rf"\b{_DAY} (?:of )?{_MONTH}{_YEAR}\b")
_COUNT = rf"\d{{1,3}}|{'|'.join(_NUMBERS)}"
_DAYS_AGO = rf"\b({_COUNT}) days? ago\b"
# Days from the incident's own.
_RELATIVE = (
    rf"\b(?:(?P<count>{_COUNT}) )?(?P<unit>day|week)s? (?P<way>before|earlier|after|later)\b",
    r"\b(?P<way>previous|next|following) (?P<unit>day|week)\b",
)


def without_days(question: str) -> str:
    """Many a table has a field called day."""
    for words in (_DAYS_AGO, r"\b(?:day before yesterday|(?:that|same) day)\b", *_RELATIVE):
        question = re.sub(words, " ", question, flags=re.I)
    return question


def with_day(
    labels: Mapping[str, str],
    question: str,
    now: datetime,
    settings: Settings,
    own_day: str | None = None,
) -> dict[str, str]:
    """A table's labels get the day that the question names, or else the incident's `own_day`."""
    if "table" not in labels or not settings.warehouses:
        return dict(labels)
    own = settings.warehouses.get(labels.get("warehouse", ""))
    zone = ZoneInfo((own or next(iter(settings.warehouses.values()))).timezone)
    day = _day_in(question.casefold(), now.astimezone(zone).date())
    day = day or (own_day and _beside(own_day, question.casefold()))
    return {**labels, **({"date": day} if day else {})}


def _beside(day: str, text: str) -> str:
    if not (said := next(filter(None, (re.search(words, text) for words in _RELATIVE)), None)):
        return day
    days = _number(said.groupdict().get("count") or "1") * (7 if said["unit"] == "week" else 1)
    days *= -1 if said["way"] in ("before", "earlier", "previous") else 1
    try:
        return str(date.fromisoformat(day) + timedelta(days))
    except (ValueError, OverflowError):
        return day  # the warehouse says what is wrong with it


def _number(word: str) -> int:
    return _NUMBERS.index(word) + 1 if word in _NUMBERS else int(word)


def _day_in(text: str, today: date) -> str | None:
    if written := re.search(r"\b\d{4}-\d\d-\d\d\b", text):
        return written[0]
    if spelt := next(filter(None, (re.search(pattern, text) for pattern in _DATES)), None):
        return _date_of(spelt, today)
    if ago := re.search(_DAYS_AGO, text):
        return str(today - timedelta(_number(ago[1])))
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
