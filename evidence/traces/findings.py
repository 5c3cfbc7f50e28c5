"""Words a comparison of traces as findings, with a claim for each culprit."""

from collections.abc import Callable, Sequence

from domain.clock import stamp_of_seconds
from domain.diagnosis import Claim, Dependency, Health
from domain.errors import BadInput
from domain.exhibits import BarsExhibit, Exhibit, LinkExhibit
from domain.findings import Evidence, Finding
from domain.masking import Masker
from domain.wording import clipped, clock, counted
from evidence.findings import dependency, finding, merged, not_checked
from evidence.scope import AlertScope
from evidence.traces.comparison import compare
from evidence.traces.requests import calls_in
from evidence.traces.samples import FEWEST_REQUESTS, Culprit
from evidence.traces.sidecars import without_sidecars, workload_of
from evidence.traces.spans import Span

_MOST_DEPENDENCIES = 300
# A store shows a request within this many seconds, unless it hides the newest.
_LATELY = 20


def evidence_of(
    spans: Sequence[Span],
    scope: AlertScope,
    service: str | None,
    link: Callable[[str], str | None],
    mask: Masker,
) -> Evidence:
    """Of the requests to `service`, or of all."""
    service = next((workload_of(span) for span in spans if span.service == service), service)
    spans = without_sidecars(spans)
    calls = [dependency(*pair) for pair in sorted(calls_in(spans))[:_MOST_DEPENDENCIES]]
    graph = Evidence(findings=[], unchecked=[], dependencies=calls)
    try:
        comparison = compare(spans, scope.at, service, scope.symptoms, mask)
    except BadInput as error:
        return merged(graph, not_checked("traces", "sample", error))
    before, after = comparison.requests
    compared = {"requests_before": before, "requests_after": after}
    findings: list[Finding] = []
    placements: list[Dependency] = []
    for culprit in comparison.culprits:
        findings.append(
            _finding(culprit, _serving_others(culprit, spans), scope, compared, link, mask)
        )
        placements += [dependency(name, culprit.service, "runs_on") for name in culprit.residents]
    newest = max(span.start for span in spans)
    if not findings and newest < scope.at - _LATELY:
        reason = f"the traces end at {clock(newest)}, so none is of the alert's time"
        return merged(graph, not_checked("traces", "sample", reason))
    if not findings:
        summary = (
            f"{counted(after, 'traced request')}{f' to {service}' if service else ''} "
            f"look like the {before:,} before."
        )
        findings = [finding("traces", "comparison", "clean", summary, compared)]
    return merged(Evidence(findings=findings, unchecked=[], dependencies=placements), graph)


def _serving_others(culprit: Culprit, spans: Sequence[Span]) -> list[str]:
    """The service that gave the culprit's calls no answer, if it answers every other caller."""
    lost = [s for s in culprit.bad if s.span.error is not None and not s.has_children]
    if 2 * len(lost) <= len(culprit.bad):
        return []
    target = culprit.service if culprit.kind == "down" else lost[-1].target
    callers = {step.span.service for step in lost}
    began = max(culprit.since, min(step.span.start for step in lost))
    ended = max(step.span.end for step in lost)
    others = {
        (span.trace, span.id): span
        for span in spans
        if began <= span.start <= ended and span.service not in (target, *callers)
    }
    answers = (s for s in spans if s.service == target and s.error is None)
    served = [others[key] for s in answers if (key := (s.trace, s.parent)) in others]
    # A call that nobody answered need not say whom it was for.
    alike = {(span.service, span.name) for span in served}
    parents = {(span.trace, span.parent) for span in spans}
    is_lost = any(
        span.error is not None and (span.service, span.name) in alike and key not in parents
        for key, span in others.items()
    )
    return [target] if target and len(served) >= FEWEST_REQUESTS and not is_lost else []


def _finding(
    culprit: Culprit,
    serving: list[str],
    scope: AlertScope,
    compared: dict[str, int],
    link: Callable[[str], str | None],
    mask: Masker,
) -> Finding:
    statement, service = f"{clipped(mask(culprit.statement), 500)}.", culprit.service
    trace = culprit.example
    title = f"{service}, before and after"
    bars = [bar | {"label": clipped(mask(bar["label"]), 80)} for bar in culprit.bars]
    exhibits: list[Exhibit] = [
        BarsExhibit(type="bars", title=title, sides=["before", "after"], measures=bars)
    ]
    if url := link(trace):
        exhibits.append(LinkExhibit(type="link", title="An example trace", url=url))
    operation = clipped(mask(culprit.operation), 200)
    data = {"service": service, "operation": operation, "trace_id": trace}
    # A slow request says little about a certificate or a full disk.
    is_likely = culprit.is_clear and scope.names_symptom
    claim = Claim(
        component=service,
        kind=culprit.kind,
        strength="likely" if is_likely else "weak",
        since=stamp_of_seconds(culprit.since),
        link="traced",
        signals=sorted(culprit.explains),
        statement=statement,
    )
    if culprit.share is not None and culprit.is_clear:
        claim["share"] = round(min(1, culprit.share), 2)
    if culprit.kind == "down" and not culprit.residents:
        claim["witnesses"] = sorted({step.span.service for step in culprit.bad})
    return finding(
        "traces",
        service,
        "fault" if is_likely else "context",
        statement,
        data | compared,
        [f"Open an example trace: {url or trace}"] if is_likely else None,
        claim=claim if scope.names_symptom or culprit.is_clear else None,
        exhibits=exhibits,
        healthy=[Health(component=name, respect="serving") for name in serving],
    )
