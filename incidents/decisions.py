"""What people do to an incident: decide, ask, resolve, retry, cancel, resend."""

from typing import Any, Literal, cast

from domain.errors import BadInput, Conflict, NotFound
from domain.incidents import Incident, has_resolved
from domain.reports import Suggestion
from domain.reviews import Decision, ReportEdit, Review, Verdict, edited_arguments
from graphs.proposals import edited, propose
from incidents.stores import IncidentStores
from infra.store import outbox


async def decide(
    stores: IncidentStores,
    incident_id: str,
    review_id: str,
    verdict: Verdict,
    *,
    by: str,
    comment: str | None = None,
    arguments: dict[str, Any] | None = None,
    without: list[str] | None = None,
    report: ReportEdit | None = None,
    outcome: Literal["succeeded", "failed"] | None = None,
) -> Decision:
    """Answer one review. A repeat of the standing decision is fine; any other is a `Conflict`."""
    incident = await stores.incidents.get(incident_id)
    review = next((one for one in incident["reviews"] if one["id"] == review_id), None)
    if review is None:
        raise NotFound(f"incident {incident_id} has no review {review_id[:40]!r}")
    parts: dict[str, Any] = {
        "comment": comment or None,
        "arguments": arguments,
        "report": report or None,
    }
    parts |= {"without": without or None, "outcome": outcome}
    given = {name: value for name, value in parts.items() if value is not None}
    given = stores.settings.alert_mask(given)
    if "decision" not in review:
        _check(stores, incident, review, verdict, given)

    limit = {"limit": stores.limit} if stores.limit and verdict == "request_info" else {}
    standing = await stores.inputs.decide(incident_id, review_id, verdict, by, given | limit)
    stores.wakeups.soon()
    if standing is None:
        raise NotFound(f"incident {incident_id} has expired")
    # Agreeing in silence loses nothing, but a comment that is not stored must not seem to be.
    parts_that_count = {"arguments", "without", "report", "outcome", *given}
    if standing["decision"] != verdict or any(
        standing.get(part) != given.get(part) for part in parts_that_count
    ):
        lost = "; your comment was not stored" * (
            given.get("comment") not in (None, standing.get("comment"))
        )
        raise Conflict(
            f"this review is closed: {standing['decision']}, by {standing['by']}, "
            f"at {standing['at']}{lost}"
        )
    return standing


def _check(
    stores: IncidentStores,
    incident: Incident,
    review: Review,
    verdict: Verdict,
    given: dict[str, Any],
) -> None:
    if review["kind"] == "breakpoint" and verdict != "approve":
        raise BadInput("decision: a pause is ended by approve, or by cancelling the incident")
    if "outcome" in given and (review["kind"], verdict) != ("unknown_outcome", "reject"):
        raise BadInput("outcome: only an unknown outcome can be settled, with the decision reject")
    if "summary" in given.get("report", ()) and not given["report"]["summary"].strip():
        raise BadInput("report.summary: a report needs a summary")
    edits = given.keys() - {"comment", "outcome"}
    if verdict == "edit" and not edits:
        raise BadInput("decision: an edit needs arguments or report")
    if verdict == "reject":
        edits -= {"report"}  # a no to the action, with the reason why the report misled
    if verdict != "edit" and edits:
        raise BadInput(f"{min(edits)}: only the decision edit takes changes")
    if verdict == "request_info":
        if "comment" not in given:
            raise BadInput("comment: say what more should be found out")
        made = [one.get("decision", {}).get("decision") for one in incident["reviews"]]
        if made.count("request_info") >= stores.settings.review.max_requests:
            raise Conflict("no more information can be asked for here: approve or reject")
    if given.keys() & {"arguments", "without"}:
        if (action := review["action"]) is None:
            raise BadInput("arguments: this review has no action")
        arguments = edited_arguments(action, cast(Decision, given)) or {}
        edited(stores.settings, action, arguments)


async def ask(stores: IncidentStores, incident_id: str, text: str, *, by: str) -> None:
    await stores.arrivals.room.require()
    text = stores.settings.alert_mask.text(text)
    _raise_unless_added(await stores.inputs.add_message(incident_id, text, by, stores.limit))
    stores.wakeups.soon()


async def propose_again(
    stores: IncidentStores, incident_id: str, action_id: str, *, by: str
) -> None:
    """Have an action that did not succeed put to a person once more."""
    incident = await stores.incidents.get(incident_id)
    action = next((one for one in incident["actions"] if one["id"] == action_id), None)
    if action is None:
        raise NotFound(f"incident {incident_id} has no action {action_id[:80]!r}")
    if action["status"] == "succeeded":
        raise Conflict(f"{action['name']} has succeeded")
    if incident["status"] != "completed":
        raise Conflict(f"the incident is {incident['status']}; this needs it to be completed")
    if has_resolved(incident, action):
        raise Conflict(f"the alert for which {action['name']} was proposed has resolved")
    labels = action["proposal"]["labels"]
    suggestion = Suggestion(name=action["name"], arguments=action["arguments"])
    propose(stores.settings, suggestion, None, labels)
    _raise_unless_added(await stores.inputs.propose_again(incident_id, action_id, by))
    stores.wakeups.soon()


async def detach(stores: IncidentStores, incident_id: str, *, by: str) -> None:
    if await stores.inputs.detach(incident_id, by):
        raise Conflict("the incident is part of no outage")
    stores.wakeups.soon()


def _raise_unless_added(refusal: str | None) -> None:
    if refusal == "full":
        raise Conflict("this incident can take no more follow-ups; ask in a new one")
    if refusal == "waiting":
        raise Conflict("the incident is waiting for a review; ask there, with request_info")
    if refusal:
        raise Conflict(f"the incident is {refusal}; retry it first")


async def resolve(stores: IncidentStores, incident_id: str, *, by: str) -> None:
    await stores.inputs.resolve(incident_id, by)
    stores.wakeups.soon()


async def retry(stores: IncidentStores, incident_id: str, *, by: str) -> None:
    if status := await stores.inputs.retry(incident_id, by):
        raise Conflict(f"the incident is {status}; only a failed or cancelled one can be retried")
    stores.wakeups.soon()


async def cancel(stores: IncidentStores, incident_id: str, *, by: str) -> None:
    if status := await stores.inputs.cancel(incident_id, by):
        raise Conflict(f"the incident has already {status}")


async def resend(stores: IncidentStores, incident_id: str, *, by: str) -> None:
    record = await stores.incidents.record(incident_id)
    if not await outbox.resend(stores.database, stores.settings, record.id, by):
        raise Conflict("no notification of this incident has failed for a destination that is set")
