"""Names what an incident's other alerts are about, since only the leading one is looked at."""

from domain.incidents import Subject
from domain.labels import thing_of
from domain.reports import Report
from domain.wording import clipped
from infra.settings import Settings

_OPENING = "alerts: also firing, and not looked at: "


def with_left_out(report: Report, subject: Subject, settings: Settings) -> Report:
    lead, things = thing_of(subject["labels"], settings.services.labels), subject.get("things", [])
    others = [clipped(settings.mask(thing), 80) for thing in things if thing != lead]
    report = without_left_out(report)
    if others:
        count = subject.get("thing_count", 0) - bool(lead)
        total = f" ({count:,} in all)" if count > len(others) else ""
        report["unchecked"].insert(0, f"{_OPENING}{', '.join(others)}{total}")
    return report


def without_left_out(report: Report) -> Report:
    return report | {"unchecked": [n for n in report["unchecked"] if not n.startswith(_OPENING)]}
