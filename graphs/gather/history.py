"""Recalls what people confirmed to be behind similar incidents."""

from domain.incidents import Subject
from evidence.history.past_causes import recalled, terms_of
from graphs.context import RunContext
from graphs.state import GatherInput, GatherOutput
from infra.store.causes import Causes


async def applies(subject: Subject, context: RunContext) -> bool:
    return await context.run.patiently(Causes(context.run.database, context.settings).exist)


async def recall(state: GatherInput, context: RunContext) -> GatherOutput:
    subject, causes = state["subject"], Causes(context.run.database, context.settings)
    terms = terms_of(subject["title"], subject["labels"])
    candidates = await context.run.patiently(lambda: causes.sharing(terms))
    return {"findings": recalled(subject, candidates)}
