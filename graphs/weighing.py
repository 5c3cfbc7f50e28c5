"""The `weigh` node: a closer look at the suspects, and an end to what earlier looks found."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import Any

from diagnosis.scoring import Weighing
from domain.diagnosis import Claim
from domain.findings import Evidence, Finding, is_looked_up
from domain.names import key_of
from evidence.findings import merged
from graphs.context import GatherContext, RunContext
from graphs.gathering import dated, from_source
from graphs.links import link_by_suspect, outage_leader
from graphs.state import State, merge_by_id
from graphs.summary import weighing_of

# A log may blame a database whose own log blames a disk.
_MOST_ROUNDS = 3
_MOST_SUSPECTS = 3
_MOST_DEPENDENCIES = 6
_KINDS = ("fault", "context", "clean", "guidance")  # most telling first


async def weigh(state: State, context: GatherContext) -> dict[str, Any]:
    stored = state.get("findings", [])
    state = state | {"findings": _without_earlier_looks(state)}
    followed, weighing = await follow_suspects(state, context)
    state = with_evidence(state, followed)
    cause = weighing.causes[0].claim if weighing.causes else None
    place = weighing.causes[0].entity.place if weighing.causes else None
    update: dict[str, Any] = {**dated(followed, state.get("look", 0))}
    update.pop("findings", None)
    if isinstance(context, RunContext) and (cause or state.get("look")):
        run, settings, subject = context.run, context.settings, state["subject"]
        if cause and cause["component"]:
            links = await link_by_suspect(
                run, settings, cause["component"], subject["labels"], place
            )
            state = with_evidence(state, links)
        leader = await outage_leader(run, settings, subject, cause, place)
        if leader or state.get("part_of"):
            update["part_of"] = leader
    findings = _as_weighed(state["findings"], weighing)
    if findings != stored:
        update["findings"] = {"__overwrite__": findings}
    return update


async def follow_suspects(state: State, context: GatherContext) -> tuple[Evidence, Weighing]:
    """Have every source look at the best suspects, and at what the best one depends on."""
    found, seen = merged(), set[str]()
    weighing = weighing_of(state, context.settings)
    for _ in range(_MOST_ROUNDS):
        suspects = [one for one in worth_following(weighing) if _key(one) not in seen]
        if not suspects:
            break
        seen |= set(map(_key, suspects))
        looks = (
            from_source(source, context, partial(source.follow, state["subject"], suspect))
            for suspect in suspects
            for source in context.sources.gathering
        )
        news = merged(*await asyncio.gather(*looks))
        found = merged(found, news)
        if news["findings"] or news.get("dependencies"):
            weighing = weighing_of(with_evidence(state, found), context.settings)
    return found, weighing


def worth_following(weighing: Weighing) -> list[Claim]:
    """The best suspects, then what the first of them or the alerted service needs."""
    best = [one for one in (*weighing.causes, *weighing.leads) if one.claim["component"]]
    best = best[:_MOST_SUSPECTS]
    claims = {one.entity: one.claim | {"since": one.since} for one in reversed(best)}
    callers = [*(one.entity for one in best[:1]), *weighing.topology.alerted]
    needed = [callee for caller in callers for callee in caller.callees][:_MOST_DEPENDENCIES]
    since = best[0].since if best else None
    return [
        claims.get(entity, Claim(component=entity.name, kind="other", strength="weak", since=since))
        | {"place": entity.place}
        for entity in dict.fromkeys(
            [*(one.entity for one in best), *weighing.topology.alerted, *needed]
        )
    ]


def _key(suspect: Claim) -> str:
    return f"{suspect['place'].get('namespace')}/{key_of(suspect['component'])}"


def with_evidence(state: State, evidence: Evidence) -> State:
    update = dated(evidence, state.get("look", 0))
    return state | {
        "findings": merge_by_id(state.get("findings", []), update.get("findings", [])),
        "dependencies": merge_by_id(state.get("dependencies", []), update.get("dependencies", [])),
    }


def _without_earlier_looks(state: State) -> list[Finding]:
    """Earlier findings are marked, not dropped, so that earlier citations still resolve."""
    findings, look = state.get("findings", []), state.get("look", 0)
    failed: set[str] = set()
    if state["turn"]["kind"] == "second_look":
        # A source that could not be read this time has not taken back what it found before.
        failed = {gap["source"] for gap in state.get("unchecked", [])}
        failed -= {name for one in findings if one.get("look", 0) >= look for name in _names(one)}

    def is_stale(one: Finding) -> bool:
        is_kept = (
            not failed.isdisjoint(_names(one)) and one["kind"] == "fault" and not is_looked_up(one)
        )
        return one.get("look", 0) < look and not is_kept

    return [one | {"superseded": True} if is_stale(one) else one for one in findings]


def _names(finding: Finding) -> tuple[str, str]:
    """Its source, and the node that gathered it, which may be called otherwise."""
    return finding["source"], finding["id"].partition(":")[0]


def _as_weighed(findings: Iterable[Finding], weighing: Weighing) -> list[Finding]:
    """Most telling first. A fault that is proved, but is not this alert's cause, proves nothing."""
    proofs = {one["id"] for one in weighing.proofs}
    causes = [one["id"] for cause in weighing.causes for one in cause.findings]
    marked = [
        one | {"conclusive": one["id"] in proofs} if "claim" in one else one for one in findings
    ]
    if not any("claim" in one or one.get("superseded") for one in marked):
        return marked

    def place(one: Finding) -> tuple[bool, int, int]:
        among_causes = causes.index(one["id"]) if one["id"] in causes else len(causes)
        return one.get("superseded", False), among_causes, _KINDS.index(one["kind"])

    return sorted(marked, key=place)
