"""Types of the fields in requests, and the body of a new incident, which a bundle shares."""

from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StringConstraints,
)

from domain.alerts import SEVERITIES, Severity, severity_named


def _without_nul(text: str) -> str:
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


def _severity(word: object) -> Severity:
    if severity := "medium" if word in (None, "") else severity_named(word):
        return severity
    raise ValueError(f"use one of {', '.join(reversed(SEVERITIES))}")


def _label_values(labels: object) -> object:
    """People write `{"port": 8080}`."""
    if not isinstance(labels, dict):
        return {} if labels is None else labels
    return {
        name: str(value).lower() if isinstance(value, bool | int | float) else value
        for name, value in labels.items()
        if value is not None
    }


# A form or a script leaves a parameter empty to say that it has none.
EmptyIsAbsent = BeforeValidator(lambda value: None if value == "" else value)
Storable = AfterValidator(_without_nul)
Line = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000), Storable
]
Prose = Annotated[str, StringConstraints(max_length=64_000), Storable]
# The input types tell the OpenAPI document all that the validators take.
SeverityWord = Annotated[
    Severity, BeforeValidator(_severity, json_schema_input_type=Severity | str | None)
]
Labels = Annotated[
    dict[
        Annotated[str, StringConstraints(max_length=256), Storable],
        Annotated[str, StringConstraints(max_length=4000), Storable],
    ],
    Field(max_length=256),
    BeforeValidator(
        _label_values, json_schema_input_type=dict[str, str | float | bool | None] | None
    ),
]


class NewIncident(BaseModel):
    # An unknown field is no reason to lose an incident.
    model_config = ConfigDict(extra="ignore")

    title: Line
    description: Prose | None = None
    severity: SeverityWord = "medium"
    labels: Labels = Field(default_factory=dict)
    dedup_key: Annotated[
        Prose | StrictInt | None,
        Field(description="Joins the open incident that has the same key."),
    ] = None
    question: Annotated[StrictBool, Field(description="The title is a question in free text.")] = (
        False
    )
