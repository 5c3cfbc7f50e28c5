"""Finds a model's quotation in what it cites. This needs no vocabulary of faults."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from domain.findings import Finding
from domain.incidents import Subject
from domain.masking import Masker
from domain.names import stem_of
from evidence.tools import NO_EVIDENCE
from graphs.reasoning.text import clip

# Letters and digits, besides the name of what is blamed.
_SHORTEST = 8
_MOST_PARTS = 3
_LONGEST_SHOWN = 400
_WORD = re.compile(r"[^\W_]+")
# These arguments narrow a search, so they neither name the result's subject nor make up its text.
_FILTER = re.compile(r'"(?:contains|namespace)"\s*:\s*"(?:[^"\\]|\\.)*"')


class Passage(NamedTuple):
    finding: Finding
    # In the finding's own spelling.
    text: str
    # The whole lines that hold it.
    lines: str

    def is_about(self, component: str) -> bool:
        """Whether its lines, its result's heading, the call or the finding's claim name it."""
        data = self.finding["data"]
        around = [self.lines, self.finding.get("claim", {}).get("component") or ""]
        if "tool" in data:
            first = data["result"].partition("\n")[0]
            around += [_arguments(self.finding), first if first.endswith(":") else ""]
        return any(_names(text, component) for text in around)


def passages(
    quote: str, component: str | None, cited: list[Finding], subject: Subject, mask: Masker
) -> Iterator[Passage]:
    """Where the words stand, tool results first. Case, punctuation and an ellipsis are forgiven.

    Words of the alert, of the model's own query or of a clean result stand nowhere.
    """
    parts = [words for part in re.split(r"\.{3}|…", quote) if (words := _WORD.findall(part))]
    parts = parts[:_MOST_PARTS]
    letters = "".join(word for words in parts for word in words).casefold()
    if len(letters.replace("".join(_WORD.findall(component or "")).casefold(), "")) < _SHORTEST:
        return
    pattern = re.compile(r".{0,300}?".join(r"[\W_]+".join(words) for words in parts), re.I)
    alert = " ".join([subject["title"], subject["description"], *subject["labels"].values()])
    if pattern.search(alert):
        return
    for finding in sorted(cited, key=lambda one: "tool" not in one["data"]):
        is_result = "tool" in finding["data"]
        if is_result and pattern.search(_arguments(finding)):
            continue
        text = finding["data"]["result"] if is_result else mask(finding["summary"])
        for found in pattern.finditer(text):
            before = text[: found.start()].rpartition("\n")[2]
            after = text[found.end() :].partition("\n")[0]
            if not (lines := before + found[0] + after).startswith(NO_EVIDENCE):
                whole = before.rpartition(" ")[2][-40:] + found[0] + after.partition(" ")[0][:40]
                yield Passage(finding, clip(" ".join(whole.split()), _LONGEST_SHOWN), lines)


def _arguments(finding: Finding) -> str:
    return _FILTER.sub("", finding["data"]["arguments"])


def _names(text: str, component: str) -> bool:
    """As whole words, in any of the name's spellings: `cartservice` names `cart-service`."""
    words, wanted = _WORD.findall(text), stem_of(" ".join(_WORD.findall(component)))
    longest = len(_WORD.findall(component)) + 1
    return any(
        stem_of(" ".join(words[at : at + length])) == wanted
        for at in range(len(words))
        for length in range(1, longest + 1)
    )
