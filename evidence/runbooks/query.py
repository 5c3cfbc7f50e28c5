"""What is searched for, and how it is reworded when nothing fits."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from typing_extensions import TypedDict

from domain.incidents import Subject
from domain.wording import cut
from evidence.prometheus.links import metric_names
from evidence.runbooks.index import Index
from evidence.runbooks.vocabulary import is_specific
from evidence.words import stem, terms, words

_LONGEST = 1500
# Labels that say what kind of thing is in trouble, and those that say which one, or whose.
_KIND_LABELS = ("service", "app", "application", "component", "job", "system")
_INSTANCE_LABELS = re.compile(
    r"instance|host(name)?|node|pod|container|namespace|cluster|deployment|statefulset|daemonset"
    r"|job_name|region|zone|env(ironment)?|team|tenant|customer"
)
# Hosts, pods and paths: web-3, db01.example.com, shop/cart-7d9f, /var/lib.
_INSTANCE = re.compile(r"(?<!\S)(?:\S*[a-z][-_.]?\d\S*|\S*\w[./]\w\S*|/\S+)")


class Query(TypedDict):
    # What is wrong, in a line: a runbook must speak of this to fit.
    headline: str
    # The alert rule's name, which a runbook must speak of as well.
    name: str
    # More words, which help a runbook that has them and do not count against one that has not.
    detail: str
    labels: str
    # Words that only say which host or pod it is.
    instances: str
    asked: bool


def query_for(subject: Subject) -> Query:
    labels = subject["labels"]
    kinds = [labels[key] for key in _KIND_LABELS if key in labels]
    return Query(
        headline=cut(subject["title"] or subject["description"], 300),
        name=labels.get("alertname", "")[:200],
        # Sibling runbooks, as for space and for inodes, differ in the metrics that they speak of.
        detail="\n".join([subject["description"][:_LONGEST], *metric_names(subject)[:6]]).strip(),
        labels=" ".join(kinds)[:200],
        instances=" ".join(v for k, v in labels.items() if _INSTANCE_LABELS.fullmatch(k))[:500],
        asked=subject["asked"],
    )


def question(text: str) -> Query:
    return Query(
        headline=cut(text, 300),
        name="",
        detail=text[300:_LONGEST],
        labels="",
        instances="",
        asked=True,
    )


def rewritten(tried: list[Query], index: Index) -> Query | None:
    """The next wording that has not been tried, if there is one."""
    seen = [_gist(query) for query in tried]
    return next((q for q in _rewrites(tried[0], index) if _gist(q) not in seen), None)


def _rewrites(query: Query, index: Index) -> Iterator[Query]:
    instances = set(words(query["instances"])) - index.title_words

    def plain(text: str) -> str:
        kept = [word for word in words(_INSTANCE.sub(" ", text)) if word not in instances]
        return " ".join(_respelled(word, index) for word in kept)

    headline, name = plain(query["headline"]), plain(query["name"])
    yield {**query, "headline": headline, "name": name}
    # A title such as "Monitor 4711 triggered" says nothing, and the description says it all.
    if not any(is_specific(term) and index.knows(term) for term in terms(f"{headline} {name}")):
        first_sentence = re.split(r"(?<=[.!?])\s|\n", query["detail"].strip())[0]
        # Its words stay, since "Redis is down" also says nothing to a folder with no Redis.
        yield {
            **query,
            "headline": f"{headline} {plain(cut(first_sentence, 300))}".strip(),
            "name": "",
        }


def _respelled(word: str, index: Index) -> str:
    """A word that no runbook has, as the two words or the near spelling that a title has."""
    if len(word) < 6 or index.knows(stem(word)):
        return word
    for at in range(3, len(word) - 2):
        if word[:at] in index.title_words and word[at:] in index.title_words:
            return f"{word[:at]} {word[at:]}"
    alike = [known for known in index.title_words if known[:2] == word[:2]]
    return next(iter(get_close_matches(word, alike, n=1, cutoff=0.85)), word)


def _gist(query: Query) -> tuple[list[str], list[str]]:
    return words(query["headline"]), words(query["name"])
