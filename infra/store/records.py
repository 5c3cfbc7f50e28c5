"""Turns what Redis holds of an incident into the domain's shapes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import orjson

from domain.alerts import Alert, AlertStatus, Severity
from domain.clock import stamp_of_millis
from domain.errors import IncompatibleStore
from domain.incidents import Delivery, Incident, Status, Subject
from domain.reviews import ActionRecord, Decision, Review
from domain.usage import MEASURES, usage_of
from infra.store.keys import FORMAT

# State fields that are copied into the incident's hash with the checkpoint that changes them.
# Once its checkpoints are shed, follow-ups and forks start from these.
PUBLISHED = frozenset(
    {
        *(
            "turn",
            "risk",
            "variant",
            "findings",
            "dependencies",
            "route",
            "final_route",
            "decisions",
        ),
        *("unchecked", "report", "actions", "messages"),
    }
)


def pairs(flat: Sequence[bytes]) -> dict[str, bytes]:
    """A hash as a script returns it."""
    return {name.decode(): value for name, value in zip(flat[::2], flat[1::2], strict=True)}


class Record:
    """The hash of one incident, and its first alerts."""

    def __init__(self, incident_id: str, fields: Sequence[bytes], samples: Iterable[bytes]) -> None:
        self.id = incident_id
        self._fields = pairs(fields)
        if (stored := self.count("format")) > FORMAT:
            raise IncompatibleStore(
                f"incident {incident_id} is stored in format {stored}, and this Tocsin reads "
                f"format {FORMAT} and older: upgrade Tocsin"
            )
        self.alerts: list[Alert] = [orjson.loads(sample)[1] for sample in samples]

    def text(self, name: str) -> str:
        return self._fields.get(name, b"").decode()

    def count(self, name: str) -> int:
        return int(self._fields.get(name, 0))

    def json(self, name: str) -> Any:
        return orjson.loads(self._fields.get(name, b"null"))

    def time(self, name: str) -> str | None:
        return stamp_of_millis(self.count(name)) if name in self._fields else None

    def published(self) -> dict[str, Any]:
        return {name: self.json(name) for name in PUBLISHED & self._fields.keys()}

    def subject(self) -> Subject:
        first = self.alerts[0]
        return Subject(
            incident_id=self.id,
            title=first["title"],
            description=first["description"],
            severity=cast(Severity, self.text("severity")),
            labels=first["labels"],
            started_at=first.get("starts_at") or stamp_of_millis(self.count("created_at")),
            alert_count=self.count("alert_count"),
            alerts=self.alerts,
            asked=bool(self.count("asked")),
        )

    def incident(
        self,
        standings: Sequence[bytes | None],
        reviews: Mapping[str, Review],
        linked: list[str],
        deliveries: list[Delivery],
    ) -> Incident:
        first, status = self.alerts[0], cast(Status, self.text("status"))
        alerts = [
            cast(Alert, {**alert, "status": orjson.loads(standing)["status"]})
            if standing
            else alert
            for alert, standing in zip(self.alerts, standings, strict=True)
        ]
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
            repeats=self.count("repeats"),
            alerts=alerts,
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
            messages=self.json("messages") or [],
            usage=usage_of({name: self.count(name) for name in MEASURES}),
            variant=self.json("variant"),
            forked_from=self.json("forked_from"),
            linked=linked,
            feedback=self.json("feedback"),
            deliveries=deliveries,
        )

    def _actions(self) -> list[ActionRecord]:
        actions: list[ActionRecord] = self.json("actions") or []
        for action in actions:
            if action["status"] in ("succeeded", "unknown"):
                action["alert_cleared"] = (self.time("resolved_at") or "") >= action["at"]
        return actions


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
