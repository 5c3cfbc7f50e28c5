"""Explains the alerts that something is down, or has stopped reporting."""

import re
from contextlib import suppress
from dataclasses import replace

from domain.errors import SourceUnavailable
from domain.labels import host_of
from domain.names import split_address
from domain.wording import clipped, listed
from evidence.alert.conditions import kind_of
from evidence.alert.deadlines import certificate
from evidence.alert.explanation import Explanation, chart
from evidence.alert.measuring import Episode
from evidence.alert.promql import Call, Matcher, Selector, selectors
from evidence.discovery.components import Components, on_host_of
from evidence.prometheus.signals import refusal_of

# A target that answers a scrape at all is running, however wrong its answer.
_ANSWERED = re.compile(
    r"HTTP status 4\d\d|limit exceeded|pars(e|ing)|expected |x509|tls:|Content-Type"
)


async def explain_outage(episode: Episode, who: str, names: Components) -> Explanation | None:
    condition = episode.condition
    is_absence, is_health = condition.operator == "absent", kind_of(condition.measure) == "down"
    if not (is_absence or is_health) or not selectors(condition.measure):
        return None
    health = replace(selectors(condition.measure)[0], window=None)
    who = who or "The target"
    samples = await episode.server.instant(str(health), episode.present)
    down = [sample["labels"] for sample in samples if not sample["value"]]
    if is_health and down:
        explanation = await _down(episode, who, health, down, len(samples))
        if health.name == "up" and explanation.kind == "down":
            await _place_the_loss(episode, explanation, down, names)
        return explanation
    if samples or not is_absence:
        return None
    if await episode.series(health) is None:
        return Explanation(f"Prometheus has had no {health.name} for {who} lately.", None)
    if not is_health:
        return Explanation(f"{who} no longer reports {health.name}.", episode.since, "other")
    statement = f"{who} has gone from Prometheus: it has no “{health.name}” series any more."
    return Explanation(statement, episode.since, "down", "likely")


async def _down(
    episode: Episode, who: str, health: Selector, down: list[dict[str, str]], targets: int
) -> Explanation:
    instances = sorted(clipped(labels.get("instance", "a target"), 120) for labels in down)
    explanation = Explanation("", episode.since, "down", "likely")
    if health.name == "probe_success":
        expires = await _last(episode, health, "probe_ssl_earliest_cert_expiry", 86400)
        if expires and 0 < expires <= episode.present:
            return replace(certificate(episode, who, expires), since=episode.since)
        status = await _last(episode, health, "probe_http_status_code", None)
        outcome = f"gets HTTP {status:.0f}" if status else "fails"
        explanation.statement = f"{who} is down: the probe of {listed(instances)} {outcome}."
        if status:
            explanation.statement = f"{who} fails: the probe of {listed(instances)} {outcome}."
            explanation.kind, explanation.strength = "errors", "likely" if status >= 500 else "weak"
    elif health.name == "up":
        error = await _scrape_error(episode, down[0])
        of_all = f" ({len(down)} of {targets} targets)" if targets > 1 else ""
        scrapes = f"Prometheus cannot scrape {listed(instances)}{of_all}{error and f': {error}'}"
        explanation.statement = f"{who} is down: {scrapes}."
        if _ANSWERED.search(error):
            explanation.statement = f"{who} answers, but {scrapes}."
            explanation.kind, explanation.strength = "other", "weak"
    elif refusal := await _refusal(episode, health, down[0]):
        explanation.statement = f"{who} answers, but refuses its exporter: {refusal}"
        explanation.kind, explanation.strength = "other", "weak"
    else:
        explanation.statement = f"{who} is down: its exporter cannot reach it ({health.name} is 0)."
    if series := await episode.series(health):
        explanation.exhibits = [chart(episode, f"{who} {health.name}", series, "", episode.since)]
    return explanation


async def _place_the_loss(
    episode: Episode, explanation: Explanation, down: list[dict[str, str]], names: Components
) -> None:
    """Says so if the target's whole host is gone, or if only an exporter is."""
    instance = down[0].get("instance", "")
    host, others = names.host_at(instance), []
    # A pod's address is no host's, however many of its ports are scraped.
    is_host = split_address(instance)[0] in names.estate.hosts and host_of(instance)
    if is_host and len(down) == 1:
        with suppress(SourceUnavailable):
            others = await episode.server.instant(f"up{{{on_host_of(down[0])}}}", episode.present)
    if len(others) > 1 and not any(one["value"] for one in others):
        jobs = listed(sorted({clipped(one["labels"].get("job", ""), 60) for one in others}))
        explanation.statement = f"{host} is down or cut off: none of its targets ({jobs}) answers."
        explanation.traced_to = host
    elif names.exporter_of(down[0]):
        explanation.statement += (
            " That is only an exporter: what it reports on may well be running."
        )
        explanation.steps = [f"Restart the exporter at {clipped(instance, 120)}, and read its log."]


async def _last(episode: Episode, like: Selector, name: str, window: float | None) -> float | None:
    """Another metric of the same probe. One that fails stops reporting its certificate."""
    place = tuple(Matcher(k, "=", v) for k, v in episode.labels.items() if k in ("instance", "job"))
    selector = Selector(name, like.matchers + place, window)
    node = Call("last_over_time", (selector,)) if window else selector
    return await episode.value(node, episode.present, 1)


async def _refusal(episode: Episode, health: Selector, labels: dict[str, str]) -> str:
    error, no_answer = refusal_of(health.name or "")
    place = (Matcher(name, "=", labels.get(name, "")) for name in ("job", "instance"))
    selector = Selector(error, (*place, Matcher("err", "!~", no_answer)), None)
    samples = await episode.server.instant(str(selector), episode.present)
    return next((clipped(one["labels"]["err"], 160) for one in samples if one["value"]), "")


async def _scrape_error(episode: Episode, labels: dict[str, str]) -> str:
    # Thanos, Mimir and VictoriaMetrics may not know the targets.
    with suppress(SourceUnavailable):
        errors = await episode.server.scrape_errors(labels.get("job", ""))
        error = errors.get(labels.get("instance", ""), "")
        return clipped(re.sub(r'^Get "[^"]*": (dial tcp \S+ )?(connect: )?', "", error), 160)
    return ""
