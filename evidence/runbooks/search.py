"""Judges whether the nearest runbook fits a query.

A rank only says which runbook is nearest, and one always is. So fit is judged apart, in shares
that mean the same for three runbooks as for five thousand: how much of the runbook's name the
query says, and how much of the query the runbook speaks of.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from evidence.runbooks.index import Entry, Index, Wanted
from evidence.runbooks.passages import best_passage
from evidence.runbooks.query import Query
from evidence.runbooks.runbook import Runbook
from evidence.runbooks.vocabulary import is_specific
from evidence.runbooks.words import stem

_SHORTLIST = 20
_DETAIL_WEIGHT = 0.6
# A word that no runbook has may be only the name of a host or a team.
_UNKNOWN_WEIGHT = 0.6
# The strength at which a runbook counts as fully speaking of a term: once, in its opening.
_SPOKEN_OF = 0.4
# The weight from which one term tells one subject from another.
_TELLING = 0.45


@dataclass(frozen=True)
class Candidate:
    runbook: Runbook
    score: float
    fits: bool
    debug: str = ""


def search(query: Query, index: Index) -> list[Candidate]:
    """The nearest runbooks, best first. Only the first may be offered, and only if it fits."""
    question = _Question(query, index)
    texts = (query["headline"], query["name"], query["detail"])
    nearest = index.nearest(question.everything, texts, _SHORTLIST)
    ranked = sorted((question.judge(*near) for near in nearest), key=lambda one: -one.score)
    if len(ranked) > 1 and _is_a_toss_up(ranked[0], ranked[1]):
        ranked[0] = replace(ranked[0], fits=False)
    return ranked


def _is_a_toss_up(best: Candidate, second: Candidate) -> bool:
    return best.runbook.path != second.runbook.path and second.score > 0.99 * best.score


class _Question:
    def __init__(self, query: Query, index: Index) -> None:
        self._index = index
        self._asked = query["asked"]
        self._core = index.wanted(f"{query['headline']} . {query['name']}")
        in_core = {wanted.term for wanted in self._core}
        detail = index.wanted(query["detail"])
        self.everything = self._core + [
            replace(w, weight=w.weight * _DETAIL_WEIGHT) for w in detail if w.term not in in_core
        ]
        self._said: dict[str, float] = defaultdict(float)
        for wanted in (*self._core, *detail):
            for form, credit in wanted.forms.items():
                for term in (form, *form.split()):
                    self._said[term] = max(self._said[term], credit)

    def judge(self, entry: Entry, score: float) -> Candidate:
        name = max(map(self._credits, entry.names), key=self._share_said)
        named = self._share_said(name)
        covered = self._share_spoken_of(self._core, entry)
        overall = self._share_spoken_of(self.everything, entry)
        shared = [w for w in self.everything if w.credit(entry.strengths) >= _SPOKEN_OF * 0.7]
        substance = sum(w.weight for w in shared if is_specific(w.term))
        other = self._is_about_another_thing(name, entry)
        by_name = named >= 0.55 and covered >= 0.55 and named + covered >= 1.35 and not other
        by_text = overall >= 0.65 and substance >= 2.5 and covered >= 0.5 and not other
        fits = by_name or by_text or (self._asked and self._is_answered_in(entry.runbook))
        return Candidate(
            entry.runbook,
            score * (0.5 + named),
            fits,
            f"n{named:.2f} c{covered:.2f} o{overall:.2f} s{substance:.1f} {'X' if other else ''}",
        )

    def _credits(self, name: list[str]) -> dict[str, float]:
        """For each term of a runbook's name, how nearly the query says it."""
        earned = {stem(word): self._said.get(stem(word), 0) for word in name}
        for first, second in pairwise(name):
            if stem(first + second) in self._said:
                earned[stem(first)] = earned[stem(second)] = 1
        return earned

    def _share_said(self, name: Mapping[str, float]) -> float:
        total = sum(map(self._index.weight, name))
        said = sum(self._index.weight(term) * credit for term, credit in name.items())
        # A name such as "Warning" or "Issues" is said by every alert, and means none of them.
        return said / max(total, 0.5)

    def _share_spoken_of(self, wanted: Sequence[Wanted], entry: Entry) -> float:
        total = found = 0.0
        for item in wanted:
            known = any(map(self._index.knows, item.forms))
            total += item.weight * (1 if known else _UNKNOWN_WEIGHT)
            found += item.weight * min(1, item.credit(entry.strengths) / _SPOKEN_OF)
        return found / total if total else 0

    def _is_about_another_thing(self, name: Mapping[str, float], entry: Entry) -> bool:
        """Each has a telling word that the other lacks: payments against checkout."""
        weight = self._index.weight
        return any(not credit and weight(t) >= _TELLING for t, credit in name.items()) and any(
            w.weight >= _TELLING and not w.credit(entry.strengths) for w in self._core
        )

    def _is_answered_in(self, runbook: Runbook) -> bool:
        """A question may be about one paragraph of a runbook that is named for something else."""
        if sum(is_specific(w.term) for w in self._core) < 2:
            return False
        passage = best_passage(runbook, self._core, "")
        return passage is not None and passage.share >= 0.85
