"""Tells which confirmed causes belong to incidents like this one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from domain.diagnosis import Precedent
from domain.findings import Finding
from domain.incidents import ConfirmedCause, Subject
from domain.wording import clipped
from evidence.words import compact, terms

_MOST_FINDINGS = 3
_MOST_WORDS = 24
# Labels that say what is in trouble, under the names that senders give them.
_PLACES = (
    ("service", "app", "application", "deployment", "component", "job"),
    ("table",),
)
# Labels that only rank causes: what broke staging last week may well break production.
_SURROUNDINGS = ("env", "environment", "cluster", "namespace", "instance", "host", "field")
MATCHED_LABELS = frozenset({"alertname", *_SURROUNDINGS}).union(*_PLACES)
# Said of any trouble, so that sharing them makes nothing similar.
_EMPTY_WORDS = frozenset(
    terms("alert firing critical warning high low very many rate issue problem")
)
# The share of words that two titles need in common, at one named place and at none.
_ALIKE_AT_ONE_PLACE = 0.4
_ALIKE = 0.6


@dataclass(frozen=True)
class _Trouble:
    rule: str
    words: frozenset[str]
    places: tuple[str, ...]

    @classmethod
    def of(cls, title: str, labels: Mapping[str, str]) -> "_Trouble":
        rule = labels.get("alertname", "")[:200]
        words = [word for word in terms(f"{title[:500]} {rule}") if word not in _EMPTY_WORDS]
        places = (next(filter(None, map(labels.get, names)), "")[:200] for names in _PLACES)
        kept = list(dict.fromkeys(words))[:_MOST_WORDS] or [compact(title[:200]) or title[:200]]
        return cls(compact(rule), frozenset(kept), tuple(place.casefold() for place in places))


def terms_of(title: str, labels: Mapping[str, str]) -> list[str]:
    """The terms under which a cause is kept, and by which it is looked for."""
    trouble = _Trouble.of(title, labels)
    named = [f"{name}={value}" for name, value in enumerate(trouble.places) if value]
    rule = [f"rule={trouble.rule}"] if trouble.rule else []
    # With the pair, a busy rule at a busy place still finds its own old cause.
    pairs = [f"{place} {what}" for place in named for what in rule or sorted(trouble.words)[:8]]
    return [*sorted(trouble.words), *named, *rule, *pairs]


def recalled(subject: Subject, candidates: Iterable[ConfirmedCause]) -> list[Finding]:
    """The most similar first, and of those the latest. A cause confirmed often is told once."""
    trouble, labels = _Trouble.of(subject["title"], subject["labels"]), subject["labels"]
    scored = [
        (score, sum(labels.get(name) == c["labels"].get(name) for name in _SURROUNDINGS), c)
        for c in candidates
        if c["incident_id"] != subject["incident_id"]
        and (score := _similarity(trouble, _Trouble.of(c["title"], c["labels"])))
    ]
    scored.sort(key=lambda entry: (entry[0], entry[1], entry[2]["at"]), reverse=True)
    same: dict[str, list[tuple[float, ConfirmedCause]]] = {}
    for score, _, cause in scored:
        same.setdefault(compact(cause["cause"]), []).append((score, cause))
    return [_finding(*group[0], len(group)) for group in list(same.values())[:_MOST_FINDINGS]]


def _similarity(new: _Trouble, old: _Trouble) -> float:
    """From 0, for not alike, to 1."""
    both = [(a, b) for a, b in zip(new.places, old.places, strict=True) if a and b]
    if any(a != b for a, b in both):
        return 0
    # A question names its service in words where an alert has a label.
    places = {place for place in (*new.places, *old.places) if place}
    place_words = frozenset(terms(" ".join(places)))
    here = bool(places) and all(
        place in trouble.places or trouble.words >= (set(terms(place)) or {place})
        for place in places
        for trouble in (new, old)
    )
    if new.rule and new.rule == old.rule:
        return 1 if here or not places else _ALIKE
    ours, theirs = new.words - place_words, old.words - place_words
    if not (ours or theirs):
        ours, theirs = new.words, old.words
    shared = 2 * len(ours & theirs) / (len(ours) + len(theirs))
    enough = _ALIKE_AT_ONE_PLACE if here or both else _ALIKE
    return round(shared, 2) if shared >= enough else 0


def _finding(similarity: float, cause: ConfirmedCause, times: int) -> Finding:
    often = f", one of {times} with this cause" if times > 1 else ""
    title = clipped(cause["title"], 120)
    summary = (
        f"A similar incident (“{title}”, {cause['at'][:10]}{often}) had this "
        f"confirmed cause: {_sentence(cause['cause'], 500)}"
    )
    if cause["mistaken_for"]:
        summary += f" Its report had wrongly blamed: {_sentence(cause['mistaken_for'], 160)}"
    return Finding(
        id=f"history:{cause['incident_id'][-8:].lower()}",
        source="history",
        kind="guidance",
        conclusive=False,
        summary=summary,
        data={**cause, "similarity": similarity, "times": times},
        precedent=Precedent(
            incident_id=cause["incident_id"], wrongly_blamed=cause.get("mistaken_component")
        ),
    )


def _sentence(text: str, most: int) -> str:
    line = clipped(text, most)
    return line if line.endswith((".", "!", "?", "…")) else f"{line}."
