"""Whether a replayed report is right, by the words of the known cause."""

import re

from domain.incidents import Incident
from domain.reports import Report
from evidence.runbooks.words import compact, terms
from incidents.feedback import known_cause

_ENOUGH_WORDS = 0.5
_NUMBER = re.compile(r"\d+")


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
    said = _words(report["cause"] or "")
    # Naming db-3 for db-2 is wrong, however alike the rest is.
    siblings = {_NUMBER.sub("#", word) for word in telling - said if _NUMBER.search(word)}
    if any(_NUMBER.sub("#", word) in siblings for word in said - _words(truth)):
        return False
    return len(telling & said) >= _ENOUGH_WORDS * len(telling)


def _words(text: str) -> set[str]:
    """Names such as db-2 and v42 are kept whole as well, since search terms drop their numbers."""
    names = re.findall(r"\b[a-z][\w.-]*\d\w*", text.casefold())
    return {*terms(text), *map(compact, names)} or {text.strip().casefold()}
