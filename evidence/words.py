"""Turns text into search terms."""

import re
import unicodedata
from functools import cache, lru_cache

from domain.stop_words import STOP_WORDS

# How alert rules are named: DiskFull, etcdNoLeader, disk_full.
IDENTIFIER = re.compile(
    r"\b(?:(?=\w*[a-z])[A-Za-z][A-Za-z\d]*?(?:[a-z\d][A-Z]|[A-Z]{2}[a-z]{2})[A-Za-z\d]*"
    r"|[A-Za-z][A-Za-z\d]*(?:_[A-Za-z\d]+)+)\b"
)
_URL = re.compile(r"\w{1,10}://\S+")
_HUMP = re.compile(
    r"(?<=[a-z]{2})(?=[A-Z]|[45]xx)|(?<=[A-Z\d])(?=[A-Z][a-z]{2})"
    r"|(?<=[A-Z]{2}|[A-Z][a-z])(?=[A-Z][a-rt-z])|(?<=No|Of|To|Up|In|On|Is)(?=[A-Z])"
)
# Scripts without spaces are taken two characters at a time.
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]+")
_WORD = re.compile(r"[^\W_]+")
# Counts, sizes, durations and hashes say which one and how much, never what.
_MEASURE = re.compile(r"(?![45]\d\d$|[45]xx$)\d\w*|\w*\d\w+\d\w*(?<!p99)|[a-z]\d?(?<!s3)")
_NEGATIONS = re.compile(r"\b(?:can ?not|\w+n['’]t|non|no|never|without|unable)\b")


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    import snowballstemmer  # slow to import: it loads every language

    # A stemmer keeps state, so threads cannot share one.
    american = re.sub(r"(?<=\w{3})is(?=(?:e[sdr]?|ing|ation)$)", "iz", word)
    return str(snowballstemmer.stemmer("english").stemWord(american))


def words(text: str) -> list[str]:
    """The words that carry meaning, in order, with names such as DiskFull taken apart."""
    text = _HUMP.sub(" ", _URL.sub(" ", text)).casefold()
    if not text.isascii():
        text = _UNSPACED.sub(_pairs, text)
        text = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return [word for word in _WORD.findall(_NEGATIONS.sub("not", text)) if _says_something(word)]


def terms(text: str) -> list[str]:
    return [stem(word) for word in words(text)]


@cache
def term_set(fixed_text: str) -> frozenset[str]:
    """The terms of a word list, made on first use so that no import loads the stemmer."""
    return frozenset(terms(fixed_text))


def compact(name: str) -> str:
    """The same for DiskFull, disk-full and "Disk full"."""
    return "".join(_WORD.findall(unicodedata.normalize("NFKC", name).casefold()))


# Small, since every number and id in an alert passes through it.
@lru_cache(maxsize=4096)
def _says_something(word: str) -> bool:
    return len(word) <= 40 and word not in STOP_WORDS and not _MEASURE.fullmatch(word)


def _pairs(run: re.Match[str]) -> str:
    return f" {' '.join(run[0][at : at + 2] for at in range(max(1, len(run[0]) - 1)))} "
