"""Labelled bundles, and how often reports agree with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from pydantic import BaseModel, TypeAdapter
from typing_extensions import TypedDict

from cli.bundles.reading import read_document
from domain.diagnosis import Basis
from domain.errors import BadInput
from domain.incidents import Incident
from domain.reports import Route
from domain.usage import Usage

CASES = "cases.json"


class _Label(BaseModel):
    bundle: str
    # Both null when nothing was wrong, or nothing in the bundle shows it.
    component: str | None
    kind: str | None = None


@dataclass(frozen=True)
class Case:
    set: str
    bundle: str
    path: Path
    component: str | None
    kind: str | None


class Named(TypedDict):
    component: str | None
    kind: str | None


class Result(TypedDict):
    set: str
    bundle: str
    route: Route
    # Not `route` when the model gave no answer, or one that was refused.
    final_route: Route | None
    expected: Named
    diagnosis: Named | None
    suspects: list[str | None]
    basis: Basis
    component_right: bool
    # The component and the kind.
    right: bool
    in_top_3: bool
    summary: str
    # Why the bundle could not be investigated. It counts as wrong.
    error: str | None
    seconds: float
    usage: Usage | None


class Tally(TypedDict):
    cases: int
    component_right: int
    right: int


class Score(Tally):
    in_top_3: int
    declined: int
    failed: int
    by_basis: dict[str, Tally]
    answered_by_model: int
    median_seconds: float
    tokens: int
    # None when there were calls, and none had a price.
    cost_usd: float | None


def read_cases(folder: Path) -> list[Case]:
    """Those of the folder, or else of each of its subfolders."""
    files = list(folder.glob(CASES)) or sorted(folder.glob(f"*/{CASES}"))
    cases = []
    for file in files:
        try:
            labels = read_document(file, TypeAdapter(list[_Label]))
        except BadInput as error:
            raise BadInput(f"{file.parent}: {error}") from None
        name = file.parent.resolve().name
        cases += [
            Case(name, one.bundle, file.parent / one.bundle, one.component, one.kind)
            for one in labels
        ]
    if not cases:
        shape = '[{"bundle": "a.tar.gz", "component": "cart", "kind": "oom"}]'
        raise BadInput(f"{folder} needs a {CASES} with at least one case, such as {shape}")
    return cases


def judged(case: Case, route: Route, outcome: Incident | str, seconds: float) -> Result:
    """`outcome` is the investigated incident, or why there is none."""
    incident = None if isinstance(outcome, str) else outcome
    report = incident["report"] if incident else None
    found = report.get("diagnosis") if report else None
    suspects = [lead["component"] for lead in report.get("suspects", [])] if report else []
    ranked = list(dict.fromkeys([*([found["component"]] if found else []), *suspects]))
    if case.component is None and case.kind is None:
        component_right = right = in_top_3 = report is not None and found is None
    else:
        component_right = found is not None and found["component"] == case.component
        right = component_right and found is not None and case.kind in (None, found["kind"])
        in_top_3 = case.component in ranked[:3]
    return Result(
        set=case.set,
        bundle=case.bundle,
        route=route,
        final_route=incident["final_route"] if incident else None,
        expected=Named(component=case.component, kind=case.kind),
        diagnosis=Named(component=found["component"], kind=found["kind"]) if found else None,
        suspects=suspects,
        basis=report["basis"] if report else "unknown",
        component_right=component_right,
        right=right,
        in_top_3=in_top_3,
        summary=report["summary"] if report else "",
        error=outcome if isinstance(outcome, str) else None,
        seconds=round(seconds, 3),
        usage=incident["usage"] if incident else None,
    )


def score(results: Sequence[Result]) -> Score:
    used = [usage for one in results if (usage := one["usage"]) and usage["model_calls"]]
    priced = [cost for usage in used if (cost := usage["cost_usd"]) is not None]
    return Score(
        **_tally(results),
        in_top_3=sum(one["in_top_3"] for one in results),
        declined=sum(one["basis"] == "unknown" and not one["error"] for one in results),
        failed=sum(bool(one["error"]) for one in results),
        by_basis={
            basis: _tally([one for one in results if one["basis"] == basis])
            for basis in ("proved", "likely")
        },
        answered_by_model=sum(one["final_route"] in ("cheap", "strong") for one in results),
        median_seconds=round(median(one["seconds"] for one in results), 3),
        tokens=sum(usage["input_tokens"] + usage["output_tokens"] for usage in used),
        cost_usd=None if used and not priced else round(sum(priced), 9),
    )


def _tally(results: Sequence[Result]) -> Tally:
    return Tally(
        cases=len(results),
        component_right=sum(one["component_right"] for one in results),
        right=sum(one["right"] for one in results),
    )
