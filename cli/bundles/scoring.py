"""Labelled bundles, and how often reports agree with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Annotated

from pydantic import BaseModel, StringConstraints, TypeAdapter
from typing_extensions import TypedDict

from cli.bundles.reading import read_document
from domain.diagnosis import Basis
from domain.errors import BadInput
from domain.incidents import Incident
from domain.reports import Report, Route
from domain.usage import Usage

CASES = "cases.json"


@dataclass(frozen=True)
class Truth:
    """What was wrong: nothing, without a component and a kind. With no kind, any is right."""

    component: str | None = None
    kind: str | None = None
    # Other components that count as right.
    also: Sequence[str] = ()
    # Phrases, one of which a useful summary or cause holds.
    fact: Sequence[str] = ()

    @property
    def is_quiet(self) -> bool:
        return self.component is None and self.kind is None


class _Label(BaseModel):
    bundle: str
    component: str | None
    # Null when nothing was wrong. Left out, any kind is right.
    kind: str | None = None
    also: list[str] | None = None
    # An empty phrase would be found in every report.
    fact: list[Annotated[str, StringConstraints(min_length=1)]] | None = None

    def truth(self) -> Truth:
        if self.kind is None and "kind" in self.model_fields_set:
            return Truth()
        return Truth(self.component, self.kind, self.also or (), self.fact or ())


@dataclass(frozen=True)
class Case:
    set: str
    bundle: str
    path: Path
    truth: Truth


class Named(TypedDict):
    component: str | None
    kind: str | None


class Judgement(TypedDict):
    component_right: bool
    # The component and the kind. Where nothing was wrong, a report with no diagnosis.
    right: bool
    # Right, and with the fact.
    useful: bool
    # It has a diagnosis, which blames another component, or one where nothing was wrong.
    confidently_wrong: bool
    in_top_3: bool


class Result(Judgement):
    set: str
    bundle: str
    route: Route
    # Not `route` when the model gave no answer, or one that was refused.
    final_route: Route | None
    expected: Named
    diagnosis: Named | None
    suspects: list[str | None]
    basis: Basis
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
    useful: int
    confidently_wrong: int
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
        cases += [Case(name, one.bundle, file.parent / one.bundle, one.truth()) for one in labels]
    if not cases:
        shape = '[{"bundle": "a.tar.gz", "component": "cart", "kind": "oom"}]'
        raise BadInput(f"{folder} needs a {CASES} with at least one case, such as {shape}")
    return cases


def judge(truth: Truth, report: Report | None) -> Judgement:
    """How a report compares with the truth. No report is never right."""
    found = report.get("diagnosis") if report else None
    accepted = (truth.component, *truth.also)
    if truth.is_quiet:
        component_right = right = useful = in_top_3 = report is not None and found is None
    else:
        component_right = found is not None and found["component"] in accepted
        right = component_right and found is not None and truth.kind in (None, found["kind"])
        text = f"{report['summary']}\n{report['cause'] or ''}".lower() if report else ""
        useful = right and (not truth.fact or any(one.lower() in text for one in truth.fact))
        ranked = dict.fromkeys([*([found["component"]] if found else []), *_suspects(report)])
        in_top_3 = any(name in accepted for name in list(ranked)[:3])
    return Judgement(
        component_right=component_right,
        right=right,
        useful=useful,
        confidently_wrong=found is not None and not component_right,
        in_top_3=in_top_3,
    )


def _suspects(report: Report | None) -> list[str | None]:
    return [lead["component"] for lead in report.get("suspects", [])] if report else []


def judged(case: Case, route: Route, outcome: Incident | str, seconds: float) -> Result:
    """`outcome` is the investigated incident, or why there is none."""
    incident = None if isinstance(outcome, str) else outcome
    report = incident["report"] if incident else None
    found = report.get("diagnosis") if report else None
    return Result(
        set=case.set,
        bundle=case.bundle,
        route=route,
        final_route=incident["final_route"] if incident else None,
        expected=Named(component=case.truth.component, kind=case.truth.kind),
        diagnosis=Named(component=found["component"], kind=found["kind"]) if found else None,
        suspects=_suspects(report),
        basis=report["basis"] if report else "unknown",
        **judge(case.truth, report),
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
        useful=sum(one["useful"] for one in results),
        confidently_wrong=sum(one["confidently_wrong"] for one in results),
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
