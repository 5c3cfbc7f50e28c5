"""From an alert to the finding that explains its expression."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from domain.clock import stamp_of_seconds
from domain.diagnosis import Claim, Symptom
from domain.errors import BadInput, NotFound, SourceUnavailable
from domain.exhibits import TextExhibit
from domain.findings import Evidence
from domain.incidents import Subject
from domain.labels import is_exporter, service_named
from domain.wording import clipped, clock
from evidence.alert.deadlines import explain_date, explain_disk, explain_trend
from evidence.alert.explanation import Explanation
from evidence.alert.hosts import with_user
from evidence.alert.levels import explain_level
from evidence.alert.measuring import Episode, episode_of
from evidence.alert.outages import explain_outage
from evidence.alert.promql import Aggregate, Grouping, selectors
from evidence.alert.rule import Rule, rule_of
from evidence.alert.server import Server
from evidence.discovery.components import Components
from evidence.discovery.estate import Estate
from evidence.findings import dependency, finding, merged, not_checked, unchecked
from evidence.prometheus.links import linked_expression
from evidence.scope import AlertScope
from infra.settings import Settings

SOURCE = "alert"
# The job that has these metrics only reports on others.
_OF_OTHERS = ("kube_", "kubelet_", "container_", "node_", "istio_", "envoy_")


async def explain(
    server: Server, subject: Subject, scope: AlertScope, settings: Settings, estate: Estate
) -> Evidence:
    rule = None
    try:
        rule, gaps = await _rule(server, subject)
        if not selectors(rule.tree):
            return merged()  # A watchdog measures nothing.
        episode = await episode_of(server, rule, scope)
        return merged(await _evidence(episode, settings, Components(settings, estate)), gaps)
    except (SourceUnavailable, BadInput, NotFound) as error:
        if rule is None and not any(alert.get("url") for alert in subject["alerts"][:1]):
            return merged()  # Nothing says that it came from a rule at all.
        reason = settings.mask(f"the alert's expression: {error}")
        return not_checked(SOURCE, "expression", reason)


async def _rule(server: Server, subject: Subject) -> tuple[Rule, Evidence]:
    try:
        return rule_of(subject, await server.rules()), merged()
    except SourceUnavailable as error:
        if not linked_expression(subject):
            raise NotFound(
                f"its link does not hold it, and no rules were listed: {error}"
            ) from None
        rule = rule_of(subject, [])
        if any(":" in selector.name for selector in selectors(rule.tree)):
            return rule, not_checked(SOURCE, "rules", f"its recording rules: {error}")
        return rule, merged()


async def _evidence(episode: Episode, settings: Settings, names: Components) -> Evidence:
    service_labels = settings.services.labels
    read = selectors(episode.condition.measure)
    labels = _labels_of(episode)
    component = names.of(read[0].name, labels) if read else None
    component = component or await _only_service(episode, service_labels)
    who = clipped(component or "", 120)
    explanation = (
        await explain_outage(episode, who, names)
        or await explain_date(episode, who)
        or await explain_disk(episode, who)
        or await explain_trend(episode, who)
        or await explain_level(episode, who, names, labels)
    )
    if explanation is None:
        reason = "the alert's expression has no series near the alert's time on this Prometheus"
        return not_checked(SOURCE, "expression", reason)

    explanation = await with_user(episode, explanation, names, labels)
    statement = settings.mask(explanation.statement)
    since = stamp_of_seconds(explanation.since) if explanation.since else None
    timing = _timing(episode, explanation)
    expression = settings.mask(clipped(episode.rule.text, 1000))
    text = TextExhibit(type="text", title="The rule's expression", lines=[expression])
    claim = _claim(episode, explanation, explanation.traced_to or component, statement, since)
    found = finding(
        SOURCE,
        "expression",
        "fault" if claim and claim["strength"] != "weak" else "context",
        f"{statement} {timing}",
        {"expression": expression, "onset": explanation.since, "turned": episode.turned},
        [settings.mask(step) for step in explanation.steps],
        claim=claim,
        exhibits=[*explanation.exhibits, text],
    )
    found["data"]["ended"] = episode.ended
    is_news = episode.turned is None or episode.ended is not None
    found["symptom"] = Symptom(statement=found["summary"] if is_news else statement, since=since)
    gaps = [unchecked(SOURCE, "breakdown", explanation.gap)] if explanation.gap else []
    evidence = Evidence(findings=[found], unchecked=gaps)
    scraped = service_named(episode.rule.alert_labels, service_labels)
    if component and not scraped:
        found["data"]["component"] = clipped(component, 253)
    if component and scraped and read and read[0].name == "up" and names.exporter_of(labels):
        # The server may have taken its exporter down with it, but not the other way round.
        evidence["dependencies"] = [dependency(component, scraped, "watches")]
    elif component and scraped and scraped != component:
        evidence["dependencies"] = [dependency(scraped, component, "watches")]
    if component and explanation.traced_to and explanation.traced_to != component:
        evidence.setdefault("dependencies", []).append(dependency(component, explanation.traced_to))
    return evidence


def _labels_of(episode: Episode) -> Mapping[str, str]:
    """The alert's, and those that its rule selects and then sums away."""
    read = selectors(episode.condition.measure)
    fixed = {m.label: m.value for one in read[:1] for m in one.matchers if m.operator == "="}
    return {**fixed, **episode.labels, **episode.rule.alert_labels}


async def _only_service(episode: Episode, service_labels: Sequence[str]) -> str | None:
    """Of a rule that sums every label away: the service, if all its series come from one."""
    read = selectors(episode.condition.measure)
    if not read or read[0].name.startswith(_OF_OTHERS):
        return None
    by = Grouping(tuple(name for name in service_labels if name != "pod"))
    query = str(Aggregate("group", replace(read[0], window=None), by))
    with suppress(SourceUnavailable):
        samples = await episode.server.instant(query, episode.present)
        names = {service_named(sample["labels"], service_labels) for sample in samples}
        if len(names) == 1 and (name := names.pop()) and "exporter" not in name:
            return name
    return None


def _timing(episode: Episode, explanation: Explanation) -> str:
    if episode.turned is None:
        return "The rule was not true near the alert's time on this Prometheus."
    if episode.ended is not None:
        return f"The rule is no longer true; it still was at {clock(episode.ended)}."
    if not episode.was_true_from_start:
        return f"It began at {clock(explanation.since or episode.turned)}."
    if episode.turned <= episode.grid.start:
        return f"The rule has been true since before {clock(episode.turned)}."
    return f"The rule has been true since its data begin, at {clock(episode.turned)}."


def _claim(
    episode: Episode,
    explanation: Explanation,
    component: str | None,
    statement: str,
    since: str | None,
) -> Claim | None:
    if not (component and explanation.kind) or episode.turned is None:
        return None
    claim = Claim(
        component=clipped(component, 253),
        kind=explanation.kind,
        strength=explanation.strength,
        since=since,
        statement=statement,
    )
    # What the alert names reaches it anyway, and must not outrank its dependencies for that.
    is_named = component in episode.rule.alert_labels.values() and not is_exporter(component)
    if explanation.traced_to or not is_named:
        claim["link"] = "traced"
    if episode.ended is not None:
        claim["until"] = stamp_of_seconds(episode.ended)
    return claim
