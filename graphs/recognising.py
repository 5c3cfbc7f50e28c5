"""Finds what a person's question is about, by the names that the sources know."""

import asyncio
import logging
import re
from collections.abc import Mapping

from domain.errors import TocsinError
from domain.findings import Unchecked
from domain.labels import CALLEE_LABEL, WHOLE_CLUSTER
from domain.limits import Limit
from domain.places import LEVELS
from evidence.confinement import out_of_bounds, placed
from evidence.findings import unchecked
from evidence.mentions import KINDS, Mention, stated_namespaces, stated_workloads, words_of
from graphs.context import GatherContext
from graphs.question_days import without_days
from graphs.state import Named

log = logging.getLogger(__name__)

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
_DENIED = re.compile(r"(?i)\bnot (?:the |in )?([\w.-]+)")
_OF_ORIGIN = re.compile(
    r"(?i)\b(?:(?:comes?|coming) from|lineage|upstream of|what feeds|derived from"
    r"|source of (?:this|the) field|how is .{1,80} (?:computed|calculated|derived|made))\b"
)
_OF_A_CALL = re.compile(
    r"(?i)\b(?:connect|(?:un)?reach|talk|call|(?:in)?access|communicat|resolv|request|traffic)"
    r"|\b(?:tim\w+ ?out|get) to\b|->|→"
)
_URL_PATH = re.compile(r"(?<=\w)(\.[a-z]+(?::\d+)?)/\S*")
# The labels that name a thing, and what a person calls it. Of namesakes, the first is meant.
_THINGS = {
    **{name: name for name in ("field", "table", "service")},
    "job_name": "job",
    "pod": "pod",
    "ingress": "ingress",
    "persistentvolumeclaim": "volume claim",
    "node": "node",
}
_KIND_WORDS = {words_of(word)[0]: label for word, label in KINDS.items()}
_MOST_THINGS = 3


async def recognise(
    question: str, context: GatherContext, limit: Limit | None = None
) -> tuple[list[Named], list[Unchecked]]:
    """What it may mean within the limit, and the sources that could not say."""
    sources, mentions, gaps = context.sources.all, [], []
    question = _URL_PATH.sub(r"\1", without_days(question[:2000]))
    asked = (source.recognise(question) for source in sources)
    for source, found in zip(
        sources, await asyncio.gather(*asked, return_exceptions=True), strict=True
    ):
        if isinstance(found, BaseException):
            if not isinstance(found, TocsinError):
                log.error("%s could not list its names", source.name, exc_info=found)
            reason = f"its names could not be read: {context.settings.mask.error(found)}"
            gaps.append(unchecked(source.name, "names", reason))
        else:
            mentions += found
    readings = _readings(mentions, question)
    if limit:
        allowed = [[_within(limit, one) for one in reading] for reading in readings]
        if readings and not any(map(all, allowed)):
            gaps.append(unchecked("question", "limit", f"not looked at: {out_of_bounds(limit)}"))
        readings = [kept for reading in allowed if (kept := list(filter(None, reading)))]
    named = [_named(reading, question) for reading in readings]
    return list({one["name"]: one for one in named}.values()), gaps


def _within(limit: Limit, labels: dict[str, str]) -> dict[str, str] | None:
    """A node is in nobody's namespace."""
    return None if "node" in labels else placed(limit, labels)


def _named(reading: list[dict[str, str]], question: str) -> Named:
    first, *others = reading
    named = Named(name=_name(first), labels=first)
    if others:
        named["beside"] = others
        callee = others[0]
        is_near = _agree(first, {n: v for n, v in _place(callee).items() if n != "namespace"})
        if asks_about_a_call(question) and is_near and _kind(callee) in ("service", "pod"):
            there = callee.get("namespace", first.get("namespace"))
            suffix = "" if there == first.get("namespace") else f".{there}.svc"
            named["labels"] = first | {CALLEE_LABEL: callee[_kind(callee)] + suffix}
    return named


def chosen(reply: str, candidates: list[Named]) -> list[Named]:
    """Those that a reply to "which do you mean?" picks, by their words or their place."""
    denied = set(words_of(" ".join(_DENIED.findall(reply))))
    left = [one for one in candidates if not denied & set(words_of(one["name"]))]
    if len(left) == 1 < len(candidates):
        return left
    words = set(words_of(re.sub(r"(?<=\b\d)(?:st|nd|rd|th)\b", "", _DENIED.sub(" ", reply))))
    shared = [len(words & set(words_of(one["name"]))) for one in candidates]
    if best := [one for one, n in zip(candidates, shared, strict=True) if n and n == max(shared)]:
        # "orders" picks orders before orders_archive.
        whole = [one for one in best if set(words_of(one["name"].partition(" ")[2])) <= words]
        return whole or best
    places = enumerate(zip(candidates, _ORDINALS, strict=False), 1)
    return [one for number, (one, ordinal) in places if words & {ordinal, str(number)}]


def asks_for_origin(question: str, labels: Mapping[str, str]) -> bool:
    """Only data has lineage. Of a service, the same words ask for a cause."""
    return "table" in labels and bool(_OF_ORIGIN.search(question[:2000]))


def asks_about_a_call(question: str) -> bool:
    return bool(_OF_A_CALL.search(question))


def names_a_thing(labels: Mapping[str, str]) -> bool:
    return any(map(labels.get, _THINGS))


def title_of(labels: Mapping[str, str]) -> str:
    """What an answer says that it is about, such as "job api-checker in app-12"."""
    if labels == WHOLE_CLUSTER:
        return "the whole cluster"
    kept = {name: labels[name] for name in (_kind(labels), "table", *LEVELS) if name in labels}
    title = _name(kept).removeprefix("service ") if _kind(kept) else "this incident"
    return f"{title} for {labels['date']}" if {"date", "table"} <= {*labels} else title


def _readings(mentions: list[Mention], question: str) -> list[list[dict[str, str]]]:
    """Each way to read the question, as the labels of the things that it is then about."""
    words = words_of(question)
    stated = stated_namespaces(question)
    mentions = _best(_at_home(mentions, words), words)
    for name, at in stated:
        mentions = [m for m in mentions if not (names_a_thing(m.labels) and m.places <= at)]
        if not any(one.places & at for one in mentions):
            mentions.append(Mention(name, {"namespace": name}, at))
    # What is called by a name that nobody knows must not be answered for by its neighbours.
    for name, at in stated_workloads(question):
        if not any(one.places & at for one in mentions):
            mentions.append(Mention(name, {"service": name}, at))
    things = [one for one in mentions if names_a_thing(one.labels)]
    taken = frozenset().union(*(one.places for one in things))
    places = [
        one for one in mentions if one not in things and one.places and not one.places & taken
    ]
    places = [one for one in places if one.whole] or places
    is_stated = any(one.places & at for one in places for _, at in stated)
    if any(one.whole for one in places):
        things = [one for one in things if one.whole or _in_places(one, places)]
    if any(one.whole for one in things):
        places = [one for one in places if one.whole or is_stated]
        if not asks_about_a_call(question):
            things = [one for one in things if one.whole]

    groups: list[list[Mention]] = []
    for one in sorted(things, key=lambda one: _rank(one, words)):
        group = next((g for g in groups if _is_one_thing(g[0], one)), None)
        if group is None:
            groups.append(group := [])
        group.append(one)
    is_stated = is_stated and len(groups) == 1  # or it may be said of the other thing
    meanings = [_meanings(group, places, words, is_stated=is_stated) for group in groups]
    if not meanings:
        anywhere = [one for one in mentions if not one.places]
        return [[labels] for labels in _fullest([dict(one.labels) for one in places or anywhere])]
    firsts, *rest = [one for at, one in enumerate(meanings) if one not in meanings[:at]]
    readings = [[first, *_beside(first, rest[: _MOST_THINGS - 1])] for first in firsts]
    # Of a frontend in two namespaces, the one beside the backend is meant.
    together = [r for r in readings if r[1:] and all(_agree(_place(r[0]), one) for one in r)]
    return together or readings


def _at_home(mentions: list[Mention], words: list[str]) -> list[Mention]:
    """In "payment in shop", shop's payment-api goes before a `payment` that is elsewhere."""
    things = [one for one in mentions if names_a_thing(one.labels)]
    homes = [
        one
        for one in mentions
        if one.whole and _kind(one.labels) == "namespace" and _word_before(one, words) == "in"
    ]
    there = [
        one
        for one in things
        if any(h.labels.items() <= one.labels.items() and not h.places & one.places for h in homes)
    ]
    settled = frozenset().union(*(one.places for one in (*there, *homes))) if there else frozenset()
    return [
        one
        for one in mentions
        if one in homes
        or one in there
        or "namespace" not in one.labels
        or not one.places <= settled
    ]


def _word_before(mention: Mention, words: list[str]) -> str:
    before = (word for word in reversed(words[: min(mention.places)]))
    return next((word for word in before if word != "the" and word not in KINDS), "")


def _best(mentions: list[Mention], words: list[str]) -> list[Mention]:
    """For each of the question's words, the names that fit it best."""
    whole = frozenset().union(*(one.places for one in mentions if one.whole))
    mentions = [one for one in mentions if one.whole or not one.places & whole]
    # "daily revenue" means daily_revenue, though there is also a table revenue.
    spans = {one.places for one in mentions}
    mentions = [
        one for one in mentions if not any(frozenset() < one.places < span for span in spans)
    ]
    told = {m.places for m in mentions if _kind(m.labels) == "namespace" and _is_told(m, words)}
    told -= {one.places for one in mentions if names_a_thing(one.labels) and _is_told(one, words)}
    return [one for one in mentions if one.places not in told or not names_a_thing(one.labels)]


def _rank(mention: Mention, words: list[str]) -> tuple[bool, bool, int]:
    """The caller comes first, also in "B is unreachable from A"."""
    return "field" in mention.labels, _word_before(mention, words) != "from", min(mention.places)


def _is_one_thing(one: Mention, other: Mention) -> bool:
    """Words that are only parts of names, or several fields, leave a choice."""
    are_fields = "field" in one.labels and "field" in other.labels
    return bool(one.places & other.places) or are_fields or not (one.whole or other.whole)


def _meanings(
    group: list[Mention], places: list[Mention], words: list[str], *, is_stated: bool
) -> list[dict[str, str]]:
    group = [one for one in group if _in_places(one, places)] or group
    # "the orders service" is not the table orders.
    group = [one for one in group if _is_told(one, words)] or group
    found = []
    for one in sorted(group, key=lambda one: [*_THINGS].index(_kind(one.labels))):
        own = dict(one.labels)
        # Where it was said to be counts, even if its namesake is elsewhere.
        moved = [p.labels for p in places[:1] if is_stated and not {"table", "node"} & {*own}]
        found += [own | dict(place) for place in _in_places(one, places) or moved or [{}]]
    # A Service, its Ingress and its bare pod often share a name.
    namesakes: dict[object, dict[str, str]] = {}
    for labels in _fullest(found):
        key = labels[_kind(labels)], labels.get("table"), frozenset(_place(labels).items())
        namesakes.setdefault(key, labels)
    return list(namesakes.values())


def _in_places(thing: Mention, places: list[Mention]) -> list[Mapping[str, str]]:
    """Those that it may be in, as in "checkout in prod"."""
    if {"table", "node"} & {*thing.labels}:
        return []
    return [place.labels for place in places if _agree(thing.labels, place.labels)]


def _beside(first: dict[str, str], rest: list[list[dict[str, str]]]) -> list[dict[str, str]]:
    near = ([one for one in found if _agree(_place(first), one)] or found for found in rest)
    return [found[0] for found in near if len(found) == 1 and found[0] != first]


def _fullest(found: list[dict[str, str]]) -> list[dict[str, str]]:
    """Metrics know a service, and the cluster knows it with its namespace."""
    distinct = {frozenset(one.items()): one for one in found}
    return [one for key, one in distinct.items() if not any(key < other for other in distinct)]


def _is_told(mention: Mention, words: list[str]) -> bool:
    """Whether the word for its kind stands beside it."""
    beside = {at + step for at in mention.places for step in (-1, 1)} - mention.places
    said = {_KIND_WORDS.get(words[at]) for at in beside if 0 <= at < len(words)}
    return _kind(mention.labels) in said


def _agree(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    return all(one.get(name, value) == value for name, value in other.items())


def _kind(labels: Mapping[str, str]) -> str:
    return next((name for name in (*_THINGS, "namespace") if name in labels), "")


def _place(labels: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in labels.items() if name not in _THINGS}


def _name(labels: Mapping[str, str]) -> str:
    kind = _kind(labels)
    own = ".".join(labels[n] for n in dict.fromkeys(("table", kind)) if n in labels)
    places = [value for name, value in _place(labels).items() if name != kind]
    return " in ".join([f"{_THINGS.get(kind, kind)} {own}", *places])
