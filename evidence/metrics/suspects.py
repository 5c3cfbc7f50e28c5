"""Words a ranking as findings."""

from domain.findings import Finding, FindingKind
from evidence.findings import finding
from evidence.metrics.ranking import Ranking, Suspect
from evidence.metrics.series import Table, drawable

_MOST_REPORTED = 3


def worth_reporting(ranking: Ranking, is_tied: bool) -> list[Suspect]:
    """The first, and its close rivals. `is_tied` is false when nothing ties them to the alert."""
    suspects = ranking.suspects
    if not is_tied:
        # In a large system something always moves, which says little about a full disk.
        near = [s for s in suspects if ranking.related is None or s.service in ranking.related]
        return [suspect for suspect in near[:1] if not (suspect.is_weak or suspect.is_victim)]
    rivals = [s for s in suspects[1:] if s.score >= suspects[0].score / 2 and not s.is_victim]
    return [*suspects[:1], *rivals][:_MOST_REPORTED]


def suspect_findings(
    reported: list[Suspect], ranking: Ranking, table: Table, is_tied: bool
) -> list[Finding]:
    compared = {"compared_series": ranking.series, "compared_services": ranking.services}
    if not reported:
        moved = [suspect.service for suspect in ranking.suspects]
        verdict = "Nothing points to this alert" if moved else "Nothing stands out"
        summary = f"{verdict} in {ranking.series:,} series of {ranking.services:,} services."
        return [finding("metrics", "ranking", "clean", summary, {**compared, "moved": moved})]
    findings = []
    for place, suspect in enumerate(reported, 1):
        shift, service = suspect.shift, suspect.service
        data = {
            "service": service,
            "rank": place,
            "score": suspect.score,
            "metric": f"{shift.metric.service} {shift.metric.name}".strip(),
            "series": drawable(table.times, table.values[shift.row]),
            "onset": shift.onset,
            "unit": shift.metric.unit,
            **compared,
        }
        kind: FindingKind = "fault"
        steps: list[str] = []
        if not is_tied:
            kind, lead = "context", "At the same time"
        elif suspect.is_weak:
            kind, lead = "context", "Weak lead"
        elif place > 1:
            lead = "Also suspect"
        else:
            lead, steps = "Likeliest suspect", [f"Look at {service} first."]
        findings.append(
            finding("metrics", service, kind, f"{lead}: {suspect.reason}.", data, steps)
        )
    return findings
