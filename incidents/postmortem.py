"""Drafts a postmortem from what is stored, with no model."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from domain.alerts import SEVERITIES, Alert, firing_of, identity_of, namesake_labels
from domain.clock import seconds_of_stamp
from domain.decision_wording import action_title, decision_sentence
from domain.fault_names import attribution, change_line, fault_name, lead_line
from domain.findings import current
from domain.incidents import Incident, outcome_line
from domain.masking import Masker
from domain.reports import Report
from domain.wording import clipped, counted, span
from incidents.stores import IncidentStores
from infra.notify.notices import link

_LONGEST_TEXT = 2000
# Markup anywhere, what makes a link of bare text, and what makes a list of a line's start.
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~#!$@]|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]|(?<=^\d\d)[.)]")
_ALERT_EVENTS = {"alerts_resolved": "All alerts resolved", "alerts_firing": "An alert fired again"}
_OUTAGE_EVENTS = {"alerts_resolved": "Resolved", "alerts_firing": "Fired again"}
_READ_AT_ONCE = 50


@dataclass(frozen=True)
class _Story:
    """One incident that the postmortem covers."""

    incident: Incident
    firings: list[Alert]
    events: list[dict[str, Any]]

    def start_of(self, alert: Alert) -> str:
        return alert.get("starts_at", self.incident["created_at"])

    def people(self) -> set[str]:
        """Who decided, corrected or judged something."""
        one = self.incident
        names = [review["decision"]["by"] for review in one["reviews"] if review.get("decision")]
        names += [one["feedback"]["by"]] if one["feedback"] else []
        names += [one["report"].get("edited_by", "")] if one["report"] else []
        return set(filter(None, names))


async def _stories(stores: IncidentStores, ids: list[str]) -> list[_Story]:
    reader, stories = stores.incidents, []
    for start in range(0, len(ids), _READ_AT_ONCE):
        batch = ids[start : start + _READ_AT_ONCE]
        firings = {one.id: one.firings(stores.limit) for one in await reader.records(batch)}
        for one in await reader.get_many(list(firings)):
            stories.append(_Story(one, firings[one["id"]], await reader.all_events(one["id"])))
    return stories


async def draft_postmortem(stores: IncidentStores, incident_id: str) -> str:
    """That of an incident that leads an outage covers the whole outage."""
    incident = await stores.incidents.get(incident_id)
    stories = await _stories(stores, [incident["id"], *incident["members"]])
    leader = await stores.incidents.get_many([*filter(None, [incident["part_of"]])])
    draft = _Draft(incident, stories, leader, stores.settings.mask)
    url = link(stores.settings, incident_id)
    sections = {
        "Impact": draft.impact(),
        "Diagnosis": draft.diagnosis(),
        "Confirmed cause": draft.confirmed_cause(),
        "Evidence": draft.evidence(),
        "Timeline (UTC)": draft.timeline(),
        "Follow-ups": iter(["_To be written._"]),
    }
    blocks = [f"# Postmortem: {draft.text(incident['title'])}"]
    blocks.append(f"Drafted from incident {f'[{incident_id}](<{url}>)' if url else incident_id}.")
    for heading, paragraphs in sections.items():
        blocks += [f"## {heading}", *filter(None, paragraphs)]
    return "\n\n".join(blocks) + "\n"


class _Draft:
    def __init__(
        self, incident: Incident, stories: list[_Story], leader: list[Incident], mask: Masker
    ) -> None:
        self._incident, self._stories, self._leader, self._mask = incident, stories, leader, mask
        self._report = incident["report"]
        # Single sign-on names people by their addresses, which the mask would hide.
        addresses = {name for story in stories for name in story.people() if "@" in name}
        self._person = re.compile(
            rf"(?<!\S)({'|'.join(map(re.escape, addresses)) or '(?!)'})(?![\w-]|\.\w)"
        )

    def text(self, foreign: str) -> str:
        """On one line, and escaped so that it stays text."""
        parts = self._person.split(foreign)
        parts[::2] = map(self._mask, parts[::2])
        return _MARKUP.sub(r"\\\g<0>", clipped("".join(parts), _LONGEST_TEXT))

    def impact(self) -> Iterator[str]:
        incident = self._incident
        covered = [story.incident for story in self._stories]
        began = min(story.start_of(one) for story in self._stories for one in story.firings)
        lasted = f"From {_time(began)} UTC, and not yet resolved"
        if all(ends := [one["resolved_at"] or "" for one in covered]):
            seconds = max(0, seconds_of_stamp(max(ends)) - seconds_of_stamp(began))
            lasted = f"From {_time(began)} to {_time(max(ends))} UTC ({span(seconds)})"
        firing = firing_of(
            sum(one["firing_count"] for one in covered), sum(one["alert_count"] for one in covered)
        )
        severity = max((one["severity"] for one in covered), key=SEVERITIES.index)
        alerted = [f"Severity: {severity}", lasted, f"Alerts: {firing}"]
        if covered[1:]:
            alerted.insert(0, f"An outage of {counted(len(covered), 'incident')}")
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
                *(
                    f"In the same outage, {one['severity']} and {one['alert_status']}: "
                    f"{self._name(one)}"
                    for one in covered[1:]
                ),
                *(
                    f"Part of an outage. The postmortem of {one['id']}, {one['title']}, covers it."
                    for one in self._leader
                ),
            ]
        )

    def diagnosis(self) -> Iterator[str]:
        yield from self._own_diagnosis()
        for member in (story.incident for story in self._stories[1:]):
            if (report := member["report"]) and (by := report.get("edited_by")):
                yield self.text(f"{by} corrected the report of {self._name(member)}:")
                yield from self._conclusion(report)

    def _own_diagnosis(self) -> Iterator[str]:
        if not (report := self._report):
            yield "There is no report."
            return
        if diagnosis := report.get("diagnosis"):
            yield f"**{self.text(fault_name(diagnosis))}** ({report['basis']})"
        if whose := attribution(report):
            yield self.text(whose)
        yield from self._conclusion(report)
        if "edited_by" in report:
            yield f"As corrected by {self.text(report['edited_by'])}."
        yield self._list(f"Lead: {lead_line(one)}" for one in report.get("suspects", []))
        if outcome := outcome_line(self._incident):
            yield f"Outcome: {self.text(outcome)}"

    def _conclusion(self, report: Report) -> Iterator[str]:
        yield self.text(report["summary"])
        if report["cause"] and report["cause"] not in report["summary"]:
            yield f"Cause ({report['basis']}): {self.text(report['cause'])}"

    def confirmed_cause(self) -> Iterator[str]:
        verdicts = [(one.incident, f) for one in self._stories if (f := one.incident["feedback"])]
        if not verdicts:
            yield "Nobody has confirmed a cause yet."
        for incident, feedback in verdicts:
            judged = "an earlier report" if feedback.get("outdated") else "the report"
            judged += f" of {self._name(incident)}" if self._stories[1:] else ""
            verdict = "right" if feedback["correct"] else "wrong"
            yield self.text(f"{feedback['by']} marked {judged} {verdict}.")
            yield self.text(feedback["cause"] or "")

    def evidence(self) -> Iterator[str]:
        cited, gaps = (
            (self._report["citations"], self._report["unchecked"]) if self._report else ([], [])
        )
        found = [
            f"{f['source']}: {f['summary']}" for f in self._incident["findings"] if f["id"] in cited
        ]
        yield self._list([*found, *(f"Not checked: {gap}" for gap in gaps)]) or "None was cited."

    def timeline(self) -> Iterator[str]:
        rows = (f"| {_time(at)} | {self.text(what)} |" for at, what in sorted(self._moments()))
        yield "\n".join(["| When | What |", "|---|---|", *rows])
        unkept = sum(
            story.incident["alert_count"] - len(set(map(identity_of, story.firings)))
            for story in self._stories
        )
        if unkept > 0:
            yield f"Not listed: {counted(unkept, 'more alert')}, which Tocsin only counted."

    def _moments(self) -> Iterator[tuple[str, str]]:
        incident = self._incident
        opened = min(story.incident["created_at"] for story in self._stories)
        yield opened, "Tocsin opened the incident"
        for story in self._stories:
            yield from self._alert_moments(story)
            whose = f" ({self._name(story.incident)})" if self._stories[1:] else ""
            yield from ((at, what + whose) for at, what in self._decisions(story.incident))
        changes = {
            (f["change"]["at"], change_line(f["change"]))
            for f in incident["findings"]
            if "change" in f
        }
        yield from ((at, f"Change: {what}") for at, what in changes)
        diagnosis = self._report.get("diagnosis") if self._report else None
        if diagnosis and (since := diagnosis["since"]):
            yield since, f"Fault began: {fault_name(diagnosis)}"

    def _alert_moments(self, story: _Story) -> set[tuple[str, str]]:
        incident, moments = story.incident, set[tuple[str, str]]()
        called = "Question:" if incident["asked"] else "Alert:"
        labels = [one["labels"] for each in self._stories[:2] for one in each.firings]
        shared = {k: v for k, v in labels[0].items() if all(o.get(k) == v for o in labels)}
        for alert in story.firings:
            own = {k: v for k, v in alert["labels"].items() if shared.get(k) != v}
            words = [called, alert["title"], *self._mask.pairs(own)]
            moments.add((story.start_of(alert), " ".join(words)))
        for event in (one for one in story.events if one["type"] in _ALERT_EVENTS):
            in_outage = f"{_OUTAGE_EVENTS[event['type']]}: {self._name(incident)}"
            is_outage = self._stories[1:] or self._leader
            moments.add((event["at"], in_outage if is_outage else _ALERT_EVENTS[event["type"]]))
        return moments

    def _decisions(self, incident: Incident) -> Iterator[tuple[str, str]]:
        for review in incident["reviews"]:
            if decision := review.get("decision"):
                said = [decision_sentence(review, incident), decision.get("comment")]
                yield decision["at"], ": ".join(filter(None, said))
        for action in filter(lambda one: one["tries"], incident["actions"]):
            title, by = action_title(action["proposal"], incident), action["decided_by"]
            yield action["at"], f"Action {title}, approved by {by}: {action['status']}"

    def _name(self, incident: Incident) -> str:
        own = namesake_labels(incident, (story.incident for story in self._stories))
        return " ".join([incident["title"], *self._mask.pairs(own)])

    def _list(self, items: Iterable[str]) -> str:
        return "\n".join(f"- {self.text(item)}" for item in items if item)


def _time(stamp: str) -> str:
    return stamp[:19].replace("T", " ")
