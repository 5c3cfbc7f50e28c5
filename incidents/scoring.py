"""Whether a replayed report is right: by its diagnosis, or else by the known cause's words."""

import re

from domain.incidents import Incident
from domain.labels import SERVICE_LABELS, WORKLOAD_LABELS, service_named
from domain.names import key_of
from domain.reports import Report
from evidence.mentions import mentions_in
from evidence.words import compact, terms
from incidents.feedback import known_cause

_ENOUGH_WORDS = 0.5
# Each of these is the kind of many causes.
_VAGUE = frozenset(("other", "errors", "slow", "down", "crash"))
# "It is not a replication slot" has the words of a cause, and denies it.
_DENIED = re.compile(
    r"(?i)(?:\b(?:is|was|are|were)(?: not|n't)|, not|\brather than|\bunrelated to"
    r"|\bnot (?:due|caused))"
    r"\b(?:(?!\bbut\b)[^.,;])*"
)
_NUMBER = re.compile(r"\d+")


def is_right(incident: Incident, report: Report) -> bool | None:
    """None if no cause is known, or if neither the diagnoses nor the words tell."""
    feedback, original = incident["feedback"], incident["report"]
    if not (truth := known_cause(incident)) or not feedback:
        return None
    found = report.get("diagnosis")
    judged = original.get("diagnosis") if original and not feedback.get("outdated") else None
    if original and not feedback.get("outdated") and report["cause"] == original["cause"]:
        return feedback["correct"]
    if found and judged and feedback["correct"]:
        if key_of(found["component"]) != key_of(judged["component"]):
            return False
        if _VAGUE.isdisjoint((found["kind"], judged["kind"])):
            return found["kind"] == judged["kind"]
    verdict = words_match(incident, report)
    if verdict is False and found and (component := found["component"]):
        # It names a culprit that the alert does not, and may tell its fault in other words.
        known = [*_given_names(incident), (judged and judged["component"]) or ""]
        is_news = key_of(component) not in map(key_of, known)
        if is_news and mentions_in(_DENIED.sub("", truth), [(component, {})]):
            return None
    return verdict


def words_match(incident: Incident, report: Report) -> bool | None:
    """True with half the telling words of the known cause, False with none, and else None.

    Any answer can repeat the title, the labels and the answer that was marked wrong, and to name a
    component is not to say what is wrong with it. Those words tell only if there are no others.
    """
    if not (truth := known_cause(incident)):
        return None
    if not (cause := report["cause"]):
        return False
    original, feedback = incident["report"], incident["feedback"]
    mistaken = original["cause"] if original and feedback and not feedback["correct"] else None
    telling = _words(truth) - _words(" ".join(_given_names(incident)))
    if not telling:
        return None
    for common in (mistaken or "", incident["title"]):
        telling = telling - _words(common) or telling
    said = _words(cause if _DENIED.search(truth) else _DENIED.sub("", cause))
    # Naming db-3 for db-2 is wrong, however alike the rest is.
    siblings = {_NUMBER.sub("#", word) for word in telling - said if _NUMBER.search(word)}
    if any(_NUMBER.sub("#", word) in siblings for word in said - _words(truth)):
        return False
    if found := report.get("diagnosis"):
        telling = telling - _words(found["component"] or "") or telling
    shared = len(telling & said)
    return shared > 0 and (shared >= _ENOUGH_WORDS * len(telling) or None)


def _given_names(incident: Incident) -> list[str]:
    """The services and workloads that the alert itself names."""
    labels = incident["labels"]
    return list(
        filter(None, (service_named(labels, one) for one in (SERVICE_LABELS, WORKLOAD_LABELS)))
    )


def _words(text: str) -> set[str]:
    """Names such as db-2 and v42 are kept whole as well, since search terms drop their numbers."""
    names = re.findall(r"\b[a-z][\w.-]*\d\w*", text.casefold())
    return {*terms(text), *map(compact, names)} or {text.strip().casefold()}
