"""From an alert about a table to the loader that damaged it.

data_trace ─┬─ data_measure ────────────┐                ┌─ data_blame
            ├─ data_recompute ──────────┼─ data_collect ─┤
            └─ data_compare, per source ┘                └─ data_clear
"""

from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from domain.errors import BadInput, TocsinError
from domain.incidents import Subject
from evidence.warehouse import findings
from evidence.warehouse.findings import unchecked, volume_note
from evidence.warehouse.results import ALL, Comparison, Figure, Plan, Recomputed
from evidence.warehouse.source import DataSource
from evidence.warehouse.warehouse import Warehouse
from graphs.context import GatherContext
from graphs.flow import END, START, Flow, add_step
from graphs.state import GatherOutput


def _by_table(kept: list[Comparison], new: list[Comparison]) -> list[Comparison]:
    return list({found["table"]: found for found in (*kept, *new)}.values())


class DataState(GatherOutput, total=False):
    subject: Subject
    plan: Plan
    figure: Figure
    recomputed: list[Recomputed]
    compared: Annotated[list[Comparison], _by_table]
    differs: bool


class _OneSource(TypedDict):
    warehouse: str | None
    table: str
    date: str


def _warehouse(state: DataState, context: GatherContext) -> Warehouse:
    return context.sources[DataSource].warehouses.named(state["subject"]["labels"].get("warehouse"))


async def trace(state: DataState, context: GatherContext) -> DataState:
    subject = state["subject"]
    table, field, day = (subject["labels"].get(name) for name in ("table", "field", "date"))
    update: DataState = {"findings": told} if (told := findings.failed_run(subject)) else {}
    try:
        warehouse = _warehouse(state, context)
        if (node := subject["labels"].get("dbt_node")) and warehouse.settings.dbt_manifest:
            table = node
        elif node and not table:
            raise BadInput("set the warehouse's dbt_manifest, which says what a test is about")
        plan = await warehouse.plan(table or ALL, field, day, subject["started_at"])
        if subject["asked"] and not day and not findings.is_about_absence(subject["title"]):
            # A person speaks of figures that they have seen, which a day with no file has not.
            due, plan = plan["date"], await warehouse.plan(table or ALL, field)
            if due > plan["date"]:
                reason = f"no file has come for {due}, so {plan['date']} was checked"
                update["unchecked"] = [unchecked("day", reason)]
    except TocsinError as error:
        reason = f"{table or 'The table'} was not checked: {error}"
        return update | {"unchecked": [unchecked("warehouse", reason)]}
    return update | {"plan": plan}


def fan_out(state: DataState) -> list[Any]:
    from langgraph.types import Send

    if "plan" not in state:
        return [END]
    plan, warehouse = state["plan"], state["subject"]["labels"].get("warehouse")
    sources = [_OneSource(warehouse=warehouse, table=t, date=plan["date"]) for t in plan["sources"]]
    return ["data_measure", "data_recompute", *(Send("data_compare", one) for one in sources)]


async def measure(state: DataState, context: GatherContext) -> DataState:
    plan = state["plan"]
    if plan["table"] == ALL:
        return {}
    try:
        return {"figure": await _warehouse(state, context).measure(plan, state["subject"]["title"])}
    except TocsinError as error:
        return {"unchecked": [unchecked("history", f"The history of {plan['table']}: {error}")]}


async def recompute(state: DataState, context: GatherContext) -> DataState:
    try:
        return {"recomputed": await _warehouse(state, context).recompute(state["plan"])}
    except TocsinError as error:
        return {"unchecked": [unchecked("jobs", f"Derived fields were not recomputed: {error}")]}


async def compare(state: _OneSource, context: GatherContext) -> DataState:
    warehouse = context.sources[DataSource].warehouses.named(state["warehouse"])
    return {"compared": [await warehouse.compare(state["table"], state["date"])]}


async def collect(state: DataState, context: GatherContext) -> DataState:
    sources = any(found["faults"] or volume_note(found) for found in state["compared"])
    jobs = any(found["verdict"] == "differs" for found in state.get("recomputed", []))
    return {"differs": sources or jobs}


def what_differs(state: DataState) -> Literal["data_blame", "data_clear"]:
    return "data_blame" if state["differs"] else "data_clear"


async def blame(state: DataState, context: GatherContext) -> DataState:
    causes = findings.causes(*_results(state))
    rest = await clear(state, context)
    return {"findings": causes + rest["findings"], "unchecked": rest["unchecked"]}


async def clear(state: DataState, context: GatherContext) -> DataState:
    found = findings.coverage(*_results(state))
    silent = findings.silences(state["subject"], state["compared"])
    return {"findings": silent + found["findings"], "unchecked": found["unchecked"]}


def _results(state: DataState) -> tuple[Plan, Figure | None, list[Comparison], list[Recomputed]]:
    return state["plan"], state.get("figure"), state["compared"], state.get("recomputed", [])


def _build() -> Flow:
    builder = Flow("data", DataState, is_subgraph=True)
    add_step(builder, "data_trace", trace)
    add_step(builder, "data_measure", measure)
    add_step(builder, "data_recompute", recompute)
    add_step(builder, "data_compare", compare)
    add_step(builder, "data_collect", collect)
    add_step(builder, "data_blame", blame)
    add_step(builder, "data_clear", clear)
    parallel = ["data_measure", "data_recompute", "data_compare"]
    builder.add_edge(START, "data_trace")
    builder.add_conditional_edges("data_trace", fan_out, [*parallel, END])
    for name in parallel:
        builder.add_edge(name, "data_collect")
    builder.add_conditional_edges("data_collect", what_differs)
    builder.add_edge("data_blame", END)
    builder.add_edge("data_clear", END)
    return builder


flow = _build()
