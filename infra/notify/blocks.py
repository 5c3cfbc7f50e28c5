"""Slack messages. What an alert, a model or a person wrote goes only into plain text."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from typing_extensions import TypedDict

from domain.alerts import SEVERITIES, firing_of, other_alerts
from domain.clock import millis_of_stamp
from domain.fault_names import fault_name, lead_line
from domain.incidents import Incident
from domain.reports import Report
from domain.reviews import Proposal, Review
from domain.wording import counted
from infra.notify.notices import Notice, link
from infra.settings import Settings

Block = dict[str, Any]

# The ids of the blocks that only an open review has.
_BUTTONS, _EXPIRY = "decision", "expiry"
_SECTION = 3000
_DIGEST_LINES = 15
_HEADLINES = {
    "review": "Needs a decision",
    "report": "Report",
    "answer": "Answer",
    "failed": "Investigation failed",
}
_OUTCOMES = {
    "approve": "Approved by {by}",
    "edit": "Approved with changes by {by}",
    "reject": "Rejected by {by}",
    "request_info": "{by} asked for more information",
}


class SlackMessage(TypedDict):
    # The preview in a notification.
    text: str
    blocks: list[Block]


def escaped(text: str, most: int) -> str:
    """Text that can neither ping nor link, in at most so many characters."""
    safe = text[: most + 1].replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    if len(safe) <= most:
        return safe
    cut = safe[: most - 1]
    return (cut[: cut.rfind("&")] if cut.rfind("&") > cut.rfind(";") else cut) + "…"


def notice_message(notice: Notice, settings: Settings, *, buttons: bool) -> SlackMessage:
    incident, mask = notice.incident, settings.mask
    title = _line(mask(incident["title"]))
    headline = f"[{incident['severity']}] {_HEADLINES[notice.delivery['kind']]}: {title}"
    blocks = [{"type": "header", "text": _plain(headline, 150)}]
    blocks += [_section(mask(paragraph)) for paragraph in _paragraphs(notice) if paragraph.strip()]
    if review := notice.review:
        blocks += _review_blocks(review, incident["id"], buttons=buttons)
    state = firing_of(incident["firing_count"], incident["alert_count"])
    if members := len(incident["members"]):
        state += f" · {counted(members, 'more incident')} in this outage"
    blocks.append(_footer(f"Alerts: {state} · {_pointer(settings, incident['id'])}"))
    gist = "" if notice.exchange or not incident["report"] else incident["report"]["summary"]
    return SlackMessage(text=escaped(f"{headline[:200]}\n{mask(gist)}".strip(), 600), blocks=blocks)


def digest_message(notices: Sequence[Notice], settings: Settings) -> SlackMessage:
    incidents = sorted({n.incident["id"]: n.incident for n in notices}.values(), key=_urgency)
    statuses = Counter(incident["status"] for incident in incidents)
    counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
    headline = f"Digest of {len(incidents)} incidents: {counts}"
    blocks = [{"type": "header", "text": _plain(headline, 150)}]
    for incident in incidents[:_DIGEST_LINES]:
        report, review = incident["report"], incident["review"]
        gist = (report and (_diagnosis(report) or report["cause"] or report["summary"])) or ""
        gist = f"Needs a decision: {review['question']}" if review else incident["error"] or gist
        title, gist = (_line(settings.mask(text))[:200] for text in (incident["title"], gist))
        blocks.append(_section(f"[{incident['severity']}] {title}\n{gist}"))
        blocks.append(_footer(_pointer(settings, incident["id"])))
    if (more := len(incidents) - _DIGEST_LINES) > 0:
        blocks.append(_footer(f"{more} more · {_pointer(settings, None)}"))
    return SlackMessage(text=headline, blocks=blocks)


def outcome(review: Review) -> str:
    if not (decision := review.get("decision")):
        return "Not decided"
    lapsed = f"Not approved: {decision['decision']}"
    return _OUTCOMES.get(decision["decision"], lapsed).format(by=decision["by"])


def without_buttons(blocks: Sequence[Block], said: str) -> list[Block]:
    """A review's message, once it has been decided."""
    kept = [block for block in blocks if block.get("block_id") not in (_BUTTONS, _EXPIRY)]
    return [*kept[:-1], _section(said), *kept[-1:]]


def _paragraphs(notice: Notice) -> Iterator[str]:
    incident = notice.incident
    if exchange := notice.exchange:
        yield f"{exchange[0].get('by', 'Someone')} asked: {exchange[0]['text']}"
        yield exchange[1]["text"]
        return
    if incident["alert_count"] > 1:
        yield _listed("Firing", _firing(incident))
    if notice.delivery["kind"] == "failed":
        yield incident["error"] or "No reason was recorded."
    if report := incident["report"]:
        yield from _report_paragraphs(report, notice)
    yield _listed(
        "Actions", [f"{a['name']}: {a['status']}. {a['detail']}" for a in incident["actions"]]
    )


def _firing(incident: Incident) -> list[str]:
    """The leading alert first, and each by the labels that are not common to all."""
    alerts = sorted(incident["alerts"], key=lambda alert: alert["labels"] != incident["labels"])
    common = {
        k: v for k, v in alerts[0]["labels"].items() if all(a["labels"].get(k) == v for a in alerts)
    }
    return other_alerts(alerts, common)


def _report_paragraphs(report: Report, notice: Notice) -> Iterator[str]:
    yield _diagnosis(report)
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


def _review_blocks(review: Review, incident_id: str, *, buttons: bool) -> Iterator[Block]:
    yield {"type": "divider"}
    yield _section(review["question"])
    action = _exactly(review["action"]) if review["action"] else ""
    if action:
        yield _section(action)
    if "decision" in review:
        yield _section(outcome(review))
        return
    choices = [("approve", "Approve", "primary"), ("reject", "Reject", "danger")]
    if len(escaped(action, _SECTION + 1)) > _SECTION:
        # Nobody should approve arguments that they cannot see.
        yield _section("The action is too long to show here. Approve it in the console.")
        del choices[0]
    if buttons:
        value = f"{incident_id} {review['id']}"
        elements = [
            {"type": "button", "action_id": verdict, "text": _plain(label, 75)}
            | {"style": style, "value": value}
            for verdict, label, style in choices
        ]
        yield {"type": "actions", "block_id": _BUTTONS, "elements": elements}
    ends = review["expires_at"]
    when = f"<!date^{millis_of_stamp(ends) // 1000}^{{date_short_pretty}} {{time}}|{ends}>"
    yield _footer(f"Expires {when}, as not approved") | {"block_id": _EXPIRY}


def _exactly(action: Proposal) -> str:
    # Escapes in the JSON show characters that would otherwise hide or reorder text.
    arguments = f"\nArguments: {json.dumps(action['arguments'])}" if action["arguments"] else ""
    return f"Action: {action['name']}\n{action['target']}{arguments}"


def _urgency(incident: Incident) -> tuple[bool, bool, int]:
    status = incident["status"]
    return status != "waiting", status != "failed", -SEVERITIES.index(incident["severity"])


def _pointer(settings: Settings, incident_id: str | None) -> str:
    if url := link(settings, incident_id):
        return f"<{escaped(url, 2000).replace('|', '%7C')}|Open in Tocsin>"
    return f"`tocsin incidents {f'show {incident_id}' if incident_id else 'list'}`"


def _listed(heading: str, items: Sequence[str]) -> str:
    lines = [f"• {_line(item)}" for item in items[:6]]
    more = [f"and {len(items) - 6} more"] if len(items) > 6 else []
    return "\n".join([f"{heading}:", *lines, *more]) if lines else ""


def _line(text: str) -> str:
    return " ".join(text.split())


def _plain(text: str, most: int) -> Block:
    return {"type": "plain_text", "text": escaped(text, most), "emoji": False}


def _section(text: str) -> Block:
    return {"type": "section", "text": _plain(text, _SECTION)}


def _footer(markup: str) -> Block:
    """For Tocsin's own words only."""
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": markup, "verbatim": True}]}
