"""Which incidents a list shows, for the JSON route and the console alike."""

from typing import Annotated, Literal

from fastapi import Request
from pydantic import AfterValidator, BaseModel, Field

from domain.alerts import AlertStatus, Severity
from domain.errors import BadInput
from domain.incidents import Status
from domain.reports import Route
from infra.store.terms import LISTED, label_term, text_terms

_CHOICES = {"status", "severity", "alert_status", "route"}


def _pair(label: str) -> str:
    if "=" not in label:
        raise ValueError("give name=value")
    return label


_Label = Annotated[str, AfterValidator(_pair), Field(json_schema_extra={"pattern": "="})]


async def refuse_repeats(request: Request) -> None:
    """Of `status=waiting&status=failed`, only the last would count."""
    for name in sorted(_CHOICES | {"q"}):
        if len(request.query_params.getlist(name)) > 1:
            raise BadInput(f"{name} is given more than once; ask for one value at a time")


class Filters(BaseModel):
    q: Annotated[
        str, Field(description="Words of the title or labels, or name=value.", max_length=200)
    ] = ""
    # A form or a script leaves a parameter empty to say that it has none.
    status: Literal[Status, ""] = ""
    severity: Literal[Severity, ""] = ""
    alert_status: Literal[AlertStatus, ""] = ""
    route: Literal[Route, ""] = ""
    label: Annotated[list[_Label], Field(description="name=value", max_length=16)] = []
    cursor: Annotated[str, Field(pattern=r"^([0-9A-Z]{26})?$")] = ""

    @property
    def terms(self) -> list[str]:
        chosen = self.model_dump(include=_CHOICES, exclude_defaults=True)
        return [
            *(f"{name}={value}" for name, value in chosen.items()),
            *(label_term(*label.split("=", 1)) for label in self.label),
            *text_terms(self.q),
            # Terms are tried in order, and nearly every incident has this one.
            LISTED,
        ]
