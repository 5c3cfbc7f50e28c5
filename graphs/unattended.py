"""When an action that its settings would approve is put to a person all the same."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from diagnosis.outline import diagnosis_of
from domain.alerts import identity_of
from domain.diagnosis import Diagnosis
from domain.labels import WORKLOAD_LABELS, service_named, workload_of
from domain.names import spelt_as
from domain.places import are_apart, place_in_words, place_of
from domain.reviews import Proposal
from graphs.state import State
from graphs.summary import weighing_of
from infra.settings import Settings

# Who approves an action that its settings let through.
BY_SETTINGS = "the settings"
# Calls of one action that the settings approve in one incident, one alert after another.
_MOST_UNATTENDED = 3


def reason_to_ask(proposal: Proposal, state: State, settings: Settings) -> str | None:
    """Why a person must decide, in words for that person. None if the settings may."""
    if state["subject"]["asked"] or state["turn"]["kind"] == "message":
        return "someone only asked a question"
    return _as_a_repeat(proposal, state) or _by_the_report(proposal, state, settings)


def _as_a_repeat(proposal: Proposal, state: State) -> str | None:
    records = [one for one in state.get("actions", []) if one["name"] == proposal["name"]]
    # The person may be at the form still, with other arguments in it.
    was_asked = any(r["id"] == proposal["id"] and r["decided_by"] != BY_SETTINGS for r in records)
    if was_asked or state["turn"]["kind"] == "propose_again":
        return "a person was asked about it before"
    called = [one for one in records if one["tries"]]
    if len(called) >= _MOST_UNATTENDED:
        return f"it has been called {len(called)} times in this incident"
    firing = {identity_of(alert) for alert in state["subject"]["alerts"]}
    has_unseen = state["subject"].get("firing_count", 0) > len(firing)
    # When several alerts fire together, the cause is seldom one that each call would mend.
    if any(has_unseen or one["proposal"]["alert"] in firing for one in called):
        return "it has been called for another alert that still fires"
    return None


def _by_the_report(proposal: Proposal, state: State, settings: Settings) -> str | None:
    report = state["report"]
    if diagnosis := report.get("diagnosis"):
        if diagnosis.get("by") == "model":
            return "the diagnosis is a model's"
        return _by_the_diagnosis(proposal, diagnosis, state, settings)
    if proposal["proposed_by"] == "model":
        return "a model proposed it, and no diagnosis bears it out"
    if report["cause"] and "edited_by" in report:
        return "a person has given another cause"
    tied = [diagnosis_of(one) for one in weighing_of(state, settings).tied]
    if tied and all(_by_the_diagnosis(proposal, one, state, settings) for one in tied):
        blamed = sorted(one["component"] or one["kind"] for one in tied)
        return f"the evidence points to {' or '.join(blamed)}, not to its target"
    return "the incident is part of an outage" if state.get("part_of") else None


def _by_the_diagnosis(
    proposal: Proposal, diagnosis: Diagnosis, state: State, settings: Settings
) -> str | None:
    """A call's target is the component that its arguments name, or else that of its alert."""
    labels = proposal["labels"]
    blamed, place = diagnosis["component"] or diagnosis["kind"], place_of(labels)
    if are_apart(diagnosis.get("place", {}), place):
        return f"the diagnosis points to {blamed} in {place_in_words(diagnosis['place'])}"

    culprit = blamed.casefold()
    services = (service_named(labels, one) for one in (settings.services.labels, WORKLOAD_LABELS))
    alerted = {name.casefold() for name in services if name}
    # `cart` is `cart-service`, unless both are known as callers or callees.
    alias = spelt_as(culprit, alerted)
    is_alias = alias is not None and not {culprit, alias} <= _callers_and_called(state)
    is_alerted = is_alias or culprit in (alerted or set(_names_in(labels)))
    # A namespace is often called after its main service.
    named = set(_names_in(proposal["arguments"])) - set(_names_in(place)).difference(alerted)
    own = {culprit, *alerted} if is_alerted else {culprit}
    others = named & (alerted | _callers_and_called(state)) - own
    if not others and named & own:
        return None
    if others or not is_alerted:
        target = ", ".join(sorted(others or alerted)) or "what this alert names"
        return f"the diagnosis points to {blamed}, not to {target}"
    if proposal["proposed_by"] == "model" and named:
        return f"a model proposed it, with arguments that do not name {blamed}"
    return None


def _callers_and_called(state: State) -> set[str]:
    calls = (edge for edge in state.get("dependencies", []) if edge["how"] == "calls")
    return {name.casefold() for edge in calls for name in (edge["component"], edge["needs"])}


def _names_in(value: Any) -> Iterator[str]:
    """Each string, and the bare name in a `kind/name`, a `host:port` or a pod's name."""
    if isinstance(value, str):
        bare = re.sub(r".*/|:\d+$", "", value.casefold())
        yield from (value.casefold(), bare, workload_of(bare))
    elif isinstance(value, Mapping | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _names_in(inner)
