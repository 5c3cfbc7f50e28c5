"""Links an incident to the open ones that have the same suspect."""

from collections.abc import Mapping

from domain.findings import Evidence
from domain.wording import counted
from evidence.findings import finding, merged
from infra.settings import Settings
from infra.store.links import link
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
