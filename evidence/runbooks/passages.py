"""Picks the few lines of a runbook that are worth a reader's, or a prompt's, attention."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from evidence.runbooks.index import Wanted, pairs
from evidence.runbooks.markdown import Block, Section
from evidence.runbooks.runbook import Role, Runbook
from evidence.runbooks.words import terms

_ASKS_FOR: dict[Role, re.Pattern[str]] = {
    "impact": re.compile(r"\b(?:impact|consequence|how (?:bad|serious)|what happens)", re.I),
    "meaning": re.compile(r"\b(?:means?|meaning|explain|why|what (?:is|are|causes))\b", re.I),
    "diagnosis": re.compile(r"\b(?:diagnos|debug|investigat|troubleshoot|check|find out)", re.I),
}


@dataclass(frozen=True)
class Passage:
    """A block, with the commands or the list that it introduces."""

    heading: str
    text: str
    lines: tuple[int, int]
    role: Role | None
    numbered: bool
    # For the answer to a question: how much of the question it speaks of.
    share: float = 0


def passages_of(runbook: Runbook) -> list[Passage]:
    return [
        Passage(
            section.heading or runbook.title,
            _joined(group),
            (group[0].lines[0], group[-1].lines[1]),
            role,
            group[0].kind == "numbered",
        )
        for section, role in runbook.sections
        for group in _groups(section)
    ]


def best_passage(runbook: Runbook, wanted: Sequence[Wanted], question: str) -> Passage | None:
    """The passage that says the most of what the runbook's name leaves open."""
    in_name = _present(" ".join([*runbook.names, runbook.setting]))
    asks_for = next((role for role, test in _ASKS_FOR.items() if test.search(question)), "fix")
    total = sum(item.weight for item in wanted) or 1

    def rated(passage: Passage) -> Passage:
        present = in_name | _present(f"{passage.heading} . {passage.text}")
        share = sum(item.weight * item.credit(present) for item in wanted) / total
        return replace(passage, share=share)

    def merit(passage: Passage) -> float:
        is_what_to_do = asks_for == "fix" and (passage.numbered or passage.role == "diagnosis")
        return passage.share + (0.15 if passage.role == asks_for else 0.1 * is_what_to_do)

    return max(map(rated, passages_of(runbook)), key=merit, default=None)


def opening(runbook: Runbook) -> Passage | None:
    passages = passages_of(runbook)
    candidates = [p for role in ("meaning", None) for p in passages if p.role == role]
    # "Owner: payments" and the like come first in many runbooks, and explain nothing.
    sentences = [p for p in candidates if not p.numbered and not re.match(r"[\w ]{1,20}:", p.text)]
    return next(iter(sentences), None)


def steps_of(runbook: Runbook, room: int) -> tuple[list[Passage], list[Passage]]:
    """The steps that fit in `room` bytes, and all of them, both in the runbook's order.

    The fix and the diagnosis are each cut only at their end: a procedure with a step missing from
    its middle would be worse than one that stops and says so.
    """
    passages = passages_of(runbook)
    fixes = [p for p in passages if p.role == "fix" or (p.role is None and p.numbered)]
    checks = [p for p in passages if p.role == "diagnosis"]
    if not fixes and not checks:
        fixes = [p for p in passages if p.role is None and p != opening(runbook)]
    for_checks = min(sum(size(p.text) for p in checks), room * 2 // 5)
    kept = _first(fixes, room - for_checks)
    kept += _first(checks, room - sum(size(p.text) for p in kept))
    return sorted(kept, key=lambda p: p.lines), sorted(fixes + checks, key=lambda p: p.lines)


def size(text: str) -> int:
    """In bytes, which follow tokens more closely than characters do; and a few for a separator."""
    return len(text.encode()) + 4


def shortened(text: str, room: int) -> str:
    """Cut at the end of a sentence if possible, and never inside a command."""
    if size(text) <= room:
        return text
    start = text.encode()[: max(0, room - 8)].decode(errors="ignore")
    if start.count("```") % 2:
        start = start.rpartition("```")[0]
    start = start.rstrip("`") if text[len(start) :].startswith("`") else start
    if start.count("`") % 2:
        start = start.rpartition("`")[0]
    ends = [end.end() for end in re.finditer(r"[.;:]\s|。|\n", start)]
    ends = [end for end in ends if end > len(start) / 2 and not start.count("`", 0, end) % 2]
    whole_words = start if start.endswith("`") else start.rpartition(" ")[0] or start
    if whole_words.count("`") % 2:
        whole_words = start
    return f"{(start[: ends[-1]] if ends else whole_words).rstrip()} …".lstrip()


def _first(passages: list[Passage], room: int) -> list[Passage]:
    kept: list[Passage] = []
    for passage in passages:
        if size(passage.text) > room:
            if not kept and len(text := shortened(passage.text, room)) > 20:
                kept.append(replace(passage, text=text))
            break
        kept.append(passage)
        room -= size(passage.text)
    return kept


def _groups(section: Section) -> list[list[Block]]:
    groups: list[list[Block]] = []
    for block in section.blocks:
        if groups and block.kind == "code":
            groups[-1].append(block)
        else:
            groups.append([block])
    return groups


def _joined(blocks: list[Block]) -> str:
    return " ".join(block.text for block in blocks).replace(" ```\n", "\n```\n")


def _present(text: str) -> dict[str, float]:
    stems = terms(text)
    return dict.fromkeys((*stems, *pairs(stems)), 1.0)
