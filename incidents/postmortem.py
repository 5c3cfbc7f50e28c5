"""Drafts a postmortem from what is stored, with no model."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from domain.alerts import firing_of
from domain.clock import seconds_of_stamp
from domain.fault_names import attribution, change_line, fault_name, lead_line
from domain.findings import current
from domain.incidents import Incident, outcome_line
from domain.masking import Masker
from domain.wording import clipped, span
from incidents.stores import IncidentStores
from infra.notify.notices import link

_LONGEST_TEXT = 2000
# Markup anywhere, what makes a link of bare text, and what makes a list of a line's start.
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~#!$@]|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]|(?<=^\d\d)[.)]")
_ALERT_EVENTS = {"alerts_resolved": "All alerts resolved", "alerts_firing": "An alert fired again"}
_VERDICTS = {
    "approve": "approved",
    "edit": "edited",
    "reject": "rejected",
    "request_info": "asked for more about",
}


async def draft_postmortem(stores: IncidentStores, incident_id: str) -> str:
    incident = await stores.incidents.get(incident_id)
    events = await stores.incidents.all_events(incident_id)
    others = [*filter(None, [incident["part_of"]]), *incident["members"][:20]]
    draft = _Draft(incident, await stores.incidents.get_many(others), stores.settings.mask)
    url = link(stores.settings, incident_id)
    sections = {
        "Impact": draft.impact(),
        "Diagnosis": draft.diagnosis(),
        "Confirmed cause": draft.confirmed_cause(),
        "Evidence": draft.evidence(),
        "Timeline (UTC)": draft.timeline(events),
        "Follow-ups": iter(["_To be written._"]),
    }
    blocks = [f"# Postmortem: {draft.text(incident['title'])}"]
    blocks.append(f"Drafted from incident {f'[{incident_id}](<{url}>)' if url else incident_id}.")
    for heading, paragraphs in sections.items():
        blocks += [f"## {heading}", *filter(None, paragraphs)]
    return "\n\n".join(blocks) + "\n"


class _Draft:
    def __init__(self, incident: Incident, outage: list[Incident], mask: Masker) -> None:
        self._incident, self._outage, self._mask = incident, outage, mask
        self._report = incident["report"]

    def text(self, foreign: str) -> str:
        """On one line, and escaped so that it stays text."""
        return _MARKUP.sub(r"\\\g<0>", clipped(self._mask(foreign), _LONGEST_TEXT))

    def impact(self) -> Iterator[str]:
        incident = self._incident
        began = min(alert.get("starts_at", incident["created_at"]) for alert in incident["alerts"])
        lasted = f"From {_time(began)} UTC, and not yet resolved"
        if ended := incident["resolved_at"]:
            seconds = max(0, seconds_of_stamp(ended) - seconds_of_stamp(began))
            lasted = f"From {_time(began)} to {_time(ended)} UTC ({span(seconds)})"
        firing = firing_of(incident["firing_count"], incident["alert_count"])
        alerted = [f"Severity: {incident['severity']}", lasted, f"Alerts: {firing}"]
        measured = (
            f["symptom"]["statement"] for f in current(incident["findings"]) if "symptom" in f
        )
        labels = ", ".join(self._mask.pairs(incident["labels"]))
        asked = [f"Asked at {_time(began)} UTC, with no alert"]
        yield self._list(
            [
                *(asked if incident["asked"] else alerted),
                incident["description"],
                *measured,
                labels and f"Labels: {labels}",
                *(f"In the same outage: {other['title']}" for other in self._outage),
            ]
        )

    def diagnosis(self) -> Iterator[str]:
        if not (report := self._report):
            yield "There is no report."
            return
        if diagnosis := report.get("diagnosis"):
            yield f"**{self.text(fault_name(diagnosis))}** ({report['basis']})"
        if whose := attribution(report):
            yield self.text(whose)
        yield self.text(report["summary"])
        if report["cause"] and report["cause"] not in report["summary"]:
            yield f"Cause ({report['basis']}): {self.text(report['cause'])}"
        yield self._list(f"Lead: {lead_line(one)}" for one in report.get("suspects", []))
        if outcome := outcome_line(self._incident):
            yield f"Outcome: {self.text(outcome)}"

    def confirmed_cause(self) -> Iterator[str]:
        if not (feedback := self._incident["feedback"]):
            yield "Nobody has confirmed a cause yet."
            return
        judged = "an earlier report" if feedback.get("outdated") else "the report"
        verdict = "right" if feedback["correct"] else "wrong"
        yield f"{self.text(feedback['by'])} marked {judged} {verdict}."
        yield self.text(feedback["cause"] or "")

    def evidence(self) -> Iterator[str]:
        cited, gaps = (
            (self._report["citations"], self._report["unchecked"]) if self._report else ([], [])
        )
        found = [
            f"{f['source']}: {f['summary']}" for f in self._incident["findings"] if f["id"] in cited
        ]
        yield self._list([*found, *(f"Not checked: {gap}" for gap in gaps)]) or "None was cited."

    def timeline(self, events: list[dict[str, Any]]) -> Iterator[str]:
        rows = (
            f"| {_time(at)} | {self.text(what)} |" for at, what in sorted(self._moments(events))
        )
        yield "\n".join(["| When | What |", "|---|---|", *rows])

    def _moments(self, events: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
        incident = self._incident
        yield incident["created_at"], "Tocsin opened the incident"
        called = "Question:" if incident["asked"] else "Alert:"
        for alert in incident["alerts"]:
            own = {k: v for k, v in alert["labels"].items() if incident["labels"].get(k) != v}
            yield (
                alert.get("starts_at", incident["created_at"]),
                " ".join([called, alert["title"], *self._mask.pairs(own)]),
            )
        changes = {
            (f["change"]["at"], change_line(f["change"]))
            for f in incident["findings"]
            if "change" in f
        }
        yield from ((at, f"Change: {what}") for at, what in changes)
        diagnosis = self._report.get("diagnosis") if self._report else None
        if diagnosis and (since := diagnosis["since"]):
            yield since, f"Fault began: {fault_name(diagnosis)}"
        yield from (
            (e["at"], _ALERT_EVENTS[e["type"]]) for e in events if e["type"] in _ALERT_EVENTS
        )
        for review in incident["reviews"]:
            about = review["action"]["name"] if review["action"] else "the report"
            if decision := review.get("decision"):
                verb = _VERDICTS.get(decision["decision"])
                what = (
                    f"{decision['by']} {verb} {about}"
                    if verb
                    else f"Review of {about} {decision['decision']}"
                )
                yield decision["at"], ": ".join(filter(None, [what, decision.get("comment")]))
        for action in filter(lambda one: one["tries"], incident["actions"]):
            yield (
                action["at"],
                f"Action {action['name']}, approved by {action['decided_by']}: {action['status']}",
            )

    def _list(self, items: Iterable[str]) -> str:
        return "\n".join(f"- {self.text(item)}" for item in items if item)


def _time(stamp: str) -> str:
    return stamp[:19].replace("T", " ")
