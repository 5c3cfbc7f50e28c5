"""Finds the names of services, tables and the like in a person's question, with no model."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from domain.stop_words import VAGUE_WORDS

# Parts of many names, which single out none of them.
_COMMON_PARTS = frozenset(
    {"service", "svc", "server", "app", "table", "field", "data", "id", "row", "node", "pod", "log"}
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
        at: word
        for at, word in enumerate(words)
        if written[at] not in VAGUE_WORDS and word not in _COMMON_PARTS and not word.isdigit()
    }
    found = []
    for name, labels in known:
        parts = words_of(name)
        starts = (at for at in range(len(words)) if words[at : at + len(parts)] == parts)
        spans = (frozenset(range(at, at + len(parts))) for at in starts)
        if span := next((one for one in spans if len(one) > 1 or one & telling.keys()), None):
            found.append(Mention(name, labels, span))
            continue
        stems = {*parts, *(_singular(_GLUED_SUFFIX.sub("", part)) for part in parts)}
        if places := frozenset(at for at, word in telling.items() if word in stems):
            found.append(Mention(name, labels, places, whole=False))
    return found


def services_in(question: str, names: Iterable[str]) -> list[Mention]:
    return mentions_in(question, ((name, {"service": name}) for name in names))


def _written(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _singular(word: str) -> str:
    return word.removesuffix("s") if len(word) > 3 else word
