"""What speaks for or against a hypothesis. Each feature is a number from -1 to 1."""

from collections.abc import Callable

from diagnosis.hypotheses import Hypothesis, Observations
from diagnosis.order import ALERT_LAG, LONGEST_WAIT, began_long_after, went_unfelt
from diagnosis.propagation import STOPS, Depth, call_to_blame, can_cause, depth_of
from diagnosis.topology import Entity
from domain.clock import seconds_of_stamp
from domain.diagnosis import Claim
from domain.findings import is_weak_lead

Feature = Callable[[Hypothesis, Observations], float]

TRACED, REACHED, TIMING_ONLY = 1.0, 0.5, -1.0
# Below this part of the symptom, something else did more.
_SMALLEST_SHARE = 0.3
_OF_CALLS = ("down", "slow", "errors")


def is_named(one: Hypothesis, seen: Observations) -> bool:
    """Whether the alert is about the entity, or about something that suffers this very fault."""
    return one.entity in seen.topology.alerted or one.claim.get("link") == "named"


def path(one: Hypothesis, seen: Observations) -> float:
    """How well it is tied to the alert. 0 is not at all."""
    topology = seen.topology
    # What leads to a symptom leads to its cause in the same entity.
    effects = (o for o in _fellows(one, seen) if o.is_firm and can_cause(one.claim, o.claim, "own"))
    claims = [finding["claim"] for other in (one, *effects) for finding in other.findings]
    links = {claim.get("link") for claim in claims}
    # A caller's failed call traces the way to a fault that is known by other evidence.
    callers = seen.entities(name for claim in claims for name in claim.get("witnesses", ()))
    is_felt = not one.claim.get("hearsay") and any(claim.get("hearsay") for claim in claims)
    if links & {"named", "traced"} or (is_felt and not callers.isdisjoint(topology.reached)):
        return TRACED
    if links & {"reached", "contained"} or one.entity in topology.reached:
        return REACHED
    if one.claim["kind"] == "quota" and one.claim["component"] == topology.home.get("namespace"):
        return REACHED
    if "correlated" in links and not topology.knows_calls:
        # With no call to show for it, a dependency cannot be told from a bystander.
        return TIMING_ONLY if topology.services else REACHED
    return 0


def strength(one: Hypothesis, seen: Observations) -> float:
    """A weak claim counts only where a firm one shows its very effect."""
    if one.is_firm:
        return 1
    if "until" in one.claim or seen.is_chronic(one.claim):
        return -1
    for other in seen.hypotheses:
        call = other.claim.get("failed_call")
        if not other.is_firm or "until" in other.claim:
            continue
        if other.entity is one.entity and (one.claim["kind"], other.claim["kind"]) == (
            "cpu",
            "slow",
        ):
            return 1
        is_refused = call and call["kind"] in ("down", "dns") and one.claim["kind"] in STOPS
        if is_refused and one.entity in other.entity.callees and seen.is_called(one, other):
            return 1
    return -1


def mechanism(one: Hypothesis, seen: Observations) -> float:
    """How deep it lies, and whether that was read off the system."""
    return (depth_of(one.claim) + 1.5 * (one.claim["strength"] == "proved")) / 4.5


def timing(one: Hypothesis, seen: Observations) -> float:
    """Against what had ended, had long been so, or began after the symptom."""
    claim = one.claim
    # A restart or a week-old failure does explain an alert about that very state.
    is_own_state = seen.is_about_state and is_named(one, seen)
    if "until" in claim and (until := seconds_of_stamp(claim["until"])) < seen.alerted_at:
        if "symptom" in one.findings[0]:
            return 0 if until >= seen.began else -1
        return -0.15 if is_own_state else -0.4 if until >= seen.began else -1
    if not claim["since"]:
        return 0
    since, depth = seconds_of_stamp(claim["since"]), depth_of(claim)
    if seen.is_chronic(claim):
        # A certificate, a leak or a rule that waits a day has a cause much older than its alert.
        is_tied = is_named(one, seen) or claim.get("link") == "traced" or "any" in seen.signals
        is_lived_with = claim.get("extent") == "part" and "state" not in seen.signals
        is_lived_with |= claim["kind"] in ("errors", "slow")
        return -0.15 if is_own_state else -0.2 if is_tied and not is_lived_with else -1
    is_effect = depth == Depth.SYMPTOM or claim.get("hearsay")
    if is_effect and seen.turned and "count" in claim and since > seen.turned + ALERT_LAG:
        return -1
    if since > seen.alerted_at + ALERT_LAG:
        return -0.2 if is_named(one, seen) or claim.get("link") == "traced" else -1
    return -0.15 * min(1, max(0, seen.began - since - LONGEST_WAIT + ALERT_LAG) / LONGEST_WAIT)


def signal(one: Hypothesis, seen: Observations) -> float:
    """Against a fault that does not show in what the alert measures."""
    if "signals" in one.claim and seen.signals.isdisjoint(one.claim["signals"]):
        return -1
    if seen.is_about_supply and one.claim.get("hearsay") and one.claim["kind"] in _OF_CALLS:
        return -1
    if seen.is_about_state and not is_named(one, seen):
        # A dependency's fault stops a pod only through a fault that the pod shows.
        own = (o for o in within_reach(one, seen.hypotheses, seen) if is_named(o, seen))
        if not any(explains(one, other, seen) for other in own):
            return -0.5 if one.claim.get("link") == "traced" else -1
    return 0


def share(one: Hypothesis, seen: Observations) -> float:
    """How much of the symptom it can account for."""
    claim = one.claim
    if "share" in claim:
        return claim["share"] / 5 if claim["share"] >= _SMALLEST_SHARE else -1
    if claim.get("extent") == "stray":
        # A call that is waited for and tried again costs time, and no request need fail.
        kinds = ("errors", "slow") if "failed_call" in claim else ("errors",)
        return 0 if _other_claims(one, seen, kinds) else -1
    if _is_beside_the_failed_calls(one, seen):
        return -0.25
    if "count" in claim and claim["kind"] == "errors" and _stands_alone(one, seen):
        callers = (
            other.claim.get("count", 0)
            for other in seen.hypotheses
            if seen.topology.is_below(one.entity, other.entity) and other.is_firm
            if other.entity in seen.topology.reached
        )
        return -1 if claim["count"] < _SMALLEST_SHARE * max(callers, default=0) else 0
    if "propagation" in claim:
        scores = (f["claim"].get("propagation", 0) for h in seen.hypotheses for f in h.findings)
        return (claim["propagation"] / (max(scores) or 1) - 1) / 2
    if (
        claim.get("extent") == "part"
        and path(one, seen) < TRACED
        and claim.get("link") == "reached"
    ):
        return -0.5  # Its other replicas serve, and no call to it was seen to fail.
    return 0.2 if claim.get("extent") == "all" else 0


def witnesses(one: Hypothesis, seen: Observations) -> float:
    """For further sources and callers that accuse the entity. Against a caller's word alone."""
    own = [f for other in (one, *_fellows(one, seen)) for f in other.findings]
    # The alert's own figure says nothing new of the service that it names.
    own = [f for f in own if "symptom" not in f or not is_weak_lead(f)]
    voices = {
        voice
        for finding in own
        for voice in finding["claim"].get("witnesses") or [f"source {finding['source']}"]
    }
    if len(voices) < 2:
        return -0.4 if one.claim.get("hearsay") else 0
    return min(1, (len(voices) - 1) / 2)


def change(one: Hypothesis, seen: Observations) -> float:
    return one.change is not None


def health(one: Hypothesis, seen: Observations) -> float:
    """Against one caller's word that a server is down, where the server is seen to be up."""
    own = [f["claim"] for other in (one, *_fellows(one, seen)) for f in other.findings]
    callers = {name for claim in own for name in claim.get("witnesses", ())}
    is_said = all(claim.get("hearsay") or claim.get("witnesses") for claim in own)
    if one.claim["kind"] != "down" or len(callers) > 1 or not is_said:
        return 0
    respects = seen.health_despite(one.claim)
    return -1 if "serving" in respects else -0.5 if respects else 0


def effects(one: Hypothesis, seen: Observations) -> float:
    """For explaining what is firmly seen elsewhere."""
    return any(other.is_firm and other.entity is not one.entity for other in one.effects)


def deeper_fault(one: Hypothesis, seen: Observations) -> float:
    """Against a victim: of a credible fault, or of a dependency that was not seen."""
    if one.causes:
        return -1
    own = [f["claim"] for other in (one, *_fellows(one, seen)) for f in other.findings]
    is_waiting = any(map(call_to_blame, own)) and not one.change
    return -0.5 if is_waiting and depth_of(one.claim) == Depth.SYMPTOM else 0


# Those that look at one hypothesis' own evidence. They decide which are credible as causes.
OWN_FEATURES: tuple[Feature, ...] = (
    *(path, strength, mechanism, timing, signal, share, witnesses, change, health),
)
RELATIVE_FEATURES: tuple[Feature, ...] = (effects, deeper_fault)


def explains(cause: Hypothesis, effect: Hypothesis, seen: Observations) -> bool:
    """Whether the one fault, if it is real, can be why the other is seen."""
    deeper, shallower = cause.claim, effect.claim
    if went_unfelt(deeper, shallower):
        return False
    if cause.entity is effect.entity:
        return cause is not effect and can_cause(deeper, shallower, "own")
    if effect.entity in seen.entities(deeper.get("victims", ())):
        return can_cause(deeper, shallower, "needs") or _fails_for(cause, effect, seen)
    if began_long_after(deeper, shallower) and deeper.get("link") != "traced":
        return False
    if _is_sent_bad_requests(effect, cause, seen):
        return True
    # What is said of a server that is known only by its address stands for its callers' trouble.
    sufferers = seen.entities(shallower.get("victims", ())) if shallower.get("is_symptom") else ()
    if not any(_is_needed_by(cause, one, effect, seen) for one in (effect.entity, *sufferers)):
        return False
    if _is_sent_bad_requests(cause, effect, seen) or seen.calls_another(effect, cause):
        return False
    if deeper.get("extent") == "part" and shallower["kind"] not in ("errors", "slow"):
        return deeper.get("link") == "traced" and can_cause(deeper, shallower, "needs")
    # Traces measure a service's own part, which leaves out that of the services it calls.
    is_own_part = shallower.get("link") == "traced" and "share" in shallower
    if (
        is_own_part
        and deeper.get("link") in ("traced", "correlated")
        and depth_of(deeper) < Depth.GONE
    ):
        return False
    return can_cause(deeper, shallower, "needs") or _fails_for(cause, effect, seen)


def within_reach(
    cause: Hypothesis, others: list[Hypothesis], seen: Observations
) -> list[Hypothesis]:
    """Those of the others that `explains` need be asked about."""
    own, below = cause.entity, seen.topology.below
    near = {own, *below(own), *seen.entities(cause.claim.get("victims", ()))}
    return [
        one
        for one in others
        if one.entity in near or own in below(one.entity) or one.claim.get("is_symptom")
    ]


def _is_needed_by(cause: Hypothesis, user: Entity, effect: Hypothesis, seen: Observations) -> bool:
    """Where calls go round in a circle, the deeper fault is taken for the cause."""
    if cause.entity not in seen.topology.below(user):
        return False
    is_circular = user in seen.topology.below(cause.entity)
    is_deeper = depth_of(cause.claim) > depth_of(effect.claim) and "until" not in cause.claim
    return not is_circular or is_deeper


def _is_beside_the_failed_calls(one: Hypothesis, seen: Observations) -> bool:
    """Whether the alerted service's errors name another dependency, and no call names this one."""
    own = (h for entity in seen.topology.alerted for h in seen.about.get(entity, ()))
    failing = [h for h in own if h.is_firm and not timing(h, seen) and not h.claim.get("extent")]
    is_felt = one.entity in seen.topology.alerted or path(one, seen) == TRACED
    is_felt |= any(f["claim"].get("hearsay") for h in seen.about[one.entity] for f in h.findings)
    return bool(failing) and not is_felt and all(seen.calls_another(h, one) for h in failing)


def _fails_for(cause: Hypothesis, effect: Hypothesis, seen: Observations) -> bool:
    is_possible = "failed_call" in effect.claim and can_cause(
        cause.claim, effect.claim, "failed_call"
    )
    return is_possible and seen.is_called(cause, effect)


def _is_sent_bad_requests(callee: Hypothesis, caller: Hypothesis, seen: Observations) -> bool:
    """Both log errors, of which none is a failed call, and only the caller was just changed."""
    return (
        bool(caller.change and not callee.change)
        and all("count" in one.claim and one.claim["kind"] == "errors" for one in (callee, caller))
        and "failed_call" not in caller.claim
        and seen.topology.is_below(callee.entity, caller.entity)
        and _stands_alone(callee, seen)
    )


def _fellows(one: Hypothesis, seen: Observations) -> list[Hypothesis]:
    """The entity's other hypotheses that are of the present."""
    others = (other for other in seen.about[one.entity] if other is not one)
    return [o for o in others if not seen.is_chronic(o.claim) and timing(o, seen) > -0.5]


def _stands_alone(one: Hypothesis, seen: Observations) -> bool:
    return len(one.findings) == 1 and not _fellows(one, seen)


def _other_claims(one: Hypothesis, seen: Observations, kinds: tuple[str, ...]) -> list[Claim]:
    """Those of other sources about the entity."""
    findings = (f for other in (one, *_fellows(one, seen)) for f in other.findings)
    others = (f["claim"] for f in findings if f["source"] != one.findings[0]["source"])
    return [claim for claim in others if claim["kind"] in kinds]
