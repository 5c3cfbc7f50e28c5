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
from evidence.runbooks.vocabulary import is_commonplace, is_specific
from evidence.words import IDENTIFIER, compact, stem, terms

_SHORTLIST = 20
_DETAIL_WEIGHT = 0.6
# A word that no runbook has may be only the name of a host or a team.
_UNKNOWN_WEIGHT = 0.6
# The strength at which a runbook counts as fully speaking of a term: once, in its opening.
_SPOKEN_OF = 0.4
# The weight from which one term tells one subject from another.
_TELLING = 0.45
# The same for a term that is part of some runbook's name.
_DISTINCT = 0.2
# And in a headline, which is worded less carefully than a rule's name.
_DISTINCT_IN_HEADLINE = 0.35


@dataclass(frozen=True)
class Fit:
    """How a runbook and a query agree. All but `substance` run from 0 to 1."""

    # The share of the runbook's name that the query says.
    named: float
    # The shares of the headline, and of the whole query, that the runbook speaks of.
    covered: float
    overall: float
    # The weight of the specific terms that they have in common.
    substance: float
    # How far each has a word that the other lacks: payments against checkout.
    conflict: float
    # It lacks the first telling word of the headline, which mostly names what is in trouble.
    lacks_subject: bool
    # The name of the alert's rule, or else its headline, sets it apart from this runbook.
    is_for_another_rule: bool

    @property
    def names_it(self) -> bool:
        agreement = self.named + self.covered - 1.5 * self.conflict**2
        least_named = 0.35 if self.substance >= 2 and not self.conflict else 0.5
        return (
            agreement >= 1.25
            and self.named >= least_named
            and self.covered >= 0.4
            and self.conflict < _TELLING
        )

    @property
    def retells_it(self) -> bool:
        """The query says the name, in among everyday words that no runbook has."""
        agrees = self.named >= 0.7 and self.conflict < 0.3 and self.overall >= 0.35
        return agrees and not self.lacks_subject

    @property
    def describes_it(self) -> bool:
        """For a runbook whose title says little, such as a code name or a number."""
        enough = self.substance >= 2.5 + 3 * self.conflict
        return enough and self.overall >= 0.65 and self.covered >= 0.5

    @property
    def is_good(self) -> bool:
        agrees = self.names_it or self.retells_it or self.describes_it
        return agrees and not self.is_for_another_rule

    @property
    def could_do(self) -> bool:
        """Enough for a runbook that has no rival."""
        return self.substance >= 1.3 and self.overall >= 0.4 and not self.lacks_subject

    @property
    def is_near(self) -> bool:
        """Worth a person's glance, though not to be offered."""
        return self.covered >= 0.45 and self.substance >= 1

    @property
    def boost(self) -> float:
        """What a runbook's BM25 score is multiplied by."""
        by_name = (0.3 + self.named) * (1 - self.conflict / 2)
        return max(by_name, self.overall if self.describes_it else 0)


@dataclass(frozen=True)
class Candidate:
    runbook: Runbook
    score: float
    fit: Fit
    fits: bool


def search(query: Query, index: Index) -> list[Candidate]:
    """The nearest runbooks, best first. Only the first may be offered, and only if it fits."""
    judge = _Judge(query, index)
    texts = (query["headline"], query["name"], query["detail"])
    nearest = index.nearest(judge.everything, texts, _SHORTLIST)
    ranked = sorted((judge.candidate(*near) for near in nearest), key=lambda one: -one.score)
    if len(ranked) > 1 and _is_a_toss_up(ranked[0], ranked[1]):
        ranked[0] = replace(ranked[0], fits=False)
    elif ranked and _stands_alone(*ranked):
        ranked[0] = replace(ranked[0], fits=True)
    elif query["asked"] and ranked and not ranked[0].fits:
        answering = next((one for one in ranked if judge.is_answered_in(one.runbook)), None)
        if answering:
            ranked.remove(answering)
            ranked.insert(0, replace(answering, fits=True))
    return ranked


def _stands_alone(best: Candidate, *rest: Candidate) -> bool:
    """A title and an alert may each have words that the other does without."""
    rivals = (one.score for one in rest if one.runbook.path != best.runbook.path)
    # No rule is named like a title in prose, so there a rule's name rules nothing out.
    is_prose = not IDENTIFIER.fullmatch(best.runbook.title) and best.fit.covered >= 0.8
    is_open = is_prose or not best.fit.is_for_another_rule
    return is_open and best.fit.could_do and max(rivals, default=0) < best.score / 2


def _is_a_toss_up(best: Candidate, second: Candidate) -> bool:
    """Two teams' runbooks of one name, say, with nothing in the query to choose by."""
    twins = compact(best.runbook.title) == compact(second.runbook.title)
    margin = 0.85 if twins else 0.999
    return best.runbook.path != second.runbook.path and second.score > margin * best.score


class _Judge:
    def __init__(self, query: Query, index: Index) -> None:
        self._index = index
        self._core = index.wanted(f"{query['headline']} {query['name']}")
        self._subject = [wanted for wanted in self._core if is_specific(wanted.term)][:1]
        in_rule = set(terms(query["name"])) - set(terms(query["labels"]))
        self._rule = [wanted for wanted in self._core if wanted.term in in_rule]
        in_core = {wanted.term for wanted in self._core}
        detail = index.wanted(f"{query['labels']} {query['detail']}")
        self.everything = self._core + [
            replace(w, weight=w.weight * _DETAIL_WEIGHT) for w in detail if w.term not in in_core
        ]
        self._said: dict[str, float] = defaultdict(float)
        for wanted in (*self._core, *detail):
            for form, credit in wanted.forms.items():
                self._said[form] = max(self._said[form], credit)
                for part in filter(is_specific, form.split()):
                    self._said[part] = max(self._said[part], credit / 2)

    def candidate(self, entry: Entry, score: float) -> Candidate:
        fit = self._fit(entry)
        return Candidate(entry.runbook, score * fit.boost, fit, fit.is_good)

    def _fit(self, entry: Entry) -> Fit:
        name = max(map(self._credits, entry.names), key=self._share_said)
        unsaid = max(
            (self._index.weight(t) for t in name if not is_commonplace(t) and not name[t]),
            default=0,
        )
        foreign = [w.weight * _absence(w, entry) for w in self._core if not is_commonplace(w.term)]
        shared = [w for w in self.everything if w.credit(entry.strengths) >= _SPOKEN_OF * 0.7]
        if self._rule:
            is_for_another = any(self._rules_out(w, entry, unsaid) for w in self._rule)
        else:
            siblings = (self._names_a_sibling(w, entry, unsaid) for w in self._core)
            is_for_another = any(name.values()) and any(siblings)
        return Fit(
            named=self._share_said(name),
            covered=self._share_spoken_of(self._core, entry),
            overall=self._share_spoken_of(self.everything, entry),
            substance=sum(w.weight for w in shared if is_specific(w.term)),
            conflict=min(unsaid, max(foreign, default=0)),
            lacks_subject=any(w.weight * _absence(w, entry) >= _TELLING for w in self._subject),
            is_for_another_rule=is_for_another,
        )

    def _rules_out(self, wanted: Wanted, entry: Entry, unsaid: float) -> bool:
        """Rules are named with care, so one word of a rule's name can tell it from a sibling."""
        if is_commonplace(wanted.term) or wanted.credit(entry.in_name):
            return False
        never_mentioned = not wanted.credit(entry.strengths) and self._index.knows(wanted.term)
        if never_mentioned and wanted.weight >= _TELLING:
            return True
        # Siblings mention each other, so the text of NodeNotReady does not make it PodNotReady.
        names_others = wanted.term in self._index.title_terms
        return min(unsaid, wanted.weight) >= (_DISTINCT if names_others else _TELLING)

    def _names_a_sibling(self, wanted: Wanted, entry: Entry, unsaid: float) -> bool:
        """The headline has another title's word in place of one of this title's."""
        is_anothers = wanted.term in self._index.title_terms and not wanted.credit(entry.in_name)
        is_distinct = min(unsaid, wanted.weight) >= _DISTINCT_IN_HEADLINE
        counts = wanted in self._subject or _absence(wanted, entry) > 0
        return is_anothers and is_distinct and counts and is_specific(wanted.term)

    def _credits(self, name: list[str]) -> dict[str, float]:
        """For each term of a runbook's name, how nearly the query says it."""
        earned = {stem(word): self._said.get(stem(word), 0) for word in name}
        for first, second in pairwise(name):
            pair = stem(first), stem(second)
            together = max(
                self._said.get(form, 0) for form in (stem(first + second), " ".join(pair))
            )
            earned.update({term: max(earned[term], together) for term in pair})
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

    def is_answered_in(self, runbook: Runbook) -> bool:
        """A question may be about one paragraph of a runbook that is named for something else."""
        if sum(w.weight for w in self._core if is_specific(w.term)) < 1.2:
            return False
        passage = best_passage(runbook, self._core, "")
        return passage is not None and passage.share >= 0.85


def _absence(wanted: Wanted, entry: Entry) -> float:
    """From 0 for a term that the runbook speaks of, to 1 for one that it never mentions."""
    return 1 - min(1, wanted.credit(entry.strengths) / _SPOKEN_OF)
