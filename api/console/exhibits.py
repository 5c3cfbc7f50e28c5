"""An incident's findings in the order of its page, each with its exhibits laid out."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from api.console.charts import Chart, chart_of
from domain.exhibits import Exhibit, LineageExhibit, LineageNode, TextExhibit
from domain.findings import Finding
from domain.incidents import Incident

_KINDS = {"fault": 0, "guidance": 1, "context": 2, "clean": 3}
# A fork may supply a lineage of any size, and the page draws it recursively.
_MOST_NODES = 100


@dataclass
class Branch:
    """A node of a lineage, and those that it depends on."""

    node: LineageNode
    inputs: list["Branch"] = field(default_factory=list)

    @property
    def leads_to_fault(self) -> bool:
        return self.node["tone"] == "bad" or any(each.leads_to_fault for each in self.inputs)


@dataclass(frozen=True)
class Drawing:
    exhibit: Exhibit
    chart: Chart | None = None
    trees: list[Branch] = field(default_factory=list)


@dataclass(frozen=True)
class FindingView:
    number: int
    finding: Finding
    cited: bool
    drawings: list[Drawing]

    @property
    def superseded(self) -> bool:
        return bool(self.finding.get("superseded"))


def finding_views(incident: Incident) -> dict[str, FindingView]:
    """By id. What the report cites comes first, then its leads, then faults; superseded last."""
    report = incident["report"]
    cited = report["citations"] if report else []
    leads = (
        [name for one in report.get("suspects", []) for name in one["citations"]] if report else []
    )
    places = list(dict.fromkeys([*cited, *leads]))

    def rank(finding: Finding) -> tuple[bool, int, int]:
        place = places.index(finding["id"]) if finding["id"] in places else len(places)
        return bool(finding.get("superseded")), place, _KINDS.get(finding["kind"], len(_KINDS))

    views: dict[str, FindingView] = {}
    lineages: list[LineageExhibit] = []
    for number, finding in enumerate(sorted(incident["findings"], key=rank), 1):
        drawings = list(_drawings(finding, lineages))
        views[finding["id"]] = FindingView(number, finding, finding["id"] in cited, drawings)
    return views


def _drawings(finding: Finding, lineages: list[LineageExhibit]) -> Iterator[Drawing]:
    """Several findings may carry one lineage. `lineages` grows by those drawn, each only once."""
    for exhibit in finding.get("exhibits") or _tool_result(finding):
        match exhibit["type"]:
            case "series":
                if chart := chart_of(exhibit):
                    yield Drawing(exhibit, chart=chart)
            case "lineage":
                if exhibit not in lineages:
                    lineages.append(exhibit)
                    yield Drawing(exhibit, trees=_trees(exhibit["nodes"][:_MOST_NODES]))
            case "text":
                if "\n".join(exhibit["lines"]).strip() not in finding["summary"]:
                    yield Drawing(exhibit)
            case _:
                yield Drawing(exhibit)


def _tool_result(finding: Finding) -> list[Exhibit]:
    """It is too long to be stored a second time, as an exhibit."""
    result = finding["data"].get("result")
    return [TextExhibit(type="text", title="", lines=[result])] if isinstance(result, str) else []


def _trees(nodes: list[LineageNode]) -> list[Branch]:
    """Each node's inputs are listed once, however many paths or cycles lead to it."""
    named = {node["name"]: node for node in nodes}
    expanded: set[str] = set()

    def tree(name: str) -> Branch:
        branch = Branch(named.get(name) or LineageNode(name=name, note="", tone="plain", inputs=[]))
        if name not in expanded:
            expanded.add(name)
            branch.inputs = [tree(each) for each in branch.node["inputs"]]
        return branch

    return [tree(name) for name in named if name not in expanded]
