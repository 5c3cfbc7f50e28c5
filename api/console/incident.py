"""One incident, and its history."""

from typing import Annotated

from fastapi import Query, Request, Response

from api.console.diagram import NODES, diagram_of
from api.console.exhibits import finding_views
from api.console.pages import Reader, page_router, render
from api.console.timeline import Event, Timeline
from api.console.wording import is_look_due
from api.dependencies import StoresDep
from domain.alerts import SEVERITIES, digest_of
from domain.clock import millis_of_stamp
from domain.findings import current
from domain.incidents import Incident, has_resolved
from domain.names import key_of
from domain.reports import ROUTES
from domain.reviews import edited_arguments, what_is_asked
from incidents.checkpoints import checkpoints
from infra.store.list_rows import ListRows
from infra.store.presence import roll_call
from infra.store.terms import matches

_MOST_LINKED = 10
_MOST_MEMBERS = 20

router = page_router()


@router.get("/incidents/{incident_id}")
async def incident_page(
    request: Request,
    _: Reader,
    stores: StoresDep,
    incident_id: str,
    q: Annotated[str, Query(max_length=200)] = "",
    is_whole: Annotated[bool, Query(alias="all")] = False,
) -> Response:
    """`q` is the search that led here, and `all` shows every member and every alert kept."""
    # Events first: the browser streams from the last one, so the rest must be no older than it.
    events = await stores.incidents.all_events(incident_id)
    incident = await stores.incidents.get(incident_id)
    record = await stores.incidents.record(incident_id)
    timeline = Timeline(events, incident)
    rows = ListRows(stores.database, stores.incidents)
    parts = await rows.parts(incident_id) if incident["members"] else []
    members = [one for one in parts if one.id != incident_id]
    outage = [*filter(None, [incident["part_of"]]), *(one.id for one in members)]
    linked = [other for other in incident["linked"] if other not in outage][-_MOST_LINKED:]
    outage = outage if is_whole else outage[:_MOST_MEMBERS]
    kept = record.alerts(stores.limit)
    hits = [one for one in kept if q.strip() and matches(q, one["title"], one["labels"])]
    rest = [one for one in (kept if is_whole else incident["alerts"]) if one not in hits]
    jaeger, review = stores.settings.jaeger_url, incident["review"]
    verdicts = [one.get("decision", {}).get("decision") for one in incident["reviews"]]
    follow_ups = sum(event["type"] in ("message", "propose_again") for event in events)
    return render(
        request,
        "incident.html",
        incident=incident,
        findings=finding_views(incident),
        timeline=timeline,
        diagram=diagram_of(timeline.steps),
        last_event=len(events),
        time_to_report=_time_to_report(incident["created_at"], events),
        linked=await stores.incidents.get_many(linked) if linked else [],
        outage=await stores.incidents.get_many(outage) if outage else [],
        # What is typed for a review is kept while the same thing is asked, and for nothing else.
        review_key=review and digest_of(what_is_asked(review)),
        may_request=verdicts.count("request_info") < stores.settings.review.max_requests,
        may_follow_up=follow_ups < stores.settings.incidents.max_messages,
        edited_arguments=edited_arguments,
        has_resolved=has_resolved,
        trace_url=jaeger and f"{jaeger.rstrip('/')}/trace/{incident['trace_id']}",
        workers=sum((await roll_call(stores.database)).values()),
        dry_run=stores.settings.dry_run,
        editable=[name for name, action in stores.settings.actions.items() if action.parameters],
        graph_nodes=NODES,
        firing_members=sum(bool(one.firing) for one in members),
        alerts=[*hits, *rest],
        kept_alerts=len(kept),
        search=q.strip(),
        hits=len(hits),
        is_unchanged=_is_unchanged(incident),
        is_look_due=is_look_due(record),
    )


@router.get("/incidents/{incident_id}/history")
async def history_page(
    request: Request, _: Reader, stores: StoresDep, incident_id: str
) -> Response:
    steps = await checkpoints(stores, incident_id)
    seed = (await stores.incidents.record(incident_id)).json("seed")
    return render(
        request,
        "history.html",
        incident=await stores.incidents.get(incident_id),
        steps=steps,
        gathered=next((step["id"] for step in steps if "route_model" in step["next"]), None),
        routes=ROUTES,
        is_forced=bool(seed and seed["values"].get("forced_route")),
        severities=SEVERITIES[::-1],
    )


def _is_unchanged(incident: Incident) -> bool:
    """Whether changes were looked for, and none of the blamed component was found."""
    report = incident["report"]
    if not report or not (diagnosis := report.get("diagnosis")) or not diagnosis["component"]:
        return False
    changed = (
        one["change"]["component"] for one in current(incident["findings"]) if "change" in one
    )
    is_unread = any(gap.startswith("changes:") for gap in report["unchecked"])
    return not is_unread and key_of(diagnosis["component"]) not in map(key_of, changed)


def _time_to_report(opened_at: str, events: list[Event]) -> int | None:
    for event in events:
        if event["type"] == "node_finished" and event["node"] in ("draft", "report"):
            return max(millis_of_stamp(event["at"]) - millis_of_stamp(opened_at), 0)
    return None
