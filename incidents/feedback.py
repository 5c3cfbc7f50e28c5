"""A person's verdict on a report, and the cause that it confirms."""

import re

from domain.clock import stamp
from domain.errors import Conflict, NotFound
from domain.incidents import ENDED, ConfirmedCause, Feedback, Incident
from domain.limits import usual_name
from evidence.history.past_causes import MATCHED_LABELS, terms_of
from incidents.stores import IncidentStores
from infra.store.causes import Causes
from infra.store.rollups import count_feedback

# A cause is often pasted from a terminal, colours and all.
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f]")


async def give_feedback(
    stores: IncidentStores, incident_id: str, *, correct: bool, cause: str | None, by: str
) -> Feedback:
    """Replaces any earlier feedback on the incident, and the cause that it confirmed."""
    incident = await stores.incidents.get(incident_id)
    if incident["report"] is None and incident["status"] not in ENDED:
        raise Conflict(f"the incident is {incident['status']} and has no report to judge yet")
    cause = stores.settings.alert_mask.text(_CONTROLS.sub("", cause or "")).strip() or None
    feedback = Feedback(correct=correct, cause=cause, by=by, at=stamp())
    confirmed = _confirmed(incident, feedback, stores)
    terms = terms_of(incident["title"], incident["labels"]) if confirmed else []
    causes = Causes(stores.database, stores.settings)
    await causes.record(incident_id, feedback, confirmed, terms, incident["report"])
    await count_feedback(stores.database, incident_id)
    return feedback


async def forget_cause(stores: IncidentStores, incident_id: str) -> None:
    if not await Causes(stores.database, stores.settings).forget(incident_id):
        raise NotFound(f"no cause is kept for incident {incident_id}; it may have expired")


def known_cause(incident: Incident) -> str | None:
    """The cause that a person gave, or that of a report which a person marked right."""
    if not (feedback := incident["feedback"]):
        return None
    stands = feedback["correct"] and not feedback.get("outdated")
    return feedback["cause"] or (_reported_cause(incident) if stands else None)


def _reported_cause(incident: Incident) -> str | None:
    return incident["report"]["cause"] if incident["report"] else None


def _confirmed(
    incident: Incident, feedback: Feedback, stores: IncidentStores
) -> ConfirmedCause | None:
    if not (cause := known_cause(incident | {"feedback": feedback})):
        return None
    reported = _reported_cause(incident)
    diagnosis = incident["report"].get("diagnosis") if incident["report"] else None
    mistaken = not feedback["correct"] and reported != cause
    # It is kept for long and shown on other incidents.
    mask = stores.settings.mask
    # Those by which access goes say who may see it.
    kept = MATCHED_LABELS.union(*stores.settings.access_matches)
    labels = incident["labels"].items()
    return ConfirmedCause(
        incident_id=incident["id"],
        title=mask(incident["title"])[:500],
        labels={name: mask(value)[:200] for name, value in labels if usual_name(name) in kept},
        cause=mask(cause),
        mistaken_for=reported if mistaken else None,
        mistaken_component=diagnosis["component"] if mistaken and diagnosis else None,
        by=feedback["by"],
        at=feedback["at"],
    )
