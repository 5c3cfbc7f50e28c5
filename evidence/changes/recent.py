"""Finds what was done to the suspects shortly before their trouble began."""

import re
from collections.abc import Mapping

from domain.changes import Change
from domain.clock import millis_of_stamp
from domain.diagnosis import RecentChange
from domain.errors import StoreUnavailable
from domain.findings import Evidence, Finding
from domain.places import are_apart, place_of
from domain.wording import clipped, clock, span
from evidence.findings import finding, not_checked
from infra.settings import Settings
from infra.store import changes as store
from infra.store.database import Database

# A pipeline reports a deploy when it is done, which can be just after its first effects.
_REPORTING_LAG = 60
_MOST_REPORTED = 3


async def changes_before(
    database: Database, settings: Settings, onsets: Mapping[str, float], labels: Mapping[str, str]
) -> Evidence:
    """`onsets` has each service's onset, likeliest suspect first."""
    window = settings.services.change_window
    start, end = min(onsets.values()) - window, max(onsets.values()) + _REPORTING_LAG
    try:
        stored = await store.between(database, list(onsets), start, end)
    except StoreUnavailable as error:
        return not_checked("changes", "store", f"recent changes: {error}")
    findings = {
        (change["service"], change["id"]): _finding(change, service, onset, settings)
        for service, onset in onsets.items()
        for change in stored
        if concerns(change, service, labels) and -_REPORTING_LAG <= onset - _time(change) <= window
    }
    return Evidence(findings=list(findings.values())[:_MOST_REPORTED], unchecked=[])


def concerns(change: Change, service: str, labels: Mapping[str, str]) -> bool:
    if are_apart(place_of(change["labels"]), place_of(labels)):
        return False
    if change["service"]:
        return change["service"].casefold() == service.casefold()
    text = f"{change['summary']} {change['labels'].get('source', '')}"
    return bool(re.search(rf"(?<![\w-]){re.escape(service)}(?![\w-])", text, re.IGNORECASE))


def described(change: Change, settings: Settings) -> str:
    by = f", by {change['by']}" if change["by"] else ""
    return clipped(settings.mask(f"{change['summary']}{by}"), 200)


def _time(change: Change) -> float:
    return millis_of_stamp(change["at"]) / 1000


def _finding(change: Change, service: str, onset: float, settings: Settings) -> Finding:
    at, kind = _time(change), change["kind"]
    when = f"{span(abs(onset - at))} {'before' if at <= onset else 'after'} the onset"
    summary = f"{service} {kind} at {clock(at)}, {when}: {described(change, settings).rstrip('.')}."
    data = {"service": service, "kind": kind, "at": change["at"], "url": change["url"]}
    steps = [f"Consider undoing the {clock(at)} {kind} of {service}."]
    found = finding("changes", f"{service}-{change['id']}", "context", summary, data, steps)
    found["change"] = RecentChange(
        component=service,
        kind=kind,
        summary=described(change, settings),
        at=change["at"],
        url=change["url"],
    )
    return found
