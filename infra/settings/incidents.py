"""How alerts become incidents."""

from pydantic import Field, NonNegativeInt

from domain.alerts import Severity
from domain.incidents import RiskLevel
from domain.places import LEVELS
from infra.settings.section import LabelMatch, Period, Seconds, Section

_PLACE = (*LEVELS, "account", "project_id")


class IncidentSettings(Section):
    # A level of a place is read in any spelling, and `workload` from any label that names one.
    group_by: tuple[str, ...] = (
        *("alertname", *_PLACE, "team", "service", "job", "workload"),
        *("warehouse", "table", "field", "date"),
    )
    reopen_window: Seconds = 15 * 60
    stale_after: Seconds = 12 * 3600
    # From this age on it takes in no new alert, and its group opens another incident.
    max_age: Period = 86400
    # The quiet time after late alerts before the evidence is gathered again.
    second_look_after: Seconds = 60
    # After these, looks are made only for news, and ever more rarely.
    max_second_looks: NonNegativeInt = 3
    # Incidents are one outage only if they agree in these labels.
    outage_scope: tuple[str, ...] = _PLACE
    max_messages: NonNegativeInt = 50


class Rule(Section):
    """Applies to alerts whose labels pass `match`. Every rule that fits applies, in order."""

    match: LabelMatch
    ignore: bool = False
    labels: dict[str, str] = Field(default_factory=dict)
    severity: Severity | None = None
    risk: RiskLevel | None = None
    reason: str | None = None
