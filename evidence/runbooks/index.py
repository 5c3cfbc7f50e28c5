"""Ranks runbooks for a query: BM25 over weighted fields, with synonyms and pairs of words."""

import heapq
import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from evidence.runbooks.runbook import Role, Runbook
from evidence.runbooks.vocabulary import Synonyms, is_commonplace, means_trouble
from evidence.words import stem, terms, words

# A runbook is about what its name and its opening say. Its steps mention much else in passing.
_NAME_WEIGHT = 3.0
_ROLE_WEIGHTS: dict[Role | None, float] = {
    "meaning": 1.0,
    None: 1.0,
    "impact": 0.4,
    "diagnosis": 0.25,
    "fix": 0.25,
    "aside": 0.1,
}
_SYNONYM_WEIGHT = 0.8
_PAIR_WEIGHT = 0.3
_SATURATION = 1.2
# In weighted terms. Fixed, where BM25 takes the mean, so that a file is analysed on its own.
_USUAL_LENGTH = 40


@dataclass(frozen=True)
class Wanted:
    """One term of a query, and the terms that count as it, each with its credit."""

    term: str
    weight: float
    forms: dict[str, float]

    def credit(self, strengths: Mapping[str, float]) -> float:
        return max(credit * strengths.get(form, 0) for form, credit in self.forms.items())


@dataclass(frozen=True)
class Entry:
    runbook: Runbook
    # The words of each of its names.
    names: list[list[str]]
    # Its names' terms and pairs, each with a strength of 1.
    in_name: dict[str, float]
    # How strongly, from 0 to 1, it is about each term and each pair of terms.
    strengths: dict[str, float]


class Index:
    def __init__(
        self, runbooks: Sequence[Runbook], synonyms: Synonyms, earlier: "Index | None" = None
    ) -> None:
        """Runbooks that an earlier index holds are not analysed again."""
        known = {entry.runbook: entry for entry in earlier._entries} if earlier else {}
        self._entries: list[Entry] = [known.get(book) or _analyse(book) for book in runbooks]
        self._synonyms = synonyms
        self._holders: dict[str, list[int]] = defaultdict(list)
        for number, entry in enumerate(self._entries):
            for term in entry.strengths:
                self._holders[term].append(number)
        self.title_words = {word for e in self._entries for name in e.names for word in name}
        self.title_terms = set(map(stem, self.title_words))

    def knows(self, term: str) -> bool:
        return term in self._holders

    def weight(self, term: str) -> float:
        """From near 0 for a term that is everywhere, to 1 for one that a single runbook has."""
        # As if there were more runbooks without the term: two of three is not yet "everywhere".
        total = len(self._entries) + 20
        holders = max(1, len(self._holders.get(term, ())))
        rarity = math.log(1 + total / holders) / math.log(1 + total)
        if is_commonplace(term):
            return min(rarity, 0.15)
        return 0.35 if means_trouble(term) else rarity

    def wanted(self, text: str) -> list[Wanted]:
        said = words(text)
        stems = [stem(word) for word in said]
        forms: dict[str, dict[str, float]] = {term: {term: 1.0} for term in stems}
        for size in (1, 2, 3):
            for at in range(len(said) - size + 1):
                phrase = tuple(stems[at : at + size])
                others = dict.fromkeys(self._synonyms.of(phrase), _SYNONYM_WEIGHT)
                others[stem("".join(said[at : at + size]))] = 1.0  # "file system", "filesystem"
                for term in phrase:
                    forms[term] = others | forms[term]
        return [Wanted(term, self._weight_of(term, alike), alike) for term, alike in forms.items()]

    def nearest(
        self, wanted: Iterable[Wanted], texts: Iterable[str], count: int
    ) -> list[tuple[Entry, float]]:
        """The best entries with their scores. Word order in `texts` earns a little more."""
        in_order = sorted({pair for text in texts for pair in pairs(terms(text))})
        phrases = [Wanted(pair, _PAIR_WEIGHT * self.weight(pair), {pair: 1}) for pair in in_order]
        scores: dict[int, float] = defaultdict(float)
        for item in (*wanted, *phrases):
            earned: dict[int, float] = {}
            for form, share in item.forms.items():
                for number in self._holders.get(form, ()):
                    credit = share * self._entries[number].strengths[form]
                    earned[number] = max(credit, earned.get(number, 0))
            for number, credit in earned.items():
                scores[number] += item.weight * credit
        best = heapq.nlargest(count, sorted(scores), key=scores.__getitem__)
        return [(self._entries[number], scores[number]) for number in best]

    def _weight_of(self, term: str, forms: Iterable[str]) -> float:
        """A rare word for a common thing tells no more than the common word would."""
        alike = [self.weight(form) for form in forms if form != term and self.knows(form)]
        own = self.weight(term)
        return min(own, (own + min(alike)) / 2) if alike else own


def pairs(stems: Sequence[str]) -> list[str]:
    return [f"{first} {second}" for first, second in pairwise(stems)]


def _analyse(runbook: Runbook) -> Entry:
    counts: dict[str, float] = defaultdict(float)
    length = 0.0
    for section, role in runbook.sections:
        weight = _ROLE_WEIGHTS[role]
        for text in ("" if role else section.heading, *(block.text for block in section.blocks)):
            stems = terms(text)
            length += weight * len(stems)
            for term in (*stems, *(pairs(stems) if weight == 1 else ())):
                counts[term] += weight
    damping = 0.5 + 0.5 * max(0.5, length / _USUAL_LENGTH)
    for term in counts:
        counts[term] /= damping

    names = [words(name) for name in runbook.names]
    in_name = {term: 1.0 for name in names for term in _terms_of_name(name)}
    for term in in_name:
        counts[term] += _NAME_WEIGHT
    for term in set(terms(runbook.setting)):
        counts[term] += 1
    strengths = {sys.intern(term): n / (n + _SATURATION) for term, n in counts.items()}
    return Entry(runbook, _fullest(names), in_name, strengths)


def _fullest(names: list[list[str]]) -> list[list[str]]:
    """A file's name is often its title cut short, and "lag" alone would fit any kind of lag."""
    title, *others = names
    in_title = set(map(stem, title))
    return [title, *(n for n in others if len(n) > 1 and not in_title.issuperset(map(stem, n)))]


def _terms_of_name(name: list[str]) -> list[str]:
    stems = [stem(word) for word in name]
    return [*stems, *pairs(stems), *(stem(first + second) for first, second in pairwise(name))]
