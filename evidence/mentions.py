"""Finds the names of services, tables and the like in a person's question, with no model."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from domain.labels import workload_of
from domain.stop_words import VAGUE_WORDS

# The words for a kind, and the label that names a thing of that kind.
KINDS = {
    **dict.fromkeys(("service", "svc", "deployment", "statefulset", "daemonset"), "service"),
    **dict.fromkeys(("cronjob", "workload", "app"), "service"),
    **{name: name for name in ("pod", "ingress", "node", "table", "field", "namespace")},
    **dict.fromkeys(("pvc", "persistentvolumeclaim"), "persistentvolumeclaim"),
    "job": "job_name",
    "ns": "namespace",
}
# Parts of many names, which single out none of them.
_COMMON_PARTS = frozenset(
    {*KINDS, "server", "data", "id", "row", "log", "cluster", "container", "kubernetes", "k8s"}
)
# What is said of a thing. It may be all of a name, but is not taken for a part of one.
_STATES = frozenset(
    """healthy health ready running pending crash crashing restart restarting start starting connect
    connection reach access call memory cpu status new image""".split()  # noqa: SIM905
)
_WORD = r"[^\W_]+"
_TYPED_NAME = re.compile(rf"{_WORD}(?:[-_]+{_WORD})*")
_LABEL = r"[`'\"]?([a-z0-9][a-z0-9-]*)"
_IN_NAMESPACE = re.compile(
    rf"(?:\b(?:in|from|of|on) (?:the )?(?:namespace|ns) |\bnamespace[=:/] ?|(?<!\S)-n ){_LABEL}"
    rf"|\b(?:in|from) (?:the )?{_LABEL}[`'\"]? namespace(?![\w-])"
)
_OF_A_KIND = re.compile(
    r"(?<![\w-])(?:pod|job|deployment|statefulset|daemonset|cronjob|service)"
    rf"(?: named | called |[ /]){_LABEL}"
)
_GLUED_SUFFIX = re.compile(r"(?<=.{3})(?:service|svc)$")


@dataclass(frozen=True)
class Mention:
    """Something that a question may mean."""

    # As a question back would offer it.
    name: str
    # Those that an alert about it would have.
    labels: Mapping[str, str]
    # The places of the question's words that name it.
    places: frozenset[int]
    # False when they are only a part of its name.
    whole: bool = True


def words_of(text: str) -> list[str]:
    """So that "daily revenue" is daily_revenue, and "payment" is payments."""
    return [_singular(word) for word in _written(text)]


def mentions_in(question: str, known: Iterable[tuple[str, Mapping[str, str]]]) -> list[Mention]:
    """Those of the `known` names, each given with its labels, that the question holds."""
    written, words = _written(question), words_of(question)
    telling = {
        at
        for at, word in enumerate(written)
        if word not in VAGUE_WORDS and not word.isdigit() and not _is_common(word)
    }
    # "pod test" is a name, though "test" alone is none.
    introduced = {at for _, places in _stated(_OF_A_KIND, question) for at in places}
    typed = {at: one for one in _stated(_TYPED_NAME, question) for at in one[1]}

    def is_all_of_it(name: str, places: frozenset[int]) -> bool:
        """api-checker is neither `api` nor a part of `api-gateway`."""
        return all(
            workload_of(text) == name or all(_is_common(written[at]) for at in own - places)
            for text, own in (typed[at] for at in places)
        )

    found: list[Mention] = []
    for name, labels in known:
        parts = words_of(name)
        starts = (at for at in range(len(words)) if words[at : at + len(parts)] == parts)
        spans = [frozenset(range(at, at + len(parts))) for at in starts]
        spans = [one for one in spans if len(one) > 1 or one & (telling | introduced)]
        if spans := [one for one in spans if is_all_of_it(name, one)]:
            found += (Mention(name, labels, span) for span in spans)
            continue
        stems = {*parts, *(_singular(_GLUED_SUFFIX.sub("", part)) for part in parts)}
        shared = {at for at, word in enumerate(words) if word in stems}
        places = frozenset(at for at in shared & telling if written[at] not in _STATES)
        if places and is_all_of_it(name, places.union(shared & typed[min(places)][1])):
            found.append(Mention(name, labels, places, whole=False))

    def is_as_written(one: Mention) -> bool:
        return _written(one.name) == [written[at] for at in sorted(one.places)]

    exact = {one.places for one in found if is_as_written(one)}
    return [one for one in found if not one.whole or one.places not in exact or is_as_written(one)]


def stated_namespaces(question: str) -> list[tuple[str, frozenset[int]]]:
    """What it calls a namespace, whether or not there is one, with the places of its words."""
    stated = _stated(_IN_NAMESPACE, question)
    return [one for one in stated if one[0] not in VAGUE_WORDS or one[0] == "test"]


def stated_workloads(question: str) -> list[tuple[str, frozenset[int]]]:
    """Likewise what follows "pod", "job" and the like, and can only be a name."""
    return [one for one in _stated(_OF_A_KIND, question) if re.match(r"[a-z]\w*-\w", one[0])]


def _stated(pattern: re.Pattern[str], question: str) -> list[tuple[str, frozenset[int]]]:
    text, found = question.casefold(), []
    for match in pattern.finditer(text):
        group = match.lastindex or 0
        first = len(_written(text[: match.start(group)]))
        found.append((match[group], frozenset(range(first, first + len(_written(match[group]))))))
    return found


def _is_common(word: str) -> bool:
    return word in _COMMON_PARTS or _singular(word) in _COMMON_PARTS


def services_in(question: str, names: Iterable[str]) -> list[Mention]:
    return mentions_in(question, ((name, {"service": name}) for name in names))


def _written(text: str) -> list[str]:
    return re.findall(_WORD, text.casefold())


def _singular(word: str) -> str:
    return word.removesuffix("s") if len(word) > 3 else word
