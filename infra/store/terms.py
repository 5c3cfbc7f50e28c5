"""The terms under which an incident is indexed, and by which it is found."""

import re
from collections.abc import Mapping, Sequence
from hashlib import blake2b

# Held by every incident that lists show by default.
LISTED = "listed"

_MOST_WORDS = 128
_MOST_LABELS = 64
# Of one title or value. A description that was put in a label is not worth indexing.
_LONGEST_TEXT = 200
# Scripts that put no spaces between words: Thai, kana and Han.
_UNSPACED = re.compile("([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f]+)")


def incident_terms(title: str, labels: Mapping[str, str]) -> list[str]:
    """Words of the title and the label values, and the labels whole."""
    named = list(labels.items())[:_MOST_LABELS]
    text = " ".join(part[:_LONGEST_TEXT] for part in (title, *(value for _, value in named)))
    split = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)  # so that "crash" finds KubePodCrashLooping
    words = _parted(word_terms(f"{text} {split}"), singly=True)
    return [*words[:_MOST_WORDS], *(label_term(name, value) for name, value in named)]


def word_terms(text: str) -> list[str]:
    """A text with no word in it, such as "???", gives a term that no incident has."""
    words = re.findall(r"[^\W_]+", text.casefold()) or ([""] if text.strip() else [])
    return list(dict.fromkeys(f"w={word}" for word in words))


def label_term(name: str, value: str) -> str:
    return "l=" + blake2b(f"{name}={value}".encode(), digest_size=8).hexdigest()


def spellings(terms: Sequence[str]) -> list[list[str]]:
    """A search as this release indexes words, then as the first did, which kept each whole."""
    parted, whole = _parted(terms, singly=False), list(map(_short, terms))
    return [parted] if parted == whole else [parted, whole]


def _short(term: str) -> str:
    return term[:26] if term.startswith("w=") else term


def _parted(terms: Sequence[str], *, singly: bool) -> list[str]:
    """Text with no spaces goes by its pairs of characters, and with `singly` by each one too."""
    found: list[str] = []
    singles: list[str] = []
    for term in terms:
        if not (term.startswith("w=") and _UNSPACED.search(term)):
            found.append(_short(term))
            continue
        for at, part in enumerate(_UNSPACED.split(term[2:])):
            pairs = [part[n : n + 2] for n in range(len(part) - 1)] if at % 2 else []
            found += (_short(f"w={piece}") for piece in pairs or [part] if piece)
            singles += (f"w={sign}" for sign in (part if singly and at % 2 else ""))
    return list(dict.fromkeys([*found, *singles]))
