"""What a notice says, as plain paragraphs for any channel that people read."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from domain.alerts import SEVERITIES, other_alerts
from domain.fault_names import attribution, fault_name, lead_line
from domain.incidents import Incident
from domain.masking import Masker
from domain.reports import Report
from domain.reviews import Proposal
from infra.notify.notices import Notice

DIGEST_LINES = 15
_HEADLINES = {
    "review": "Needs a decision",
    "report": "Report",
    "answer": "Answer",
    "failed": "Investigation failed",
}


def headline_of(notice: Notice, mask: Masker) -> str:
    incident = notice.incident
    title = _line(mask(incident["title"]))
    return f"[{incident['severity']}] {_HEADLINES[notice.delivery['kind']]}: {title}"


def paragraphs_of(notice: Notice, mask: Masker) -> list[str]:
    return [mask(paragraph) for paragraph in _paragraphs(notice, mask) if paragraph.strip()]


def digest_of(notices: Sequence[Notice], mask: Masker) -> tuple[str, dict[str, str]]:
    """A headline, and two lines for each incident by its id, the most urgent first."""
    incidents = sorted({n.incident["id"]: n.incident for n in notices}.values(), key=_urgency)
    statuses = Counter(incident["status"] for incident in incidents)
    counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
    lines = {}
    for incident in incidents:
        report, review = incident["report"], incident["review"]
        gist = (report and (_diagnosis(report) or report["cause"] or report["summary"])) or ""
        gist = f"Needs a decision: {review['question']}" if review else incident["error"] or gist
        title, gist = (_line(mask(text))[:200] for text in (incident["title"], gist))
        lines[incident["id"]] = f"[{incident['severity']}] {title}\n{gist}"
    return f"Digest of {len(incidents)} incidents: {counts}", lines


def _paragraphs(notice: Notice, mask: Masker) -> Iterator[str]:
    incident = notice.incident
    if exchange := notice.exchange or notice.request:
        yield f"{exchange[0].get('by', 'Someone')} asked: {exchange[0]['text']}"
        yield exchange[1]["text"]
    if notice.exchange:
        return
    if incident["alert_count"] > 1:
        yield _listed("Firing", _firing(incident, mask))
    if notice.delivery["kind"] == "failed":
        yield incident["error"] or "No reason was recorded."
    if report := incident["report"]:
        yield from _report_paragraphs(report, notice)
    yield _listed(
        "Actions", [f"{a['name']}: {a['status']}. {a['detail']}" for a in incident["actions"]]
    )


def _firing(incident: Incident, mask: Masker) -> list[str]:
    """The leading alert first, and each by the labels that are not common to all."""
    alerts = sorted(incident["alerts"], key=lambda alert: alert["labels"] != incident["labels"])
    common = {
        k: v for k, v in alerts[0]["labels"].items() if all(a["labels"].get(k) == v for a in alerts)
    }
    return other_alerts(alerts, common, mask)


def _report_paragraphs(report: Report, notice: Notice) -> Iterator[str]:
    yield _diagnosis(report)
    yield attribution(report)
    yield report["summary"]
    if report["cause"] and report["cause"] not in report["summary"]:
        yield f"Cause ({report['basis']}): {report['cause']}"
    if (question := report.get("question_back")) and question not in report["summary"]:
        yield question
    # A fault that the report does not cite is a lead, or has nothing to do with this alert.
    evidence = (
        finding["summary"]
        for finding in notice.findings(4)
        if "claim" not in finding or finding["id"] in report["citations"]
    )
    yield _listed("Evidence", [summary for summary in evidence if summary not in report["summary"]])
    leads = [lead_line(suspect) for suspect in report.get("suspects", [])]
    yield _listed("Other leads" if report.get("diagnosis") else "Leads", leads)
    yield _listed("Next steps", report["steps"])
    yield _listed("Not checked", report["unchecked"])


def _diagnosis(report: Report) -> str:
    diagnosis = report.get("diagnosis")
    return f"Diagnosis ({report['basis']}): {fault_name(diagnosis)}" if diagnosis else ""


def exactly(action: Proposal) -> str:
    # Escapes in the JSON show characters that would otherwise hide or reorder text.
    arguments = f"\nArguments: {json.dumps(action['arguments'])}" if action["arguments"] else ""
    return f"Action: {action['name']}\n{action['target']}{arguments}"


def _urgency(incident: Incident) -> tuple[bool, bool, bool, int]:
    status, severity = incident["status"], incident["severity"]
    is_milder = severity != "critical"
    return is_milder, status != "waiting", status != "failed", -SEVERITIES.index(severity)


def _listed(heading: str, items: Sequence[str]) -> str:
    lines = [f"• {_line(item)}" for item in items[:6]]
    more = [f"and {len(items) - 6} more"] if len(items) > 6 else []
    return "\n".join([f"{heading}:", *lines, *more]) if lines else ""


def _line(text: str) -> str:
    return " ".join(text.split())
