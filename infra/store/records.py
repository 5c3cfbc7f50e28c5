"""Turns what Redis holds of an incident into the domain's shapes."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast

import orjson

from domain.alerts import Alert, AlertStatus, Severity, digest_of
from domain.clock import stamp_of_millis
from domain.errors import IncompatibleStore
from domain.incidents import ENDED, Delivery, Feedback, Incident, Message, Outcome, Status, Subject
from domain.limits import Limit, is_within
from domain.reports import Report
from domain.reviews import ActionRecord, Decision, Review
from domain.usage import MEASURES, usage_of
from infra.store.kept_alerts import KeptAlerts
from infra.store.keys import FORMAT

# State fields that are copied into the incident's hash with the checkpoint that changes them.
# Once its checkpoints are shed, follow-ups and forks start from these.
PUBLISHED = frozenset(
    {
        *("turn", "risk", "variant", "findings", "dependencies", "look", "named", "candidates"),
        *("route", "final_route", "decisions", "unchecked", "report", "actions", "messages"),
    }
)

# The fields of an incident's hash that are read here. An absent one is "", 0 or None.
TextField = Literal[
    "status", "severity", "alert_status", "error", "review", "traceparent", "taken_from", "part_of",
    "forked_by", "lane",
]  # fmt: skip
TimeField = Literal["created_at", "updated_at", "ended_at", "resolved_at"]
CountField = Literal[
    "late_since",
    "format", "fence", "inputs", "alert_count", "firing", "repeats", "asked", "quiet", "cancel",
    "crashes", "errors", "running_ms", "created_at", "updated_at", "resolved_at", "sender_resolved",
]  # fmt: skip
JsonField = Literal[
    "turn", "risk", "variant", "findings", "route", "final_route", "decisions", "report", "actions",
    "messages", "seed", "forked_from", "feedback", "limit", "tally", "outcome",
]  # fmt: skip


def pairs(flat: Sequence[bytes]) -> dict[str, bytes]:
    """A hash as a script returns it."""
    return {name.decode(): value for name, value in zip(flat[::2], flat[1::2], strict=True)}


class Record:
    """The hash of one incident, and the alerts that it keeps."""

    def __init__(self, incident_id: str, fields: Sequence[bytes], alerts: Sequence[Any]) -> None:
        self.id = incident_id
        self._fields = pairs(fields)
        if (stored := self.count("format")) > FORMAT:
            raise IncompatibleStore(
                f"incident {incident_id} is stored in format {stored}, and this Tocsin reads "
                f"format {FORMAT} and older: upgrade Tocsin"
            )
        samples, standings, self._things, self._thing_count = alerts
        self._alerts = KeptAlerts(samples, standings, self.count("created_at"))

    def text(self, name: TextField) -> str:
        return self._fields.get(name, b"").decode()

    def count(self, name: CountField) -> int:
        return int(self._fields.get(name, 0))

    def json(self, name: JsonField) -> Any:
        return orjson.loads(self._fields.get(name, b"null"))

    def time(self, name: TimeField) -> str | None:
        return stamp_of_millis(int(self._fields[name])) if name in self._fields else None

    def published(self) -> dict[str, Any]:
        return {name: orjson.loads(self._fields[name]) for name in PUBLISHED & self._fields.keys()}

    def subject(self) -> Subject:
        first, alerts = self._alerts.lead.alert, self._alerts.for_subject()
        subject = Subject(
            incident_id=self.id,
            title=first["title"],
            description=first["description"],
            severity=first["severity"],
            labels=first["labels"],
            started_at=first.get("starts_at") or stamp_of_millis(self._alerts.lead.began),
            alert_count=self.count("alert_count"),
            firing_count=self._firing_count(),
            alerts=alerts,
            things=[thing.decode() for thing in self._things],
            thing_count=self._thing_count,
            asked=bool(self.count("asked")),
        )
        return subject | {"limit": limit} if (limit := self.json("limit")) else subject

    def alerts(self, limit: Limit | None) -> list[Alert]:
        """All that it keeps whole, in order of arrival."""
        return [one for one in self._alerts.all() if is_within(limit, one["labels"])]

    def firings(self, limit: Limit | None) -> list[Alert]:
        """The same, with the first firing too of one that has fired again."""
        return [one for one in self._alerts.firings if is_within(limit, one["labels"])]

    def is_within(self, limit: Limit | None) -> bool:
        """Whether every alert that it shows is, or it was opened under no wider a limit."""
        if limit is None or ((own := self.json("limit")) and all(one in limit for one in own)):
            return True
        alerts = (self._alerts.lead.alert, *self._alerts.for_readers())
        return all(is_within(limit, alert["labels"]) for alert in alerts)

    def incident(
        self,
        reviews: Mapping[str, Review],
        linked: list[str],
        members: list[str],
        deliveries: list[Delivery],
        later_turns: Sequence[bytes],
    ) -> Incident:
        first, status = self._alerts.lead.alert, cast(Status, self.text("status"))
        return Incident(
            id=self.id,
            title=first["title"],
            description=first["description"],
            labels=first["labels"],
            trace_id=self.text("traceparent").split("-")[1],
            created_at=stamp_of_millis(self.count("created_at")),
            updated_at=stamp_of_millis(self.count("updated_at")),
            ended_at=self.time("ended_at"),
            alert_count=self.count("alert_count"),
            firing_count=self._firing_count(),
            repeats=self.count("repeats"),
            alerts=self._alerts.for_readers(),
            severity=cast(Severity, self.text("severity")),
            status=status,
            error=self.text("error") or None,
            alert_status=cast(AlertStatus, self.text("alert_status")),
            resolved_at=self.time("resolved_at"),
            asked=bool(self.count("asked")),
            risk=self.json("risk"),
            route=self.json("route"),
            final_route=self.json("final_route"),
            decisions=self.json("decisions") or [],
            findings=self.json("findings") or [],
            report=self.json("report"),
            review=reviews.get(self.text("review")) if status == "waiting" else None,
            reviews=sorted(reviews.values(), key=lambda review: review["asked_at"]),
            actions=self._actions(),
            messages=self._messages(later_turns, is_at_work=status not in ENDED),
            usage=usage_of({name: int(self._fields.get(name, 0)) for name in MEASURES}),
            variant=self.json("variant"),
            forked_from=self.json("forked_from"),
            forked_by=self.text("forked_by") or None,
            linked=linked,
            part_of=self.text("part_of") or None,
            members=members,
            feedback=self._feedback(),
            outcome=self._outcome(),
            deliveries=deliveries,
        )

    def _firing_count(self) -> int:
        """A fork has no alerts of its own, and shows those of its origin."""
        if "firing" in self._fields or self.time("resolved_at"):
            return self.count("firing")
        return self.count("alert_count")

    def _messages(self, later_turns: Sequence[bytes], *, is_at_work: bool) -> list[Message]:
        messages: list[Message] = self.json("messages") or []
        taken, said = (self.json("turn") or {"number": 0}), {one["id"] for one in messages}
        asked = [
            taken,
            *(
                orjson.loads(t) | {"number": n}
                for n, t in enumerate(later_turns, taken["number"] + 1)
            ),
        ]
        for turn in asked:
            if turn.get("kind") == "message" and (name := f"turn-{turn['number']}") not in said:
                at = turn.get("at") or stamp_of_millis(self.count("updated_at"))
                messages.append(
                    Message(id=name, role="user", text=turn["text"], by=turn["by"], at=at)
                )
        for message in messages if is_at_work else ():
            if message["role"] == "user" and f"{message['id']}-answer" not in said:
                message["pending"] = True
        return messages

    def _feedback(self) -> Feedback | None:
        if not (stored := self.json("feedback")):
            return None
        judged = stored.pop("report", None)
        if judged and judged != conclusion_digest(self.json("report")):
            stored["outdated"] = True
        return cast(Feedback, stored)

    def _outcome(self) -> Outcome | None:
        if not (stored := self.json("outcome")):
            return None
        if stored["blamed"] != blame_digest(self.json("report")):
            return Outcome(verdict="unclear", reason="The diagnosis has changed since the resolve.")
        return Outcome(verdict=stored["verdict"], reason=stored["reason"])

    def _actions(self) -> list[ActionRecord]:
        actions: list[ActionRecord] = self.json("actions") or []
        for action in actions:
            status = self._alerts.statuses.get(action["proposal"]["alert"])
            if self.time("resolved_at"):
                status = "resolved"
            if status and action["status"] in ("succeeded", "unknown"):
                action["alert_cleared"] = status == "resolved"
        return actions


def conclusion_digest(report: Report | None) -> str:
    """Feedback is stored with this, to tell when the report that it judged has been replaced."""
    return digest_of(report and [report["summary"], report["cause"]])


def blame_digest(report: Report | None) -> str:
    """An outcome is stored with this, to tell when its diagnosis has been replaced."""
    diagnosis = report.get("diagnosis") if report else None
    return digest_of(diagnosis and [diagnosis["component"], diagnosis["kind"]])


def read_reviews(flat: Sequence[bytes]) -> dict[str, Review]:
    stored = pairs(flat)
    reviews: dict[str, Review] = {
        name: orjson.loads(value) for name, value in stored.items() if ":" not in name
    }
    for review_id, review in reviews.items():
        if decision := stored.get(f"{review_id}:decision"):
            review["decision"] = read_decision(decision)
    return reviews


def read_decision(stored: bytes) -> Decision:
    # What the person gave passes through Lua as text: cjson cannot tell [] from {}.
    decision = orjson.loads(stored)
    given = orjson.loads(decision.pop("given", "{}"))
    return cast(Decision, {**decision, **given, "at": stamp_of_millis(decision["at"])})
