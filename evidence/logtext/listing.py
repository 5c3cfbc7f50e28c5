"""Log events as the few lines that a tool shows."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping

from domain.masking import MASK
from domain.wording import listed
from evidence.logtext import stack_traces
from evidence.logtext.events import Event

_LONGEST = 400
# Times, counts and ids, but not an HTTP status that tells of a failure.
_VARYING = re.compile(r"(?<![\w.])(?![45]\d\d(?![\w.]))[a-fA-F]*\d[\w.]*")
# What a caller sent or was given. No name in it need tell a secret from any other value.
_PAYLOAD = re.compile(
    r"(?i)(?:body|payload|headers?|param(?:eter)?s|binds?|bindings|variables|form(?:.?data)?"
    r"|arg(?:s|v|uments)|environ|locals)$"
)

_TRACE_ID = re.compile(r"(?i)\b(?:trace|span)[_.]?id\W{1,3}[0-9a-f]{16,32}\b\"? ?")


def abridged(masked: str, most: int) -> str:
    """A long line loses its trace ids and then its middle: wrapped errors end in the cause."""
    if len(line := " ".join(masked.split())) > most:
        line = _TRACE_ID.sub("", line)
    if len(line) <= most:
        return line
    return f"{line[: most // 2]}…{line[most // 2 + 1 - most :]}"


def distinct_lines(
    events: Iterable[Event], containing: str, most: int, mask: Callable[[str], str]
) -> list[tuple[float, str]]:
    """The last of each sort with its time, masked and counted. A JSON record keeps its fields."""
    last: dict[str, tuple[float, str]] = {}
    counts = Counter[str]()
    for event in events:
        if line := _line(event, containing.lower(), mask):
            counts[sort := _VARYING.sub("0", line)] += 1
            last.pop(sort, None)
            last[sort] = event.at, line
    return [
        (at, f"{line} (×{counts[sort]} like it)" if counts[sort] > 1 else line)
        for sort, (at, line) in list(last.items())[-most:]
    ]


def newest_sorts(
    events: Mapping[str, list[Event]], containing: str, mask: Callable[[str], str]
) -> list[str]:
    """A masked line for each sort, after the names of its writers. The last to begin is first."""
    firsts: dict[str, tuple[float, str]] = {}
    writers: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, own in events.items():
        for event in own:
            if line := _line(event, containing.lower(), mask):
                writers[sort := _VARYING.sub("0", line)][name] += 1
                firsts[sort] = min(firsts.get(sort, (event.at, line)), (event.at, line))
    return [
        f"{listed(list(writers[sort]))} ×{writers[sort].total()}: {abridged(firsts[sort][1], 240)}"
        for sort in sorted(firsts, key=firsts.__getitem__, reverse=True)
    ]


def _line(event: Event, wanted: str, mask: Callable[[str], str]) -> str:
    """Empty unless it holds what is `wanted` once masked: a search must not spell out a secret."""
    is_record = event.lines[0].startswith("{") and len(event.unfolded) == 1
    whole = _without_payloads(event.lines[0]) if is_record else "\n".join(event.lines)
    shown = abridged(mask(whole if is_record else event.gist), _LONGEST)
    if len(lines := event.unfolded) > 1 and not stack_traces.opens(lines[0]):
        # The record above a trace often names the peer, and .NET puts its message below.
        more = lines[0] if event.has_exception else lines[1]
        shown += f" | {abridged(mask(more.strip()), _LONGEST // 2)}"
    if wanted in shown.lower():
        return shown
    for line in mask(whole).splitlines():
        if (at := line.lower().find(wanted)) >= 0:
            return f"{shown} … {line[max(at - 60, 0) : at + 160].strip()}"
    return ""


def _without_payloads(record: str) -> str:
    def reduced(fields: list[tuple[str, object]]) -> dict[str, object]:
        # OpenTelemetry's `body` is the message.
        is_message = {"severitytext", "severity_text"} & {name.lower() for name, _ in fields}
        return {
            k: MASK if _PAYLOAD.search(k[-16:]) and not (is_message and k.lower() == "body") else v
            for k, v in fields
        }

    try:
        kept = json.loads(record, object_pairs_hook=reduced)
    except (ValueError, RecursionError):
        return record
    return json.dumps(kept, ensure_ascii=False, separators=(",", ":"))
