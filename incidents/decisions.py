"""What people do to an incident: decide, ask, resolve, retry, cancel, resend."""

from typing import Any

from domain.errors import BadInput, Conflict, NotFound
from domain.incidents import Incident
from domain.reports import Suggestion
from domain.reviews import Decision, ReportEdit, Review, Verdict
from graphs.proposals import propose
from incidents.service import Service
from infra.store import outbox


async def decide(
    service: Service,
    incident_id: str,
    review_id: str,
    verdict: Verdict,
    *,
    by: str,
    comment: str | None = None,
    arguments: dict[str, Any] | None = None,
    report: ReportEdit | None = None,
) -> Decision:
    """Answer one review. A repeat of the standing decision is fine; any other is a `Conflict`."""
    incident = await service.catalogue.get(incident_id)
    review = next((one for one in incident["reviews"] if one["id"] == review_id), None)
    if review is None:
        raise NotFound(f"incident {incident_id} has no review {review_id[:40]!r}")
    parts = {"comment": comment or None, "arguments": arguments, "report": report or None}
    given = {name: value for name, value in parts.items() if value is not None}
    if "decision" not in review:
        _check(service, incident, review, verdict, given)

    standing = await service.inputs.decide(incident_id, review_id, verdict, by, given)
    service.wakeups.soon()
    if standing is None:
        raise NotFound(f"incident {incident_id} has expired")
    edits = ("arguments", "report")
    if standing["decision"] != verdict or any(standing.get(e) != given.get(e) for e in edits):
        raise Conflict(
            f"this review is closed: {standing['decision']}, by {standing['by']}, "
            f"at {standing['at']}"
        )
    return standing


def _check(
    service: Service, incident: Incident, review: Review, verdict: Verdict, given: dict[str, Any]
) -> None:
    if review["kind"] == "breakpoint" and verdict != "approve":
        raise BadInput("decision: a pause is ended by approve, or by cancelling the incident")
    edits = given.keys() - {"comment"}
    if verdict == "edit" and not edits:
        raise BadInput("decision: an edit needs arguments or report")
    if verdict != "edit" and edits:
        raise BadInput(f"{min(edits)}: only the decision edit takes changes")
    if verdict == "request_info":
        if "comment" not in given:
            raise BadInput("comment: say what more should be found out")
        made = [one.get("decision", {}).get("decision") for one in incident["reviews"]]
        if made.count("request_info") >= service.settings.review.max_requests:
            raise Conflict("this incident has had all of review.max_requests; approve or reject")
    if "arguments" in given:
        if (action := review["action"]) is None:
            raise BadInput("arguments: this review has no action")
        edited = Suggestion(name=action["name"], arguments=action["arguments"] | given["arguments"])
        propose(service.settings, edited, "model", incident["labels"])


async def ask(service: Service, incident_id: str, text: str, *, by: str) -> None:
    await service.arrivals.check_room()
    refusal = await service.inputs.add_message(incident_id, text, by)
    service.wakeups.soon()
    if refusal == "full":
        raise Conflict("this incident has had all of incidents.max_messages; open a new one")
    if refusal == "waiting":
        raise Conflict("the incident is waiting for a review; ask there, with request_info")
    if refusal:
        raise Conflict(f"the incident is {refusal}; retry it first")


async def resolve(service: Service, incident_id: str, *, by: str) -> None:
    await service.inputs.resolve(incident_id, by)
    service.wakeups.soon()


async def retry(service: Service, incident_id: str, *, by: str) -> None:
    if status := await service.inputs.retry(incident_id, by):
        raise Conflict(f"the incident is {status}; only a failed or cancelled one can be retried")
    service.wakeups.soon()


async def cancel(service: Service, incident_id: str, *, by: str) -> None:
    if status := await service.inputs.cancel(incident_id, by):
        raise Conflict(f"the incident has already {status}")


async def resend(service: Service, incident_id: str, *, by: str) -> None:
    record = await service.catalogue.record(incident_id)
    if not await outbox.resend(service.database, service.settings, record.id, by):
        raise Conflict("no notification of this incident has failed for a destination that is set")
