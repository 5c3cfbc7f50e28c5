"""The reasoning nodes and the edges between them."""

from graphs.flow import Flow, add_step
from graphs.reasoning.conclude import conclude
from graphs.reasoning.diagnose import diagnose
from graphs.reasoning.investigate import build_investigate
from graphs.reasoning.router import route_model, to_route
from graphs.reasoning.verify import verify
from graphs.state import ReasoningState


def add_reasoning(builder: Flow, then: str) -> None:
    """Lead into `route_model`; `verify` leaves for the node `then` once `answer` is set."""
    routes = {"conclude": conclude, "diagnose": diagnose, "investigate": build_investigate()}

    def after_verify(state: ReasoningState) -> str:
        return then if state.get("answer") else to_route(state)

    add_step(builder, "route_model", route_model)
    builder.add_conditional_edges("route_model", to_route)
    for name, step in routes.items():
        add_step(builder, name, step)
        builder.add_edge(name, "verify")
    add_step(builder, "verify", verify)
    builder.add_conditional_edges("verify", after_verify, [*routes, then])
