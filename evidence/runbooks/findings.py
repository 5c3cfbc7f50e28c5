"""Turns matched runbooks into findings small enough for every prompt."""

import zlib
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal

from domain.findings import Evidence, Finding, Unchecked
from evidence.runbooks.passages import Passage, opening, passages_of, shortened, size, steps_of
from evidence.runbooks.runbook import Runbook

SOURCE = "runbooks"
# Bytes of summary and steps for all of an incident's runbooks: under 400 tokens.
_ROOM = 1300
_ROOM_FOR_A_FURTHER_ONE = 220
_ROOM_FOR_OPENING = 220
_ROOM_FOR_ANSWER = 560

MatchedBy = Literal["url", "name", "search"]


@dataclass(frozen=True)
class Match:
    runbook: Runbook
    by: MatchedBy
    # The passage that answers a person's question.
    answer: Passage | None = None


def evidence_of(matches: Sequence[Match], problems: Sequence[str]) -> Evidence:
    further = [_finding(match, _ROOM_FOR_A_FURTHER_ONE) for match in matches[1:]]
    room = _ROOM - _ROOM_FOR_A_FURTHER_ONE * len(further)
    flaws = [f"{m.runbook.path}: {m.runbook.flaw}" for m in matches if m.runbook.flaw]
    gaps = []
    if faults := [*flaws, *problems]:
        rest = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
        gaps.append(unchecked("unreadable", f"not read in full: {'; '.join(faults[:3])}{rest}"))
    return Evidence(findings=[*(_finding(m, room) for m in matches[:1]), *further], unchecked=gaps)


def unchecked(what: str, reason: str) -> Unchecked:
    return Unchecked(id=f"runbooks-{what}", source=SOURCE, reason=reason)


def answer_text(runbook: Runbook, answer: Passage, room: int) -> Passage:
    """The answer, and as much as fits of what follows it under the same heading."""
    text, last = shortened(answer.text, room), answer.lines[1]
    for passage in passages_of(runbook):
        if passage.lines > answer.lines:
            if passage.heading != answer.heading or size(f"{text} {passage.text}") > room:
                break
            text, last = f"{text} {passage.text}", passage.lines[1]
    return Passage(answer.heading, text, (answer.lines[0], last), answer.role, answer.numbered)


def _finding(match: Match, room: int) -> Finding:
    runbook = match.runbook
    # Search can take a neighbour's runbook for the alert's own, and the reader should know.
    what = "Closest runbook" if match.by == "search" and not match.answer else "Runbook"
    label = shortened(f"{what} {runbook.title} ({runbook.path})", room // 2)
    left = room - size(label)
    if match.answer:
        quote: Passage | None = answer_text(runbook, match.answer, min(_ROOM_FOR_ANSWER, left))
    else:
        quote = opening(runbook)
    summary = f"{label}."
    if quote:
        limit = _ROOM_FOR_ANSWER if match.answer else _ROOM_FOR_OPENING
        summary = f"{label}: {shortened(quote.text, min(limit, left))}"

    left = room - size(summary)
    kept, every = steps_of(runbook, left)
    steps = [step.text for step in kept]
    if kept != every:
        more = f"More in {runbook.path}, lines {every[0].lines[0]}–{every[-1].lines[1]}."
        kept, _ = steps_of(runbook, left - size(more))
        steps = [step.text for step in kept] + ([more] if size(more) <= left else [])

    cited = [quote] if match.answer and quote else every
    data: dict[str, Any] = {
        "path": runbook.path,
        "title": runbook.title,
        "heading": cited[0].heading[:200] if cited else runbook.title,
        "lines": [cited[0].lines[0], cited[-1].lines[1]] if cited else list(runbook.lines),
        "matched_by": match.by,
    }
    if runbook.action:
        data["action"] = deepcopy(runbook.action)
    place = f"{runbook.path}#{runbook.title}" if runbook.is_topic else runbook.path
    return Finding(
        id=f"rb-{zlib.crc32(place.encode()) % 16**5:05x}",
        source=SOURCE,
        kind="guidance",
        conclusive=False,
        summary=summary,
        data=data,
        steps=steps,
    )
