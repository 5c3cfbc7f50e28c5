"""Links an incident to the open ones that have the same suspect, or the same diagnosis."""

from collections.abc import Mapping

from domain.alerts import digest_of
from domain.diagnosis import Claim
from domain.findings import Evidence
from domain.incidents import Subject
from domain.names import key_of
from domain.wording import counted
from evidence.findings import finding, merged
from infra.settings import Settings
from infra.store.links import join_outage, link
from infra.store.run import Run


async def link_by_suspect(
    run: Run, settings: Settings, suspect: str, labels: Mapping[str, str]
) -> Evidence:
    names = settings.prometheus.scope_labels if settings.prometheus else ()
    place = [labels.get(name, "") for name in names]
    others = await link(run, "/".join([*place, suspect]), settings.incidents.stale_after)
    if not others:
        return merged()
    summary = f"{suspect} is also the suspect of {counted(len(others), 'other open incident')}."
    found = finding("incidents", "linked", "context", summary, {"service": suspect, "ids": others})
    return Evidence(findings=[found], unchecked=[])


async def outage_leader(
    run: Run, settings: Settings, subject: Subject, cause: Claim | None
) -> str | None:
    """The incident that leads the outage which this one is now a part of, if any."""
    diagnosis = None
    if cause and not subject["asked"]:
        names = {*settings.incidents.outage_scope}
        if cause["kind"].startswith(("node_", "scheduler_")):
            names -= {"namespace"}  # a node serves them all
        scope = [subject["labels"].get(name, "") for name in sorted(names)]
        diagnosis = digest_of([scope, key_of(cause["component"]), cause["kind"]])
    return await join_outage(run, settings, diagnosis)
