"""The node at which an incident of the first stored format may have stopped."""

import asyncio
from functools import partial

from evidence.findings import merged
from graphs.context import GatherContext
from graphs.gathering import dated, from_source
from graphs.state import GatherOutput, State
from graphs.steps import FORMER_NAMES
from graphs.weighing import follow_suspects, with_evidence


async def gather_services(state: State, context: GatherContext) -> GatherOutput:
    """The work of several nodes in one, since such a turn goes from here to the router."""
    subject, names = state["subject"], (*FORMER_NAMES["services"], "changes")
    looks = [
        from_source(source, context, partial(source.gather, subject))
        for source in context.sources.all
        if source.name in names and await source.applies(subject)
    ]
    found = merged(*await asyncio.gather(*looks))
    followed = await follow_suspects(with_evidence(state, found), context)
    return dated(merged(found, followed), state.get("look", 0))
