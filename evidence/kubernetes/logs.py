"""The logs of the containers that matter, as events."""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from domain.errors import SourceUnavailable
from domain.wording import cut
from evidence.kubernetes.cluster import Cluster, NotRecorded
from evidence.kubernetes.log_dates import dated_lines, zone_shift
from evidence.kubernetes.workloads import Container, Pod
from evidence.logtext.events import Event, events_of, last_words

_LISTENING = re.compile(
    r"(?i)\b(?:listen\w*|start\w*|serving|running|bound|initiali[sz]ed)\b.{0,80}?"
    r"(?:\bport(?:\(s\))?\W{1,4}|(?:[\]*\s\"]|0\.0\.0\.0|localhost|127\.0\.0\.1):)(\d{2,5})\b"
)
# What a kubelet answers, with status 200, in place of a log that it has lost.
_NOT_ITS_OWN = re.compile(
    r"(?m)^(?:\S+Z )?(?:unable to retrieve container logs for|failed to try resolving symlinks in"
    r"|failed to (?:open log file|create fsnotify watcher)) ?.*$"
)


class LogName(NamedTuple):
    namespace: str
    pod: str
    container: str
    previous: bool = False

    @classmethod
    def of(cls, pod: Pod, container: Container, previous: bool = False) -> "LogName":
        return cls(pod.item["metadata"]["namespace"], pod.name, container.name, previous)


@dataclass
class Logs:
    """Nothing here is masked."""

    now: float
    texts: dict[LogName, str] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    _pods: set[str] = field(default_factory=set)
    _events: dict[LogName, list[Event]] = field(default_factory=dict)

    async def read(self, cluster: Cluster, names: Iterable[LogName]) -> None:
        async def read_one(name: LogName) -> None:
            try:
                self.texts[name] = _NOT_ITS_OWN.sub("", await cluster.log(*name))
                self._pods.add(name.pod)
            except NotRecorded:
                pass
            except SourceUnavailable as error:
                # A previous log is gone once the kubelet has tidied up, which is no gap in our
                # view.
                if not name.previous:
                    self.gaps.append(str(error))

        await asyncio.gather(*map(read_one, names))

    def has(self, pod: Pod) -> bool:
        return pod.name in self._pods

    def events(self, pod: Pod, container: Container, previous: bool = False) -> list[Event]:
        """An event's time is 0 where the log has no dates."""
        name = LogName.of(pod, container, previous)
        if name not in self._events:
            text = self.texts.get(name, "")
            shift = zone_shift(text, pod, container, self.now)
            self._events[name] = events_in_log(text, shift, self.now)
        return self._events[name]

    def last_run(self, pod: Pod, container: Container) -> list[Event]:
        """Until a container runs again, its current log is that of the run that ended."""
        current = [] if container.is_running else self.events(pod, container)
        return current or self.events(pod, container, previous=True)

    def last_words(self, pod: Pod, container: Container) -> Event | None:
        kept = container.last_exit.get("message") or ""  # the termination log
        return last_words(self.last_run(pod, container) or events_in_log(kept))

    def listening_ports(
        self, pod: Pod, container: Container, purpose: re.Pattern[str] | None = None
    ) -> set[int]:
        texts = (self.texts.get(LogName.of(pod, container, old), "") for old in (False, True))
        lines = (cut(line, 500) for text in texts for line in text.splitlines())
        told = filter(None, map(_LISTENING.search, lines))
        return {int(said[1]) for said in told if not purpose or purpose.search(said.string)}


def events_in_log(text: str, shift: float | None = None, now: float = 0) -> list[Event]:
    return list(events_of(dated_lines(text, shift, now)))
