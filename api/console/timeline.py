"""Folds an incident's events into the lines of its timeline."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from api.console.wording import duration, sentence
from domain.clock import millis_of_stamp
from domain.decision_wording import action_title, decision_heading, decision_subject
from domain.incidents import Incident
from domain.reviews import Review
from observability.figures import money

Event = dict[str, Any]
StepState = Literal["running", "finished", "paused", "failed", "cut off"]

_STEP_ENDS: dict[str, StepState] = {
    "node_finished": "finished",
    "node_paused": "paused",
    "node_failed": "failed",
}
_STATUS_TONES = {"completed": "good", "failed": "bad", "waiting": "warn"}
_NOTES = {
    "alerts_resolved": ("Alerts resolved", "good"),
    "review_asked": ("Asked for a decision", "warn"),
    "cancel_asked": ("Cancel requested", "plain"),
    "resolve_asked": ("Resolve requested", "plain"),
    "retry_asked": ("Retry requested", "plain"),
    "resend_asked": ("Resend requested", "plain"),
    "message": ("Follow-up", "plain"),
    "second_look": ("Second look", "plain"),
    "propose_again": ("Action proposed again", "plain"),
    "outage_joined": ("Joined an outage", "plain"),
    "outage_grew": ("Another incident joined this outage", "plain"),
    "outage_left": ("Left its outage", "plain"),
    "outage_led": ("Now leads its outage", "plain"),
    "detach_asked": ("Taken out of its outage", "plain"),
}


@dataclass
class Line:
    id: int
    at: str
    # A step is a node, a call is made within one, and a note is anything else.
    kind: Literal["step", "call", "note"]
    text: str
    tone: str = "plain"
    detail: str = ""
    millis: float | None = None
    worker: str | None = None
    state: StepState | None = None


class Timeline:
    def __init__(self, events: Iterable[Event], incident: Incident | None = None) -> None:
        self._decided: dict[str, Review] = {}
        # Of actions, by their own ids and by those of their reviews.
        self._titles: dict[str, str] = {}
        if incident:
            self._decided = {one["id"]: one for one in incident["reviews"] if "decision" in one}
            self._titles = {
                **{name: decision_subject(one, incident) for name, one in self._decided.items()},
                **{a["id"]: action_title(a["proposal"], incident) for a in incident["actions"]},
            }
        self.lines: list[Line] = []
        self._running: list[Line] = []
        self._loss: Event | None = None
        for event in events:
            self._take(event)

    @property
    def steps(self) -> list[Line]:
        return [line for line in self.lines if line.kind == "step"]

    @property
    def longest(self) -> float:
        return max((line.millis or 0 for line in self.lines), default=0)

    def _take(self, event: Event) -> None:
        match event["type"]:
            case "node_started":
                self._running.append(line := self._add(event, "step", event["node"], "accent"))
                line.state = "running"
            case "node_finished" | "node_paused" | "node_failed":
                self._end_step(event)
            case "model_call":
                tone = "bad" if event.get("error") or event["state"] == "lost" else event["tier"]
                self._add(event, "call", f"model {event['model']}", tone, _spending(event))
            case "tool_call":
                detail = " · ".join(filter(None, [event["arguments"], event.get("error")]))
                self._add(event, "call", event["tool"], "bad" if event.get("error") else "", detail)
            case "route":
                verb = "Escalated to" if event["escalation"] else "Route:"
                self._add(event, "note", f"{verb} {event['route']}", event["route"])
            case "action":
                outcome = event["status"].replace("_", " ")
                title = self._titles.get(event.get("action_id", ""), event["name"])
                is_called = "by" in event and event["status"] != "not_approved"
                detail = f"approved by {event['by']}" if is_called else ""
                self._add(event, "note", f"{title}: {outcome}", event["status"], detail)
            case "review_decided" if review := self._decided.get(event["review_id"]):
                about = self._titles.get(review["id"], "")
                self._add(event, "note", decision_heading(review), "plain", about)
            case "notified" | "not_notified":
                verb, tone = ("Could not send", "bad") if "error" in event else ("Sent", "plain")
                detail = ": ".join(filter(None, [event["destination"], event.get("error")]))
                self._add(event, "note", f"{verb} the {event['kind']} notice", tone, detail)
            case "outcome":
                self._add(event, "note", f"Outcome: {event['verdict'].replace('_', ' ')}", "plain")
            case "status":
                self._change_status(event)
            case "worker_lost":
                self._cut_off()
                self._loss = event
                how = "went silent" if event["reason"] == "silent" else "was lost"
                self._add(event, "note", f"Worker {how}", "bad", event["worker"])
            case _:
                self._note(event)

    def _add(
        self,
        event: Event,
        kind: Literal["step", "call", "note"],
        text: str,
        tone: str,
        detail: str = "",
    ) -> Line:
        line = Line(event["id"], event["at"], kind, text, tone, detail, event.get("ms"))
        line.worker = None if kind == "note" else event.get("worker")
        self.lines.insert(self._place_of(line), line)
        return line

    def _place_of(self, line: Line) -> int:
        """Gatherers run side by side. Each keeps its own steps, such as `data_trace`, under it."""
        owner = line.text.partition("_")[0]
        if line.kind == "step" and any(step.text == owner for step in self._running):
            for place in range(len(self.lines), 0, -1):
                if self.lines[place - 1].text.partition("_")[0] == owner:
                    return place
        return len(self.lines)

    def _end_step(self, event: Event) -> None:
        line = next((line for line in self._running if line.text == event["node"]), None)
        if line:
            self._running.remove(line)
        else:
            line = self._add(event, "step", event["node"], "")
        line.state = _STEP_ENDS[event["type"]]
        line.tone = {"failed": "bad", "paused": "warn"}.get(line.state, "plain")
        line.millis, line.detail = event["ms"], event.get("error", "")

    def _change_status(self, event: Event) -> None:
        self._cut_off()
        status = event["status"]
        if status == "running":
            worker = event["worker"]
            if loss := self._loss:
                since, what = millis_of_stamp(loss["at"]), "the loss was noticed"
                if "last_seen" in loss:
                    since, what = loss["last_seen"], "its last sign of life"
                gap = duration(millis_of_stamp(event["at"]) - since)
                self._add(event, "note", f"Taken over {gap} after {what}", "good", worker)
            else:
                self._add(event, "note", "Picked up", "accent", worker)
            self._loss = None
        elif not (status == "queued" and self._loss):
            self._add(event, "note", sentence(status), _STATUS_TONES.get(status, "plain"))

    def _cut_off(self) -> None:
        """A step cannot outlive its worker's claim."""
        for line in self._running:
            line.state, line.tone = "cut off", "bad"
        self._running.clear()

    def _note(self, event: Event) -> None:
        """Also words a type of event that this release does not know."""
        kind = event["type"]
        text, tone = _NOTES.get(kind, (sentence(kind.replace("_", " ")), "plain"))
        told = {"id", "at", "type", "by", "ms", "review_id", "decision", "worker", "correct"}
        told |= {"leader", "member"}
        if kind == "feedback":
            text = "Marked correct" if event.get("correct") else "Marked wrong"
        if event.get("by") not in (None, "tocsin"):
            text += f" by {event['by']}"
        facts = (f"{name.replace('_', ' ')} {event[name]}" for name in sorted(event.keys() - told))
        self._add(event, "note", text, "bad" if event.get("error") else tone, " · ".join(facts))


def _spending(call: Event) -> str:
    if call["state"] == "lost":
        return "cut off before it answered; cost unknown"
    parts = []
    if "input_tokens" in call:
        parts.append(f"{call['input_tokens']:,} in, {call.get('output_tokens', 0):,} out")
    if parts or call.get("cost_usd"):
        parts.append(money(call.get("cost_usd")))
    return " · ".join(filter(None, [*parts, call.get("error")]))
