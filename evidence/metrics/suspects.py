"""Words a ranking as findings, with a claim for each suspect."""

from dataclasses import replace

import numpy as np

from domain.clock import stamp_of_seconds
from domain.diagnosis import Claim, Dependency, FaultKind
from domain.errors import BadInput
from domain.exhibits import SeriesExhibit
from domain.findings import Evidence, Finding
from domain.incidents import Subject
from domain.wording import counted, listed, span
from evidence.discovery.components import Components
from evidence.findings import dependency, finding, merged, not_checked
from evidence.metrics.callgraph import CallGraph
from evidence.metrics.faults import fault_finding
from evidence.metrics.queries import OF_THE_TARGET
from evidence.metrics.ranking import Ranking, Suspect, rank
from evidence.metrics.reading import Reading
from evidence.metrics.ties import alerted_service, edges_from
from evidence.prometheus.links import metric_names
from evidence.prometheus.series import Table, drawable
from evidence.scope import HORIZON, AlertScope
from infra.settings import Settings

_MOST_REPORTED = 3
_MOST_DEPENDENCIES = 300
_MOST_FAULTS = 8
_FELT = ("latency", "errors")
_SIGNALS = {
    "latency": "latency",
    "errors": "errors",
    "traffic": "traffic",
    "availability": "availability",
    "saturation": "resource use",
    "other": "other series",
}


def evidence_of(
    reading: Reading, subject: Subject, scope: AlertScope, settings: Settings
) -> Evidence:
    names = Components(settings, reading.estate)
    table = _without_exporters(reading.table, names)
    measured = {metric.service for metric in table.metrics}
    read = metric_names(subject)
    service = alerted_service(scope, read, names, measured)
    ranked = _ranked(replace(reading, table=table), scope, service)
    suspects = [one["data"]["service"] for one in ranked["findings"] if "claim" in one]
    # Of the host's resource that the rule measures, the alert's own finding tells.
    faults = [one for one in reading.faults if not (one.guests and one.metric in read)]
    known = _known_faults(
        replace(reading, faults=faults), scope, service, [] if service else suspects
    )
    if any(one["kind"] == "fault" for one in known["findings"]):
        ranked["findings"] = [one for one in ranked["findings"] if one["kind"] != "clean"]
    return merged(ranked, known, reading.evidence)


def _without_exporters(table: Table, names: Components) -> Table:
    """A recording may hold an exporter's own figures under the name of its server."""
    jobs = {one.service for one in table.metrics if one.name in OF_THE_TARGET}
    apart = set() if names.estate.targets else {j for j in jobs if names.exporter_of({"job": j})}
    rows = [
        row
        for row, metric in enumerate(table.metrics)
        if metric.name not in OF_THE_TARGET or metric.service not in apart
    ]
    return Table([table.metrics[row] for row in rows], table.times, table.values[rows])


def _known_faults(
    reading: Reading, scope: AlertScope, service: str | None, suspects: list[str]
) -> Evidence:
    """Those that the knowledge files' queries found, and the edges that may lead to them."""
    edges = edges_from(scope, service, suspects, reading.estate)
    named = {service, *scope.labels.values()}
    near = {service, *(edge["needs"] for edge in edges)}
    findings: dict[str, Finding] = {}
    for fault in sorted(reading.faults, key=lambda one: one.component not in near | named):
        guests = sorted(near.intersection(fault.guests) - {fault.component, None}, key=str)
        is_near = fault.component in near | named or bool(guests)
        # What lies elsewhere may still be tied in by a log, if it began with the alert.
        is_fresh = bool(fault.since and abs(fault.since - reading.at) <= HORIZON)
        if len(findings) < _MOST_FAULTS and (is_near or (is_fresh and fault.weight != "lead")):
            found = fault_finding(fault, fault.component in named, is_fresh and scope.names_symptom)
            findings.setdefault(found["id"], found)
            edges += [dependency(str(guest), fault.component, "runs_on") for guest in guests]
    return Evidence(findings=[*findings.values()], unchecked=[], dependencies=edges)


def _ranked(reading: Reading, scope: AlertScope, service: str | None) -> Evidence:
    table = reading.table
    calls = reading.calls.spelt_as(metric.service for metric in table.metrics)
    try:
        if not table.metrics:
            raise BadInput("no query found series around the alert; see prometheus.queries")
        ranking = rank(table, reading.at, calls, service, symptoms=scope.symptoms)
    except BadInput as error:
        return not_checked("metrics", "ranking", f"services were not compared: {error}")
    is_tied = scope.names_symptom or ranking.shows_alert
    reported = worth_reporting(ranking, is_tied)
    named = [service] if service else [suspect.service for suspect in reported]
    timed = {one.service for one in table.metrics if one.signal in _FELT}
    own = {one.signal for one in table.metrics if one.service == service}
    is_served = service and (scope.names_symptom or service != scope.service)
    unseen = [one for one in _FELT if is_served and one not in own]
    blind = f"{listed(unseen)} of {service} could not be seen" if unseen else ""
    # Its own symptom only says again what the alert said, while what it needs goes unmeasured.
    is_open = not timed.issuperset(reading.estate.needed_by(service))
    findings = suspect_findings(reported, ranking, table, is_tied, service if is_open else None)
    ranked = Evidence(
        findings=findings or [_nothing(ranking, table, reading.at, blind)],
        unchecked=[],
        dependencies=_calls_from(named, calls),
    )
    is_blind = bool(scope.symptoms) and scope.symptoms <= {*unseen}
    if scope.workload or (timed and not is_blind):
        return ranked
    reason = f"the {blind}" if timed else "no query found latency or errors of any service"
    return merged(ranked, not_checked("metrics", "symptoms", f"{reason}; see prometheus.queries"))


def _nothing(ranking: Ranking, table: Table, at: float, blind: str) -> Finding:
    moved = [suspect.service for suspect in ranking.suspects]
    signals = {metric.signal for metric in table.metrics}
    what = listed([words for signal, words in _SIGNALS.items() if signal in signals], 6)
    first = table.times[(~np.isnan(table.values)).any(axis=0).argmax()]
    summary = (
        f"{'Nothing points to this alert' if moved else 'Nothing stands out'} in the {what} of "
        f"{counted(ranking.services, 'service')}, against the {span(max(at - first, 0))} before"
        f"{f'; but the {blind}' if blind else ''}."
    )
    return finding("metrics", "ranking", "clean", summary, {**_compared(ranking), "moved": moved})


def _compared(ranking: Ranking) -> dict[str, int]:
    return {"compared_series": ranking.series, "compared_services": ranking.services}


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
    reported: list[Suspect], ranking: Ranking, table: Table, is_tied: bool, echo: str | None = None
) -> list[Finding]:
    """The latency and errors of the service `echo` are no more than a lead."""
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
            **_compared(ranking),
        }
        is_echo = service == echo and shift.metric.signal in _FELT
        is_firm = is_tied and suspect.is_sure and not is_echo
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
