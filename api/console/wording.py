"""Template filters: numbers, times and foreign text, as a page shows them."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import orjson
from markupsafe import Markup, escape

from domain.alerts import Titled, firing_of, namesake_labels
from domain.decision_wording import action_title, decision_heading, decision_subject
from domain.fault_names import attribution, fault_name, points_line
from domain.incidents import Incident
from domain.reviews import ReportEdit
from domain.wording import amount, clipped, counted
from infra.store.ledger import OVER_CAP
from infra.store.records import Record
from observability.figures import money

_WEB_URL = re.compile(r"https?://[^\s/<>\"'`\\][^\s<>\"'`\\]*", re.IGNORECASE)
_CODE_OR_URL = re.compile(
    rf"```(?:\w*\n)?(?s:(.+?))```|`([^`\n]+)`|{_WEB_URL.pattern}", re.IGNORECASE
)


def web_url(text: object) -> str | None:
    """The text if it is an http(s) URL, which is all that may become a link."""
    return text if isinstance(text, str) and _WEB_URL.match(text) else None


def prose(text: object) -> Markup:
    """Foreign text, escaped, with its `code` set apart and its http(s) URLs as links."""
    source, parts, done = str(text or ""), [], 0
    for found in _CODE_OR_URL.finditer(source):
        parts.append(escape(source[done : found.start()]))
        if code := found[1] or found[2]:
            parts.append(Markup("<code>{}</code>").format(code.strip()))
            done = found.end()
        else:
            url = found[0].rstrip(".,;:!?" if "(" in found[0] else ".,;:!?)]")
            parts.append(Markup('<a href="{0}" rel="noreferrer">{0}</a>').format(url))
            done = found.start() + len(url)
    return Markup().join([*parts, escape(source[done:])])


def sentence(text: object) -> str:
    words = str(text)
    return words[:1].upper() + words[1:]


def number(value: object) -> str:
    if not isinstance(value, int | float):
        return "–" if value is None else str(value)
    if isinstance(value, int) or abs(value) >= 100_000:
        return f"{value:,.0f}"
    if abs(value) >= 10:
        return f"{value:,.2f}".removesuffix(".00")
    return f"{value:.3g}"


def duration(millis: float) -> str:
    if millis < 1:
        return "<1 ms"
    if millis < 999.5:
        return f"{millis:.0f} ms"
    if millis < 60_000:
        return f"{millis / 1000:.1f} s"
    minutes, seconds = divmod(round(millis / 1000), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def moment(stamp: str, relative: bool = False) -> Markup:
    """A time in UTC, as reports give it. In the browser, a `relative` one becomes "5 min ago"."""
    text = f"{datetime.fromisoformat(stamp).astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    mark = " data-relative" if relative else ""
    return Markup('<time datetime="{0}" title="{1}"{2}>{1}</time>').format(stamp, text, mark)


def alert_state(incident: Incident) -> str:
    return firing_of(incident["firing_count"], incident["alert_count"])


def is_look_due(record: Record) -> bool:
    """Whether it has completed only for now: alerts that came late will get a second look."""
    is_late = record.count("late_since") and record.count("firing")
    return bool(is_late) and record.text("status") == "completed"


def told_apart(one: Titled, among: list[Titled]) -> Markup:
    """What follows a title that others have too: the labels in which they differ."""
    own = " ".join(f"{name}={value}" for name, value in namesake_labels(one, among).items())
    return (
        Markup(' <span class="small muted">{}</span>').format(clipped(own, 120))
        if own
        else Markup()
    )


def correction_lines(edit: ReportEdit) -> list[str]:
    lines = [f"Cause: {edit['cause'] or 'unknown'}"] if "cause" in edit else []
    lines += [f"Summary: {edit['summary']}"] if "summary" in edit else []
    return lines + ([f"Steps: {' '.join(edit['steps']) or 'none'}"] if "steps" in edit else [])


def is_capped(incident: Incident) -> bool:
    """Whether a spending cap kept a model from it."""
    return any(OVER_CAP in gap for gap in (incident["report"] or {"unchecked": []})["unchecked"])


def json_text(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        *(web_url, prose, sentence, number, counted, clipped),
        *(alert_state, is_capped, action_title, decision_heading),
        *(decision_subject, told_apart, correction_lines),
        *(money, duration, moment, json_text, amount, fault_name, points_line, attribution),
    )
}
