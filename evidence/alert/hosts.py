"""Adds to an alert about a host's CPU, memory or disk the process that took it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from domain.errors import SourceUnavailable
from evidence.alert.conditions import kind_of
from evidence.alert.explanation import Explanation
from evidence.alert.measuring import Episode
from evidence.alert.promql import selectors
from evidence.discovery.components import NODE_METRICS, Components
from evidence.discovery.usage import heaviest_user


async def with_user(
    episode: Episode, explanation: Explanation, names: Components, labels: Mapping[str, str]
) -> Explanation:
    measure = episode.condition.measure
    kind, read = kind_of(measure), selectors(measure)
    is_of_host = read and read[0].name.startswith(NODE_METRICS) and "instance" in labels
    # Bytes do not tell who takes inodes, nor CPU time who waits for a disk.
    is_other = any(word in str(measure) for word in ("_files{", "_files_", "iowait", "steal"))
    if kind not in ("cpu", "memory", "disk_full") or not is_of_host or is_other:
        return explanation
    ask = partial(episode.server.range, grid=episode.grid)
    try:
        user = await heaviest_user(
            ask, episode.grid, names.knowledge, kind, labels, explanation.since
        )
    except SourceUnavailable as error:
        user = str(error)
    if isinstance(user, str):
        return replace(explanation, gap=f"which process it is: {user}")
    told = replace(explanation, statement=f"{explanation.statement} {user.statement}")
    if user.has_grown:
        told.steps = [user.step, *(explanation.steps if kind == "disk_full" else ())]
    if user.has_grown and kind != "disk_full":
        told.kind, told.strength, told.traced_to = kind, "likely", user.name
    return told
