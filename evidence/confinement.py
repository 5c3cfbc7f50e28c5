"""Keeps the sources, and a model's tools, to the places that the asker may ask about."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from domain.diagnosis import Claim
from domain.errors import Forbidden
from domain.findings import Evidence
from domain.incidents import Subject, reading_limit
from domain.labels import SERVICE_LABELS, WORKLOAD_LABELS, service_named, workload_of
from domain.limits import Limit, Match, by_usual_names, filled, limit_in_words, passes
from domain.places import LEVELS
from evidence.findings import merged
from evidence.source import EvidenceSource
from evidence.tools import Tool

# The labels that name a thing, and the sort of thing that each names.
_THINGS = {
    **dict.fromkeys((*SERVICE_LABELS, *WORKLOAD_LABELS, "workload", "cronjob"), "service"),
    **dict.fromkeys(("replicaset", "ingress", "persistentvolumeclaim"), "service"),
    **dict.fromkeys(("horizontalpodautoscaler", "database"), "service"),
    **dict.fromkeys(("table", "dbt_node"), "table"),
    "warehouse": "warehouse",
}
# A tool with any other argument, such as a query, could be pointed anywhere.
_POINTING = {
    **dict.fromkeys(("service", "workload", "name", "database"), "service"),
    **{name: name for name in ("table", "warehouse", *LEVELS)},
}
_HARMLESS = {"kind", "contains", "container", "previous", "tail", "date", "row"}


def places_in(match: Mapping[str, str]) -> Match:
    """Those of its tests that say where to look. A label such as `team` does not."""
    tests = {name: test for name, test in match.items() if name in LEVELS}
    return tests | {_THINGS[name]: test for name, test in match.items() if name in _THINGS}


def limited(subject: Subject, limit: Limit | None = None) -> Subject:
    """The subject under the asker's limit, or else its own.

    Where a match names no place, that of the alert stands in. A question brings none.
    """
    if not (limit := limit or subject.get("limit")):
        return subject
    if all(map(places_in, limit)):
        # An alert's labels and its expression could name anything, as a question could.
        labels = placed(limit, subject["labels"]) or subject["labels"]
        return subject | {"limit": limit, "confined": True, "labels": labels}
    own: Match = {}
    if not subject["asked"]:
        labels = by_usual_names(subject["labels"])
        service = service_named(labels, SERVICE_LABELS)
        things = {"table": labels.get("table"), "service": service}
        own = {name: labels[name] for name in ("cluster", "namespace") if name in labels}
        own = own if "namespace" in own else own | {n: v for n, v in things.items() if v}
    # A label is its sender's text, and no pattern.
    own = {name: value for name, value in own.items() if not value.startswith("~")}
    return subject | {"limit": [match if places_in(match) else match | own for match in limit]}


def placed(limit: Limit, labels: Mapping[str, str]) -> dict[str, str] | None:
    """The labels with the place that the limit gives them. None if they are outside it."""
    return next((own for _, own in _fitting(limit, labels)), None)


def may_read(source: EvidenceSource, limit: Limit, labels: Mapping[str, str]) -> bool:
    """Whether what the source reads for these labels, as they stand, is within the limit."""
    if source.is_common:
        return True
    kept = source.keeps_to(labels)
    for tests, own in _fitting(limit, labels):
        # A cluster is in one environment and one region.
        needed = {*tests} - ({"env", "region"} if "cluster" in tests else set())
        is_named = any(name in tests and name in kept for name in ("service", "table"))
        if own == labels and (is_named or needed <= kept):
            return True
    return False


def refusal(source: EvidenceSource, subject: Subject) -> str | None:
    """Why the source may not be read for this subject, if it may not."""
    if not (limit := reading_limit(subject)) or may_read(source, limit, subject["labels"]):
        return None
    return f"the {source.name} source was not read, since {out_of_bounds(limit)}."


def out_of_bounds(limit: Limit) -> str:
    if not any(map(places_in, limit)):
        return f"the asker is limited to {limit_in_words(limit)}, which names no place or service"
    return f"this is not known to be within the asker's limit, {limit_in_words(limit)}"


def _fitting(limit: Limit, labels: Mapping[str, str]) -> list[tuple[Match, dict[str, str]]]:
    found = []
    for tests in filter(None, map(places_in, limit)):
        own = filled({n: test for n, test in tests.items() if n in LEVELS}, by_usual_names(labels))
        given = [
            (_THINGS.get(name, name), workload_of(value) if name == "pod" else value)
            for name, value in own.items()
            if value and _THINGS.get(name, name) in tests
        ]
        if {name for name, _ in given} == {*tests} and all(
            passes(name, tests[name], value) for name, value in given
        ):
            found.append((tests, own))
    return found


class Confined:
    """Stands for a source, and withholds what lies outside a subject's limit."""

    def __init__(self, source: EvidenceSource) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    async def follow(self, subject: Subject, suspect: Claim) -> Evidence:
        about = subject | {"labels": subject["labels"] | {"service": suspect["component"] or ""}}
        if refusal(self._source, subject) or refusal(self._source, about):
            return merged()
        return await self._source.follow(subject, suspect)

    async def origin(self, subject: Subject) -> Evidence:
        limit = subject.get("limit")
        if limit and not may_read(self._source, limit, placed(limit, subject["labels"]) or {}):
            return merged()
        return await self._source.origin(subject)

    def tools(self, subject: Subject) -> list[Tool]:
        if not (limit := subject.get("limit")) or self._source.is_common:
            return self._source.tools(subject)
        if not any(map(places_in, limit)):
            return []
        labels = placed(limit, subject["labels"]) or by_usual_names(subject["labels"])
        return [
            self._checked(tool, limit, labels)
            for tool in self._source.tools(subject | {"labels": labels, "confined": True})
            if {*tool.parameters.get("properties", ())} <= {*_POINTING, *_HARMLESS}
        ]

    def _checked(self, tool: Tool, limit: Limit, labels: Mapping[str, str]) -> Tool:
        declared = tool.parameters.get("properties", {})

        async def run(arguments: dict[str, Any]) -> str:
            given = {name: value for name, value in arguments.items() if name in declared and value}
            where = {name: labels[name] for name in (*LEVELS, "warehouse") if name in labels}
            where |= {_POINTING[n]: str(v).strip() for n, v in given.items() if n in _POINTING}
            if not may_read(self._source, limit, where):
                raise Forbidden(out_of_bounds(limit))
            return await tool.run(given)

        return replace(tool, run=run)
