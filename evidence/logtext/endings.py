"""Whether a log ends as that of a process that crashed, or that was told to stop."""

import re
from collections.abc import Sequence

from evidence.logtext.events import Event, last_words

_STOPPING = re.compile(
    r"(?i)\bSIG(?:TERM|INT|QUIT)\b|signal:? (?:15|terminated)\b|shutting down"
    r"|shutdown (?:request|complete)"
    r"|requested shutdown|is shut down|normal shutdown"
)
_STARTING = re.compile(
    r"(?i)\b(?:listening|starting|started|booting|serving)\b|ready (?:to accept|for conn)"
    r"|running on"
)
# What a server says as it gives up, after which it shuts down in good order.
_GIVING_UP = re.compile(
    r"(?i)\b(?:application|worker|hosting) (?:run |startup )?failed(?: to (?:start|boot)|\W*$)"
    r"|\] Aborting$|aborting startup"
)
# How long a process takes to stop, and how long before that its successor may have started.
_HANDOVER = 60
# A supervisor adds a line or two after a crash, and the next attempt begins with some.
_AFTERWORDS = 4


def crash_at_end(last: Sequence[Event]) -> Event | None:
    if any(event.is_fatal for event in last[-_AFTERWORDS - 1 :]):
        return last_words(last)
    ending = [event for event in last if event.at >= last[-1].at - _HANDOVER]
    ends = [n for n, event in enumerate(ending) if event.is_fatal or _gives_up(event)]
    if not ends or not (stop_at_end(last) or len(ending) - ends[-1] <= 2 * _AFTERWORDS):
        return None
    if any(_starts(event) for event in ending[ends[-1] + 1 :]):
        return None
    if fatal := [n for n in ends if ending[n].is_fatal]:
        return last_words(ending[: fatal[-1] + 1]) if stop_at_end(last) else None
    reasons = (event for event in ending if not _GIVING_UP.search(event.gist[:300]))
    return last_words(reasons) or ending[ends[0]]


def _gives_up(event: Event) -> bool:
    return bool(_GIVING_UP.search(event.unfolded[0][:300]))


def _starts(event: Event) -> bool:
    return bool(_STARTING.search(event.gist[:300])) and "checkpoint" not in event.gist


def stop_at_end(last: Sequence[Event]) -> Event | None:
    """The line that says why it stopped, unless another process has taken its place."""
    if not last:
        return None
    ending = [event for event in last if event.at >= last[-1].at - _HANDOVER]
    stops = [n for n, event in enumerate(ending) if _STOPPING.search(event.gist[:300])]
    # Work that goes on after it is another replica's, and an error may be of a dependency's stop.
    stops = [n for n in stops if not ending[n].is_error]
    if not stops or len(ending) - stops[-1] > _AFTERWORDS + 2:
        return None
    starts = [n for n, event in enumerate(ending) if n not in stops and _starts(event)]
    if any(n > stops[-1] or ending[n].writer != ending[stops[-1]].writer for n in starts):
        return None
    return ending[next(n for n in stops if n > max(starts, default=-1))]
