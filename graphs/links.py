"""Links an incident to the open ones that have the same suspect, or the same diagnosis."""

from collections.abc import Mapping, Sequence
from typing import cast

from domain.alerts import digest_of
from domain.diagnosis import Claim
from domain.findings import Evidence
from domain.incidents import Subject
from domain.names import key_of
from domain.places import LEVELS, Place, level_of, values_in
from domain.wording import counted
from evidence.findings import finding, merged
from infra.settings import Settings
from infra.store.links import join_outage, link
from infra.store.run import Run


async def link_by_suspect(
    run: Run,
    settings: Settings,
    suspect: str,
    labels: Mapping[str, str],
    place: Place | None = None,
) -> Evidence:
    """`place` is the suspect's own, where that is known."""
    name = _name_of(suspect, place, labels, settings.incidents.outage_scope)
    others = await link(run, name, settings.incidents.stale_after)
    if not others:
        return merged()
    summary = f"{suspect} is also the suspect of {counted(len(others), 'other open incident')}."
    found = finding("incidents", "linked", "context", summary, {"service": suspect, "ids": others})
    return Evidence(findings=[found], unchecked=[])


async def outage_leader(
    run: Run, settings: Settings, subject: Subject, cause: Claim | None, place: Place | None = None
) -> str | None:
    """The incident that leads the outage which this one is now a part of, if any."""
    diagnosis = None
    if cause and not subject["asked"]:
        scope = settings.incidents.outage_scope
        if cause["kind"].startswith(("node_", "scheduler_")):
            # A node serves every namespace.
            scope = tuple(name for name in scope if level_of(name) != "namespace")
            place = (place or {}) | {"namespace": ""}
        name = _name_of(cause["component"], place, subject["labels"], scope)
        diagnosis = digest_of([name, cause["kind"]])
    return await join_outage(run, settings, diagnosis)


def _name_of(
    component: str | None, place: Place | None, labels: Mapping[str, str], scope: Sequence[str]
) -> str:
    """Equal for alerts of one place that blame one thing, which by default is in their place."""
    alerted = values_in(labels, scope)
    own = alerted | values_in(cast(Mapping[str, str], place or {}), LEVELS)
    return digest_of([alerted, sorted(own.items()), key_of(component)])
