"""Tells which confirmed causes belong to incidents like this one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from domain.diagnosis import Precedent
from domain.findings import Finding
from domain.incidents import ConfirmedCause, Subject
from domain.labels import THING_LABELS, is_exporter, service_named, workload_named
from domain.places import LEVELS, values_in
from domain.wording import clipped
from evidence.words import compact, term_set, terms

_MOST_FINDINGS = 3
_MOST_WORDS = 24
# Where an alert names no workload, these may name what is in trouble.
_OTHER_NAMES = ("application", "component")
# A cause is of no use to another owner, and not theirs to see.
_OWNERS = ("team", "account", "project_id")
# These only rank causes.
_SURROUNDINGS = (*LEVELS, "instance", "host", "field")
MATCHED_LABELS = frozenset({"alertname", *THING_LABELS, *_OTHER_NAMES, *_OWNERS, *_SURROUNDINGS})
# Said of any trouble, so that sharing them makes nothing similar.
_EMPTY_WORDS = "alert firing critical warning high low very many rate issue problem"
# The share of words that two titles need in common, about one named thing and otherwise.
_ALIKE_FOR_ONE_THING = 0.4
_ALIKE = 0.6


@dataclass(frozen=True)
class _Trouble:
    rule: str
    words: frozenset[str]
    # Its service and its table, either of which may be empty.
    things: tuple[str, ...]
    where: dict[str, str]
    is_of_exporter: bool

    @classmethod
    def of(cls, title: str, labels: Mapping[str, str]) -> "_Trouble":
        rule = labels.get("alertname", "")[:200]
        empty = term_set(_EMPTY_WORDS)
        words = [word for word in terms(f"{title[:500]} {rule}") if word not in empty]
        kept = list(dict.fromkeys(words))[:_MOST_WORDS] or [compact(title[:200]) or title[:200]]
        service = workload_named(labels) or service_named(labels, _OTHER_NAMES) or ""
        things = tuple(name[:200].casefold() for name in (service, labels.get("table", "")))
        where = values_in(labels, (*LEVELS, *_OWNERS))
        return cls(
            compact(rule), frozenset(kept), things, where, is_exporter(labels.get("job", ""))
        )


def terms_of(title: str, labels: Mapping[str, str]) -> list[str]:
    """The terms under which a cause is kept, and by which it is looked for."""
    trouble = _Trouble.of(title, labels)
    named = [f"{name}={value}" for name, value in enumerate(trouble.things) if value]
    rule = [f"rule={trouble.rule}"] if trouble.rule else []
    # With the pairs, a busy rule of a busy service, or of a common name, still finds its own cause.
    pairs = [f"{thing} {what}" for thing in named for what in rule or sorted(trouble.words)[:8]]
    placed = [f"{trouble.where} {what}" for what in pairs or rule] if trouble.where else []
    return [*sorted(trouble.words), *named, *rule, *pairs, *placed]


def recalled(subject: Subject, candidates: Iterable[ConfirmedCause]) -> list[Finding]:
    """The most similar first, and of those the latest. A cause confirmed often is told once."""
    trouble = _Trouble.of(subject["title"], subject["labels"])
    around = values_in(subject["labels"], _SURROUNDINGS).items()
    scored = [
        (score, -len(around ^ values_in(c["labels"], _SURROUNDINGS).items()), c)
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
    both = [(a, b) for a, b in zip(new.things, old.things, strict=True) if a and b]
    if any(a != b for a, b in both) or any(old.where.get(k, v) != v for k, v in new.where.items()):
        return 0
    # An exporter's rule fires for any workload, so a cause that names none may be of any.
    if new.is_of_exporter and old.is_of_exporter and new.things != old.things:
        return 0
    # A question names its service in words where an alert has a label.
    things = {thing for thing in (*new.things, *old.things) if thing}
    thing_words = frozenset(terms(" ".join(things)))
    here = bool(things) and all(
        thing in trouble.things or trouble.words >= (set(terms(thing)) or {thing})
        for thing in things
        for trouble in (new, old)
    )
    if new.rule and new.rule == old.rule:
        return 1 if here or not things else _ALIKE
    ours, theirs = new.words - thing_words, old.words - thing_words
    if not (ours or theirs):
        ours, theirs = new.words, old.words
    shared = 2 * len(ours & theirs) / (len(ours) + len(theirs))
    enough = _ALIKE_FOR_ONE_THING if here or both else _ALIKE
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
