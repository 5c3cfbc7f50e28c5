"""Words a ranking as findings, with a claim for each suspect."""

from domain.clock import stamp_of_seconds
from domain.diagnosis import Claim, Dependency, FaultKind
from domain.errors import BadInput
from domain.exhibits import SeriesExhibit
from domain.findings import Evidence, Finding
from domain.names import spelt_as
from evidence.findings import dependency, finding, merged, not_checked
from evidence.metrics.callgraph import CallGraph
from evidence.metrics.ranking import Ranking, Suspect, rank
from evidence.metrics.reading import Reading
from evidence.prometheus.series import Table, drawable
from evidence.scope import AlertScope

_MOST_REPORTED = 3
_MOST_DEPENDENCIES = 300


def evidence_of(reading: Reading, scope: AlertScope) -> Evidence:
    table = reading.table
    calls = reading.calls.spelt_as(metric.service for metric in table.metrics)
    service = spelt_as(scope.service, {metric.service for metric in table.metrics}) or scope.service
    try:
        if not table.metrics:
            raise BadInput("no query found series around the alert; see prometheus.queries")
        ranking = rank(table, reading.at, calls, service, symptoms=scope.symptoms)
    except BadInput as error:
        gap = not_checked("metrics", "ranking", f"services were not compared: {error}")
        return merged(reading.evidence, gap)
    is_tied = scope.names_symptom or ranking.shows_alert
    reported = worth_reporting(ranking, is_tied)
    named = [service] if service else [suspect.service for suspect in reported]
    ranked = Evidence(
        findings=suspect_findings(reported, ranking, table, is_tied),
        unchecked=[],
        dependencies=_calls_from(named, calls),
    )
    if scope.workload or any(metric.signal in ("latency", "errors") for metric in table.metrics):
        return merged(ranked, reading.evidence)
    reason = "no query found latency or errors of any service; see prometheus.queries"
    return merged(ranked, reading.evidence, not_checked("metrics", "symptoms", reason))


def _calls_from(services: list[str], calls: CallGraph) -> list[Dependency]:
    """The part of the call graph that bears on these services, nearest first."""
    pairs = [(caller, name) for name in services for caller in sorted(calls.callers(name))[:1]]
    reached = list(services)
    for caller in reached:
        for callee in sorted(calls.callees(caller)):
            pairs.append((caller, callee))
            if callee not in reached:
                reached.append(callee)
        if len(pairs) >= _MOST_DEPENDENCIES:
            break
    return [dependency(*pair) for pair in list(dict.fromkeys(pairs))[:_MOST_DEPENDENCIES]]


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
        chart = SeriesExhibit(
            type="series",
            title=f"{shift.metric.service} {shift.metric.name}".strip(),
            points=drawable(table.times, table.values[shift.row]),
            unit=shift.metric.unit,
            onset=shift.onset,
        )
        data = {
            "service": service,
            "rank": place,
            "score": suspect.score,
            "metric": chart["title"],
            "series": chart["points"],
            "onset": shift.onset,
            "unit": shift.metric.unit,
            **compared,
        }
        is_firm = is_tied and suspect.is_sure
        claim = Claim(
            component=service,
            kind=_fault_kind(suspect),
            strength="likely" if is_firm else "weak",
            since=stamp_of_seconds(shift.onset),
            link="correlated",
            propagation=suspect.score,
            statement=f"{suspect.reason}.",
        )
        lead = "Suspect" if is_firm else "Weak lead" if is_tied else "At the same time"
        findings.append(
            finding(
                "metrics",
                service,
                "fault" if is_firm else "context",
                f"{lead}: {suspect.reason}.",
                data,
                [f"Look at {service} first."] if is_firm else None,
                claim=claim if is_tied else None,
                exhibits=[chart],
            )
        )
    return findings


def _fault_kind(suspect: Suspect) -> FaultKind:
    metric = suspect.shift.metric
    if suspect.shift.is_silence or metric.signal == "availability":
        return "errors" if suspect.shift.after > suspect.shift.before / 2 else "down"
    if metric.signal == "saturation":
        name = metric.name.casefold()
        return "cpu" if "cpu" in name else "memory" if "mem" in name else "other"
    kinds: dict[str, FaultKind] = {"latency": "slow", "errors": "errors"}
    return kinds.get(metric.signal, "other")
