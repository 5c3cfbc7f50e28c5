"""Turns the route that is wanted into one that can be taken, and records why."""

from typing import Literal

from opentelemetry import trace

from domain.reports import Route, RouteDecision
from graphs.context import ReasoningContext
from graphs.reasoning.lookup import runbooks_for
from graphs.reasoning.metering import ledger_of
from graphs.reasoning.policy import needs_tools, rule_for
from graphs.reasoning.prompts import single_prompt
from graphs.state import ReasoningState, merge_by_id
from infra.settings.models import Tier
from infra.store.ledger import OverBudget
from observability.prices import worst_case

_OTHER: dict[Tier, Tier] = {"cheap": "strong", "strong": "cheap"}


async def route_model(state: ReasoningState, context: ReasoningContext) -> ReasoningState:
    update: ReasoningState = {
        "final_route": "none",
        "model_tried": False,
        "failed_tiers": [],
        "setbacks": [],
        "draft": None,
        "answer": None,
        "suggestion": None,
        "needs_human": None,
        "unsupported": None,
        "refusal": None,
    }
    update |= await runbooks_for(state, context)
    findings = merge_by_id(state.get("findings", []), update.get("findings", []))
    state = state | update | {"findings": findings}

    rule = rule_for(state, context.settings.router)
    tools = needs_tools(state, context.settings) if rule.tools is None else rule.tools
    update |= await choose(state, context, rule.route, rule.reason or "", tools=tools)
    update["may_escalate"] = rule.escalate
    if not state.get("route") and (first := update["decisions"][0]["route"]) != "human":
        update["route"] = first
    return update


async def choose(
    state: ReasoningState,
    context: ReasoningContext,
    wanted: Route,
    reason: str,
    *,
    tools: bool,
    escalation: bool = False,
    stand_in: bool = True,
) -> ReasoningState:
    """The wanted model, else the other one, else none."""
    setbacks = list(state.get("setbacks", []))
    reasons = [reason]
    route: Route = "none"
    configured = context.settings.models.configured
    if wanted != "none" and not configured:
        reasons.append(f"the {wanted} model was wanted, but no model is configured")
    elif wanted != "none":
        alone = state.get("forced_route") or not stand_in
        for tier in (wanted,) if alone else (wanted, _OTHER[wanted]):
            if tier in state.get("failed_tiers", []):
                continue
            if tier not in configured:
                reasons.append(f"no {tier} model is configured")
            elif obstacle := await _obstacle(state, context, tier):
                reasons.append(f"the {tier} model {obstacle}")
                setbacks.append(f"model: the {tier} model {obstacle}")
            else:
                route = tier
                break
    tools = tools and route == wanted == "strong"
    decision = decide(state, context, route, wanted, "; ".join(reasons), tools, escalation)
    return {"decisions": [decision], "setbacks": setbacks}


def decide(
    state: ReasoningState,
    context: ReasoningContext,
    route: Route | Literal["human"],
    wanted: Route | Literal["human"],
    reason: str,
    tools: bool,
    escalation: bool,
) -> RouteDecision:
    """A decision, put on the timeline and on the node's span."""
    decision = RouteDecision(
        id=f"route-{len(state.get('decisions', [])) + 1}",
        route=route,
        wanted=wanted,
        tools=tools,
        escalation=escalation,
        reason=reason,
    )
    # An event's own `id` is its place on the timeline.
    context.record("route", {name: value for name, value in decision.items() if name != "id"})
    trace.get_current_span().set_attributes(
        {
            "tocsin.route": route,
            "tocsin.route.wanted": wanted,
            "tocsin.route.tools": tools,
            "tocsin.route.escalation": escalation,
            "tocsin.route.reason": reason,
        }
    )
    return decision


def to_route(state: ReasoningState) -> Literal["conclude", "diagnose", "investigate"]:
    decision = state["decisions"][-1]
    if decision["route"] in ("cheap", "strong"):
        return "investigate" if decision["tools"] else "diagnose"
    return "conclude"


async def _obstacle(state: ReasoningState, context: ReasoningContext, tier: Tier) -> str | None:
    settings = context.settings
    model = settings.models.configured[tier]
    if outage := await context.models.outages.reason(model):
        return f"was not called, since a moment ago it {outage}"
    # Also loads the price list, off the event loop, for a model that only a variant has.
    client = await context.models.client(model)
    worst = worst_case(model, single_prompt(state, settings), client.dialect.output_tokens)
    try:
        await ledger_of(context).check(state["risk"]["level"], worst)
    except OverBudget as refusal:
        return f"was not called: that {refusal}"
    return None
