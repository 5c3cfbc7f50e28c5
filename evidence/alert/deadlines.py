"""Explains the alerts that are about a time: a trend that runs out, or a date."""

import re
from dataclasses import replace

import numpy as np

from domain.wording import amount, clipped
from evidence.alert.conditions import Condition, kind_of, name_of, unit
from evidence.alert.explanation import Explanation, chart, date, duration
from evidence.alert.measuring import Episode, movement_of
from evidence.alert.promql import Binary, Literal, Node, Selector, calls, children, selectors
from evidence.prometheus.series import Floats

_PLAUSIBLE_TIMES = 1e9, 1e10
_VOLUME_LABELS = ("mountpoint", "persistentvolumeclaim", "volume", "path", "device")
_CERTIFICATE_LABELS = ("target", "subject_CN", "cn", "secret_name", "name", "filename", "instance")
# The rate of a trend is that of its last few minutes, in seconds.
_TREND_WINDOW = 600
# Beyond this, a rate of some minutes foretells nothing.
_FURTHEST = 14 * 86400


async def explain_date(episode: Episode, who: str) -> Explanation | None:
    condition = episode.condition
    is_certificate = kind_of(condition.measure) == "certificate"
    if not (is_certificate or calls(condition.test, "time")):
        return None
    for selector in selectors(condition.measure)[:2]:
        value = await episode.value(replace(selector, window=None), episode.present, 1)
        moment = next((m for m in (value or 0, (value or 0) / 1000) if _is_time(m)), None)
        if moment is None:
            continue
        if is_certificate:
            return certificate(episode, who, moment)
        subject = f"{who}: {selector.name}" if who else selector.name
        return Explanation(f"{subject} is {date(moment)}, {_away(episode, moment)}.", episode.since)
    return None


def certificate(episode: Episode, who: str, expires: float) -> Explanation:
    target = next(filter(None, map(episode.labels.get, _CERTIFICATE_LABELS)), who)
    target, has_expired = clipped(target, 120), expires <= episode.present
    statement = (
        f"The certificate{f' of {target}' if target else ''} "
        f"{'expired' if has_expired else 'expires'} on {date(expires)}, {_away(episode, expires)}."
    )
    steps = [f"Renew the certificate{f' of {target}' if target else ''}."]
    return Explanation(statement, None, "certificate", "proved", steps=steps)


def _is_time(value: float) -> bool:
    return _PLAUSIBLE_TIMES[0] < value < _PLAUSIBLE_TIMES[1]


def _away(episode: Episode, moment: float) -> str:
    gap = duration(abs(moment - episode.present))
    return f"in {gap}" if moment > episode.present else f"{gap} ago"


async def explain_disk(episode: Episode, who: str) -> Explanation | None:
    measure = episode.condition.measure
    if kind_of(measure) != "disk_full" or (free := _free_space(measure)) is None:
        return None
    if (movement := await movement_of(episode, free)) is None:
        return None
    counts_inodes = bool(re.search(r"_files(?![a-z])|inode", str(free)))
    own_unit = "inodes" if counts_inodes else unit(free)
    volume = clipped(next(filter(None, map(episode.labels.get, _VOLUME_LABELS)), "A disk"), 120)
    place = f"{volume} on {who}" if who and who != volume else volume
    since = movement.onset or episode.since
    slope = _slope(episode, movement.series.values, since)
    left = f"{amount(max(movement.now, 0), own_unit)} left"
    if movement.now <= 0:
        statement = f"{place} is full: it has {left}"
    elif slope < 0 and movement.now / -slope < _FURTHEST:
        rate = f"{amount(-slope * 60, own_unit)} a minute"
        statement = (
            f"{place} has {left} and loses {rate}: full in {duration(movement.now / -slope)}"
        )
    else:
        statement = f"{place} has {left}, and is not filling at present"
    drawn = chart(episode, f"free on {volume}", movement.series, own_unit, since)
    steps = [f"Free {'inodes' if counts_inodes else 'space'} on {place}, or enlarge it."]
    # Only a forecast has fired, and the trend that it drew on has stopped.
    is_over = (slope >= 0 and movement.now > 0) and all(
        calls(c.measure, "predict_linear") for c in episode.conditions
    )
    told = Explanation(f"{statement}.", since, "disk_full", "proved", steps=steps, exhibits=[drawn])
    return replace(told, strength="weak") if is_over else told


def _free_space(measure: Node) -> Node | None:
    found = [replace(selector, window=None) for selector in selectors(measure)]

    def named(*words: str) -> Selector | None:
        return next((one for one in found if any(word in one.name for word in words)), None)

    used, size = named("used", "usage"), named("size", "capacity", "total", "limit")
    if free := named("avail", "free"):
        return free
    if used and size:
        return Binary("-", size, used)
    whole = {"%": 100.0, "ratio": 1.0}.get(unit(used)) if used else None
    return Binary("-", Literal(whole), used) if used and whole else None


async def explain_trend(episode: Episode, who: str) -> Explanation | None:
    """For a rule on `predict_linear`: when the value will reach the limit."""
    condition = episode.condition
    forecasts = calls(condition.measure, "predict_linear")
    if not forecasts or forecasts[0] != condition.measure or condition.limit is None:
        return None
    ranged = forecasts[0].arguments[0]
    value = replace(ranged, window=None) if isinstance(ranged, Selector) else children(ranged)[0]
    limit = await episode.value(condition.limit, episode.present, episode.grid.window)
    if limit is None or (movement := await movement_of(episode, value)) is None:
        return None
    name, own_unit = name_of(Condition(value, value)), unit(value)
    since = movement.onset or episode.since
    slope = _slope(episode, movement.series.values, since)
    statement = f"{who}{': ' if who else ''}{name} is {amount(movement.now, own_unit)}"
    drawn = chart(episode, name, movement.series, own_unit, since)
    if not (slope and 0 <= (left := (limit - movement.now) / slope) < _FURTHEST):
        return Explanation(f"{statement}, against a limit of {amount(limit, own_unit)}.", since)
    rate = f"{'gains' if slope > 0 else 'loses'} {amount(abs(slope) * 60, own_unit)} a minute"
    statement += f" and {rate}: it reaches {amount(limit, own_unit)} in {duration(left)}."
    kind = kind_of(value)
    return Explanation(statement, since, kind, "likely" if kind else "weak", exhibits=[drawn])


def _slope(episode: Episode, values: Floats, onset: float | None) -> float:
    """Per second, lately. A fit over the rule's hours would understate a young trend."""
    known = ~np.isnan(values)
    times, values = episode.grid.times[known], values[known]
    start = max(times[-1] - _TREND_WINDOW, onset or 0)
    first = max(0, min(int(np.searchsorted(times, start)), len(times) - 3))
    if len(times) < 2 or not np.ptp(values[first:]):
        return 0
    return float(np.polyfit(times[first:] - times[first], values[first:], 1)[0])
