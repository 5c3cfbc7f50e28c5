"""What an investigation concludes, and by which route."""

from typing import Any, Literal, NotRequired, get_args

from typing_extensions import TypedDict

from domain.diagnosis import Basis, Diagnosis, Scored, Suspect

Route = Literal["none", "cheap", "strong"]
ROUTES: tuple[Route, ...] = get_args(Route)
# agreed: it named code's cause, or none where code had none. added: it named a cause where code
# had none. refined: it kept code's component, with another kind. replaced: it
# blamed another component. refused: its answer did not pass the check, and code's stands.
Stance = Literal["agreed", "added", "refined", "replaced", "refused"]
STANCES: tuple[Stance, ...] = get_args(Stance)


class RouteDecision(TypedDict):
    """A choice of the router, or an escalation."""

    id: str
    route: Route | Literal["human"]
    # Differs from `route` when that model was not configured, reachable or affordable.
    wanted: Route | Literal["human"]
    tools: bool
    escalation: bool
    reason: str


class ModelSay(TypedDict):
    """How the last model that answered stood to code."""

    stance: Stance
    route: Route
    # What the report would have said with no model.
    code_diagnosis: Diagnosis | None
    code_basis: Basis
    # What a refused answer blamed, if it named a component.
    refused_diagnosis: NotRequired[Diagnosis]


class Quote(TypedDict):
    """Words that stand in a finding."""

    text: str
    finding: str


class Report(TypedDict):
    summary: str
    cause: str | None
    # proved: a conclusive finding. likely: cited, not proved. unknown: no cause found.
    basis: Basis
    # None when no component is named.
    diagnosis: NotRequired[Diagnosis | None]
    # The other leads, best first.
    suspects: NotRequired[list[Suspect]]
    # What code weighed, best first.
    hypotheses: NotRequired[list[Scored]]
    citations: list[str]
    steps: list[str]
    unchecked: list[str]
    # "code", or the name of the model that wrote the summary and the cause.
    written_by: str
    # Absent if no model answered.
    model_say: NotRequired[ModelSay]
    # What a cause that a model named rests on.
    quote: NotRequired[Quote]
    # Set when the question was too vague to act on.
    question_back: NotRequired[str]
    # True until any review and action are over.
    draft: NotRequired[bool]
    edited_by: NotRequired[str]


class Suggestion(TypedDict):
    """An action that something would like to see run. Not yet checked against the settings."""

    name: str
    arguments: dict[str, Any]
