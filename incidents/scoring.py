"""Whether a replayed report is right: by its diagnosis, or else by the known cause's words."""

import re

from domain.incidents import Incident
from domain.reports import Report
from evidence.mentions import mentions_in
from evidence.words import compact, terms
from incidents.feedback import known_cause

_ENOUGH_WORDS = 0.5
# "It is not a replication slot" has the words of a cause, and denies it.
_DENIED = re.compile(
    r"(?i)(?:\b(?:is|was|are|were)(?: not|n't)|, not|\brather than|\bunrelated to"
    r"|\bnot (?:due|caused))"
    r"\b(?:(?!\bbut\b)[^.,;])*"
)
_NUMBER = re.compile(r"\d+")


def is_right(incident: Incident, report: Report) -> bool | None:
    """None if no cause is known."""
    feedback, original = incident["feedback"], incident["report"]
    judged, found = original and original.get("diagnosis"), report.get("diagnosis")
    if not (truth := known_cause(incident)) or not feedback:
        return None
    if judged and not feedback.get("outdated"):
        is_same = bool(
            found and (found["component"], found["kind"]) == (judged["component"], judged["kind"])
        )
        if feedback["correct"] or is_same:
            return feedback["correct"] and is_same
    is_other = found and (not judged or found["component"] != judged["component"])
    if found and is_other and (component := found["component"]):
        return bool(mentions_in(_DENIED.sub("", truth), [(component, {})])) or words_match(
            incident, report
        )
    return words_match(incident, report)


def words_match(incident: Incident, report: Report) -> bool | None:
    """Whether the report's cause has half the telling words of the known one, if one is known.

    Any answer can repeat the title, and so can the one that was marked wrong; those words tell
    nothing, unless the known cause has no others.
    """
    if not (truth := known_cause(incident)):
        return None
    original, feedback = incident["report"], incident["feedback"]
    mistaken = original["cause"] if original and feedback and not feedback["correct"] else None
    telling = _words(truth)
    for common in (mistaken or "", incident["title"]):
        telling = telling - _words(common) or telling
    said = _words(
        _DENIED.sub("", report["cause"] or "")
        if not _DENIED.search(truth)
        else report["cause"] or ""
    )
    # Naming db-3 for db-2 is wrong, however alike the rest is.
    siblings = {_NUMBER.sub("#", word) for word in telling - said if _NUMBER.search(word)}
    if any(_NUMBER.sub("#", word) in siblings for word in said - _words(truth)):
        return False
    return len(telling & said) >= _ENOUGH_WORDS * len(telling)


def _words(text: str) -> set[str]:
    """Names such as db-2 and v42 are kept whole as well, since search terms drop their numbers."""
    names = re.findall(r"\b[a-z][\w.-]*\d\w*", text.casefold())
    return {*terms(text), *map(compact, names)} or {text.strip().casefold()}
