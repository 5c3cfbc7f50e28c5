"""The terms under which an incident is indexed, and by which it is found."""

import re
from collections.abc import Mapping, Sequence
from hashlib import blake2b

# Held by every incident that lists show by default.
LISTED = "listed"

_TYPED = "q="
_PAIR = re.compile(r"([^\s=]+)=(\S+)")
# So that "crashlooping" finds KubePodCrashLooping.
_JOINED_PAIR = re.compile(r"(?=([A-Z][a-z]+[A-Z][a-z]+))")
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
    pairs = " ".join(_JOINED_PAIR.findall(text))
    words = _parted(word_terms(f"{text} {_unjoined(text)} {pairs}"), singly=True)
    return [*words[:_MOST_WORDS], *(label_term(name, value) for name, value in named)]


def word_terms(text: str) -> list[str]:
    """A text with no word in it, such as "???", gives a term that no incident has."""
    words = re.findall(r"[^\W_]+", text.casefold()) or ([""] if text.strip() else [])
    return list(dict.fromkeys(f"w={word}" for word in words))


def label_term(name: str, value: str) -> str:
    return "l=" + blake2b(f"{name}={value}".encode(), digest_size=8).hexdigest()


def text_terms(text: str) -> list[str]:
    """What a person typed, for `spellings` to read."""
    return [f"{_TYPED}{text.strip()}"] if text.strip() else []


def spellings(terms: Sequence[str]) -> list[list[str]]:
    """The sets of indexed terms that a search may mean. An incident needs all of any one."""
    others = [term for term in terms if not term.startswith(_TYPED)]
    text = " ".join(term.removeprefix(_TYPED) for term in terms if term.startswith(_TYPED))
    readings = [word_terms(text), word_terms(_unjoined(text))]
    if pairs := _PAIR.findall(text):
        labels, rest = [label_term(*pair) for pair in pairs], _PAIR.sub("", text)
        readings += [labels + word_terms(one) for one in (rest, _unjoined(rest))]
        readings.append([label_term(*text.split("=", 1))])  # a value with spaces
    # As this release indexes words, then as the first did, which kept each whole.
    spelt = (
        (*words, *others)
        for reading in readings
        for words in (_parted(reading, singly=False), map(_short, reading))
    )
    return [list(one) for one in dict.fromkeys(spelt)]


def matches(text: str, title: str, labels: Mapping[str, str]) -> bool:
    """Whether a search for the text finds an alert with this title and these labels."""
    own = set(incident_terms(title, labels))
    return any(own.issuperset(terms) for terms in spellings(text_terms(text)))


def _unjoined(text: str) -> str:
    """So that "crash" and "CrashLooping" find KubePodCrashLooping."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)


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
