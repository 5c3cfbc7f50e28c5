"""Picks the few lines of a runbook that are worth a reader's, or a prompt's, attention."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from evidence.runbooks.index import Wanted, pairs
from evidence.runbooks.markdown import Block, Section
from evidence.runbooks.runbook import Role, Runbook, only_gives_role
from evidence.words import terms

_ASKS_FOR: dict[Role, re.Pattern[str]] = {
    "impact": re.compile(r"\b(?:impact|consequence|how (?:bad|serious)|what happens)", re.I),
    "meaning": re.compile(r"\b(?:means?|meaning|explain|why|what (?:is|are|causes))\b", re.I),
    "diagnosis": re.compile(r"\b(?:diagnos|debug|investigat|troubleshoot|check|find out)", re.I),
}
# What is kept or left out whole: a block of code, a code span, a word, or any other character.
_PIECE = re.compile(r"```.*?```|`[^`]*`|[!-_a-~]+|.", re.S)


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
    passages: list[Passage] = []
    for number, (section, role) in enumerate(runbook.sections):
        heading = section.heading or runbook.title
        own = [
            Passage(
                heading, _joined(g), (g[0].lines[0], g[-1].lines[1]), role, g[0].kind == "numbered"
            )
            for g in _groups(section)
        ]
        # A subheading may be the step itself, or the condition under which to take it.
        if number and not only_gives_role(heading):
            if own:
                gap = "\n" if own[0].text.startswith("```") else " "
                text = f"{heading.rstrip(':.')}:{gap}{own[0].text}"
                own[0] = replace(own[0], text=text, lines=(section.line, own[0].lines[1]))
            elif role:
                own = [Passage(heading, heading, (section.line, section.line), role, False)]
        passages += own
    return passages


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
        first = opening(runbook)
        fixes = [p for p in passages if p.role is None and p != first]
    for_checks = min(sum(size(p.text) for p in checks), room * 2 // 5)
    kept = _first(fixes, room - for_checks)
    kept += _first(checks, room - sum(size(p.text) for p in kept))
    return sorted(kept, key=lambda p: p.lines), sorted(fixes + checks, key=lambda p: p.lines)


def size(text: str) -> int:
    """In bytes, which follow tokens more closely than characters do; and a few for a separator."""
    return len(text.encode()) + 4


def shortened(text: str, room: int) -> str:
    """Cut at a sentence's end if possible, and never inside a command, which could change it."""
    if size(text) <= room:
        return text
    start = ""
    for piece in _PIECE.finditer(text):
        if size(start + piece[0]) + 4 > room:
            break
        start += piece[0]
    sentences = re.match(r".*[.;。](?=\s|$)(?=[^`]*$)", start, re.S)
    if sentences and sentences.end() > len(start) / 2:
        start = sentences[0]
    return f"{start.rstrip()} …".lstrip()


def _first(passages: list[Passage], room: int) -> list[Passage]:
    kept: list[Passage] = []
    for passage in passages:
        if size(passage.text) > room:
            if not kept and len(text := shortened(passage.text, room)) > 20:
                kept.append(replace(passage, text=text))
            elif kept and kept[-1].text.endswith(":"):  # it only introduces what was left out
                kept.pop()
            break
        kept.append(passage)
        room -= size(passage.text)
    return kept


def _groups(section: Section) -> list[list[Block]]:
    groups: list[list[Block]] = []
    for block in section.blocks:
        is_bare_name = block.kind == "bullet" and " " not in block.text
        if groups and (block.kind == "code" or (is_bare_name and groups[-1][0].text.endswith(":"))):
            groups[-1].append(block)
        else:
            groups.append([block])
    return groups


def _joined(blocks: list[Block]) -> str:
    text = blocks[0].text
    for before, block in pairwise(blocks):
        fenced = block.text.startswith("```") or before.text.endswith("```")
        text += (
            "\n" if fenced else ", " if before.kind == block.kind == "bullet" else " "
        ) + block.text
    return text


def _present(text: str) -> dict[str, float]:
    stems = terms(text)
    return dict.fromkeys((*stems, *pairs(stems)), 1.0)
