"""Whether a log ends as that of a process that crashed, or that was told to stop."""

import re
from collections.abc import Sequence

from evidence.logs.events import Event, last_words

_STOPPING = re.compile(
    r"(?i)\bSIG(?:TERM|INT|QUIT)\b|signal:? (?:15|terminated)\b|shutting down"
    r"|shutdown (?:request|complete)"
    r"|requested shutdown|is shut down|normal shutdown"
)
_STARTING = re.compile(
    r"(?i)\b(?:listening|starting|started|booting|serving)\b|ready (?:to accept|for conn)"
    r"|running on"
)
# How long a process takes to stop, and how long before that its successor may have started.
_HANDOVER = 60
# A supervisor adds a line or two after a crash, and the next attempt begins with some.
_AFTERWORDS = 4


def crash_at_end(last: Sequence[Event]) -> Event | None:
    if not any(event.is_fatal for event in last[-_AFTERWORDS - 1 :]):
        return None
    return last_words(last)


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
    starts = [n for n, event in enumerate(ending) if _STARTING.search(event.gist[:300])]
    starts = [n for n in starts if n not in stops and "checkpoint" not in ending[n].gist]
    if any(n > stops[-1] or ending[n].writer != ending[stops[-1]].writer for n in starts):
        return None
    return ending[next(n for n in stops if n > max(starts, default=-1))]
