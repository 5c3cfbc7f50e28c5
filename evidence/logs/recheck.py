"""Whether a service still logs what a finding quotes."""

import re
from collections.abc import Awaitable, Callable
from itertools import pairwise

from domain.masking import MASK
from evidence.logtext.events import Event
from evidence.recheck import LONGEST_LAG, FaultState, Recheck

# The last events that hold a text, between two times, up to a number.
Search = Callable[[str, float, float, int], Awaitable[list[Event]]]

_MOST = 200
_FEWEST = 3
_SHORTEST_PHRASE = 8
# So many of its longest pauses, and at least so many seconds, and an error has stopped.
_PAUSES, _QUIET = 3, 5


async def state_in_log(search: Search, asked: Recheck) -> FaultState:
    quoted = re.search(r"“(.+?)”", asked.claim.get("statement", ""), re.S)
    if not quoted and asked.claim["kind"] == "down" and not asked.claim.get("hearsay"):
        # The log had fallen silent. If it still is, the service may now log elsewhere.
        resumed = await search("", asked.since + _QUIET, asked.now + 1, 1)
        return "cleared" if resumed else "unknown"
    if not (phrase := _fixed_phrase(quoted[1] if quoted else "")):
        return "unknown"
    resolved, now = asked.resolved_at, asked.now
    before = await search(phrase, asked.since - 60, resolved, _MOST)
    # From as far back, since a file is passed over by when it was last written, which may lag.
    lately = await search(phrase, asked.since - 60, now + 1, _MOST)
    after = [one for one in lately if one.at >= resolved]
    if asked.claim["kind"] in ("crash", "down") and not asked.claim.get("hearsay"):
        last = await search("", asked.since - 60, now + 1, 1)
        return _state_of_ending([*before, *after], last, asked)
    then, since = ([one.at for one in events if one.is_error] for events in (before, after))
    # Of a line that is written once, silence says nothing.
    if len(then) < _FEWEST:
        return "unknown"
    last_at = (since or then)[-1]
    if now - last_at > max(_QUIET, _PAUSES * max(b - a for a, b in pairwise(then))):
        return "cleared" if -LONGEST_LAG < last_at - resolved < 30 else "unknown"
    if len(since) < _FEWEST:
        return "too_soon"
    rate = len(since) / max(1, now - (after[0].at if len(after) == _MOST else resolved))
    return "remains" if rate >= len(then) / max(1, then[-1] - then[0]) / 3 else "too_soon"


def _state_of_ending(endings: list[Event], last: list[Event], asked: Recheck) -> FaultState:
    """A process has come back if its log goes on for a while past its last ending."""
    if not (endings and last):
        return "unknown"
    if last[0].at - endings[-1].at > _QUIET:
        return "cleared" if endings[-1].at < asked.resolved_at else "too_soon"
    # It may have been replaced by one that logs elsewhere, so only new endings count against it.
    return "remains" if endings[-1].at > asked.resolved_at + _QUIET else "too_soon"


def _fixed_phrase(quote: str) -> str:
    """Its longest stretch with no number, id or joint, which each repeat of the line holds."""
    parts = re.split(rf"\S*\d\S*|{re.escape(MASK)}|[^\w .'-]", quote)
    phrase = max(map(str.strip, parts), key=len)
    return phrase if len(phrase) >= _SHORTEST_PHRASE else ""
