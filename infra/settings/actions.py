"""Actions that may be proposed, and when a person is asked."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, SecretStr, field_validator, model_validator

from domain.incidents import RiskLevel
from infra.settings.connection import ConnectionSettings
from infra.settings.section import Headers, LabelMatch, Period, Section, WebUrl


class McpCall(Section):
    server: str
    tool: str


class ActionSettings(ConnectionSettings):
    """One of `url`, `command` and `mcp`. In the first two, `{name}` stands for an argument."""

    description: str = ""
    url: WebUrl | None = None
    method: Literal["POST", "PUT", "PATCH", "DELETE"] = "POST"
    headers: Headers = Field(default_factory=dict)
    command: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    env: dict[str, SecretStr] = Field(default_factory=dict)
    mcp: McpCall | None = None

    # Without it, only a runbook or a model proposes the action.
    match: LabelMatch | None = None
    # A JSON Schema. Without one, no proposer and no reviewer can change the arguments.
    parameters: dict[str, Any] | None = None
    # Defaults, in whose strings `{labels.name}` stands for a label of the incident.
    arguments: dict[str, Any] = Field(default_factory=dict)

    idempotent: bool = False
    # Calls of an idempotent action that meets a passing fault.
    attempts: PositiveInt = 3
    timeout: Period = 30
    auto_approve_up_to: RiskLevel | None = None

    @field_validator("parameters")
    @classmethod
    def _is_a_schema(cls, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        from jsonschema import Draft202012Validator, SchemaError  # slow to import

        try:
            Draft202012Validator.check_schema(schema or {})
        except SchemaError as error:
            raise ValueError(f"not a JSON Schema: {error.message}") from None
        return schema

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if sum(target is not None for target in (self.url, self.command, self.mcp)) != 1:
            raise ValueError("give exactly one of url, command and mcp")
        if self.url and "{" in self.url.split("/")[2]:
            raise ValueError("an argument cannot choose the host of url")
        if self.command and "{" in self.command[0]:
            raise ValueError("an argument cannot choose the program of command")
        return self


class ReviewSettings(Section):
    expires_after: Period = 3 * 86400
    # From this risk up, a person reviews every report.
    reports_from: RiskLevel | None = None
    # Requests for more information on one incident.
    max_requests: NonNegativeInt = 3
    pause_before: tuple[str, ...] = ()

    @field_validator("pause_before")
    @classmethod
    def _one_pause_a_node(cls, nodes: tuple[str, ...]) -> tuple[str, ...]:
        # `review` pauses anyway, and LangGraph lets a node's first answer serve for its second.
        return tuple(node for node in nodes if node != "review")
