"""Time travel: an incident's checkpoints, and new incidents forked from them."""

from typing import Any, Literal

import orjson
from typing_extensions import TypedDict

from domain.alerts import Severity
from domain.errors import Conflict, Forbidden, NotFound
from domain.findings import Finding
from domain.incidents import ForkOrigin
from domain.reports import Route
from evidence.confinement import limited
from graphs.fork_state import Seed, seed_from
from incidents.admitting import limit_field
from incidents.intake import plan_opening
from incidents.stores import IncidentStores
from infra.checkpoints.saver import saver_for
from infra.store.journal import Journal
from infra.store.records import Record

_NEXT = "branch:to:"


class Step(TypedDict):
    """One checkpoint."""

    id: str
    step: int
    at: str
    # The nodes whose results it holds, and those due after it.
    nodes: list[str]
    next: list[str]
    # The state fields that differ from the checkpoint before, with their new values.
    changed: dict[str, Any]


class Changes(TypedDict, total=False):
    # auto: as the router decides, even where the origin's route was set.
    route: Route | Literal["auto"]
    variant: str | None
    severity: Severity
    title: str
    description: str
    # Added to the incident's labels.
    labels: dict[str, str]
    # In place of the findings.
    findings: list[Finding]


async def checkpoints(stores: IncidentStores, incident_id: str) -> list[Step]:
    """Oldest first. Empty once the incident has shed them."""
    return [step for step, _ in await _steps(stores, await stores.incidents.record(incident_id))]


async def fork(
    stores: IncidentStores,
    incident_id: str,
    checkpoint_id: str | None = None,
    *,
    changes: Changes | None = None,
    by: str,
    listed: bool = True,
    effects: bool = False,
) -> str:
    """Open a new incident from a checkpoint, by default from the gathered evidence."""
    record = await stores.incidents.record(incident_id)
    if stores.limit and {"labels", "findings"} & {*(changes or ())}:
        raise Forbidden(
            "changes: labels and findings say where to look, and your access is limited"
        )
    values, after = await _starting_point(stores, record, checkpoint_id)
    changes = stores.settings.alert_mask(changes or Changes())
    seed = seed_from(stores.settings, values, after, changes, effects=effects)
    subject = seed["values"]["subject"]
    subject |= limited(subject, stores.limit)
    first = subject["alerts"][0] | {key: subject[key] for key in ("title", "description", "labels")}
    first["severity"] = subject["severity"]

    fields = {
        "seed": orjson.dumps(seed).decode(),
        "forked_from": orjson.dumps(
            ForkOrigin(incident_id=incident_id, checkpoint_id=checkpoint_id)
        ).decode(),
        "forked_by": by,
        **limit_field(stores.limit or record.json("limit")),
        "alert_count": str(subject["alert_count"]),
        "asked": str(int(subject["asked"])),
        **({} if effects else {"quiet": "1"}),
        **({} if listed else {"unlisted": "1"}),
    }
    opening, root = plan_opening(stores.settings, first, "fork", fields, listed=listed)
    await stores.arrivals.store_fork(opening, [first, *subject["alerts"][1:]])
    root.end()
    stores.wakeups.soon()
    return opening.id


async def _starting_point(
    stores: IncidentStores, record: Record, checkpoint_id: str | None
) -> tuple[dict[str, Any], str | None]:
    """A state, and the node that wrote it."""
    for step, values in await _steps(stores, record):
        if step["id"] == checkpoint_id or (not checkpoint_id and "route_model" in step["next"]):
            return {"subject": record.subject(), **values}, next(reversed(step["nodes"]), None)
    if checkpoint_id:
        raise NotFound(
            f"checkpoint_id: incident {record.id} has no checkpoint {checkpoint_id[:40]!r}; "
            "a finished incident sheds them after retention.checkpoints"
        )
    published = record.published()
    if "route" not in published:
        raise Conflict("the incident has not gathered its evidence yet")
    return {"subject": record.subject(), **published}, "gathered"


async def _steps(stores: IncidentStores, record: Record) -> list[tuple[Step, dict[str, Any]]]:
    saver = saver_for(await stores.bodies(), await Journal.read(stores.database, record.id))
    place = {"thread_id": record.id, "checkpoint_ns": ""}
    found = [one async for one in saver.alist({"configurable": place})]
    seed: Seed | None = record.json("seed")
    nodes = [seed["after"]] if seed and seed["after"] else []
    steps: list[tuple[Step, dict[str, Any]]] = []
    before: dict[str, Any] = {}
    for saved in reversed(found):
        channels = saved.checkpoint["channel_values"]
        values = {name: value for name, value in channels.items() if name.isidentifier()}
        # A turn's input waits in a channel of its own for one step.
        values = values | (values.get("__start__") or {})
        values = {name: value for name, value in values.items() if not name.startswith("__")}
        nodes = values.pop("ran", nodes)
        step = Step(
            id=saved.checkpoint["id"],
            step=saved.metadata["step"],
            at=saved.checkpoint["ts"].replace("+00:00", "Z"),
            nodes=nodes,
            next=[name.removeprefix(_NEXT) for name in channels if name.startswith(_NEXT)],
            changed={name: value for name, value in values.items() if before.get(name) != value},
        )
        steps.append((step, values))
        nodes, before = step["next"], values
    return steps
