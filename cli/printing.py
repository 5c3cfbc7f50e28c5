"""Shows incidents at a terminal. What others wrote is never markup, nor a control sequence."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from domain.alerts import firing_of
from domain.clock import millis_of_stamp
from domain.fault_names import attribution, change_line, fault_name, lead_line, points_line
from domain.findings import current
from domain.incidents import Incident, Message, outcome_line
from domain.reports import Report
from domain.reviews import Review
from domain.usage import Usage

if TYPE_CHECKING:
    from cli.client import Client

# Controls, lone surrogates, and the marks that reorder text.
_UNSAFE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {
    **dict.fromkeys(("critical", "failed", "unknown"), "bold red"),
    **dict.fromkeys(("high", "firing"), "red"),
    **dict.fromkeys(("waiting", "medium"), "yellow"),
    **dict.fromkeys(("completed", "resolved", "succeeded"), "green"),
}
_MOST_UNCITED = 5
_WIDTH_OF_A_PIPE = 10_000


def terminal(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        # Whoever reads a pipe wants one fact on one line.
        console.width = _WIDTH_OF_A_PIPE
    return console


def plain(value: object, style: str = "") -> Text:
    text = str(value).replace("\r\n", "\n").replace("\t", " ")
    return Text(_UNSAFE.sub("\ufffd", text), style, overflow="fold")


def one_line(value: object, style: str = "") -> Text:
    return plain(" ".join(str(value).split()), style)


def word(value: str) -> Text:
    """A status or a severity, in its colour."""
    return one_line(value, _STYLES.get(value, ""))


def print_json(value: Any, *, indent: int | None = 2) -> None:
    click.echo(json.dumps(value, indent=indent))


def print_table(console: Console, headings: Iterable[str], rows: Iterable[Iterable[Text]]) -> None:
    """Only the last column wraps, so that ids can be copied."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    *fixed, last = headings
    for heading in fixed:
        table.add_column(heading, no_wrap=True)
    table.add_column(last, min_width=12)
    for row in rows:
        table.add_row(*row)
    _print_grid(console, table)


def print_incident(incident: Incident, console: Console, client: "Client | None" = None) -> None:
    console.print(one_line(incident["title"], "bold"))
    states = [] if incident["asked"] else [word(incident["severity"]), _alerts(incident)]
    heading = [one_line(incident["id"], "dim"), word(incident["status"]), *states]
    console.print(Text(" · ").join(heading), soft_wrap=True)
    console.print()
    rows = [("Error", [plain(incident["error"], "red")] if incident["error"] else [])]
    if report := incident["report"]:
        rows += _report_rows(report, incident)
    else:
        rows.append(("Report", [Text("None yet.")]))
    if lead := incident.get("part_of"):
        rows.append(("Part of", [one_line(lead)]))
    rows.append(("With", [one_line(member) for member in incident.get("members", [])]))
    rows += _aftermath_rows(incident)
    _print_rows(console, rows)
    if review := incident["review"]:
        console.print()
        print_review(review, console)
        console.print()
    if client:
        for words in _choices(incident):
            console.print(one_line(client.hint(*words), "cyan"), soft_wrap=True)


def print_hypotheses(report: Report, console: Console) -> None:
    """Each with its points by feature, and why it won or lost."""
    rows = [
        (
            f"{one['score']:.2f}",
            [
                one_line(fault_name(one), "bold"),
                one_line(points_line(one), "dim"),
                one_line(one["verdict"]),
            ],
        )
        for one in report.get("hypotheses", [])
    ]
    _print_rows(console, rows or [("Score", [Text("No fault was tied to this alert.")])])


def print_review(review: Review, console: Console) -> None:
    rows = [("Waiting", [plain(review["question"], "bold yellow")])]
    if action := review["action"]:
        arguments = [plain(json.dumps(action["arguments"]))] if action["arguments"] else []
        rows += [("Action", [one_line(action["name"]), plain(action["target"])])]
        rows += [("Arguments", arguments)]
    _print_rows(console, [*rows, ("Expires", [one_line(moment(review["expires_at"]))])])


def print_message(message: Message, console: Console) -> None:
    cited = [one_line(", ".join(ids), "dim")] if (ids := message.get("citations")) else []
    _print_rows(console, [("Answer", [plain(message["text"])]), ("Cites", cited)])


def print_event(event: Mapping[str, Any], console: Console) -> None:
    """One line of a timeline."""
    hidden = ("id", "at", "type", "worker", "node", "status", "ms")
    parts = [
        one_line(str(event.get("at", ""))[11:19], "dim"),
        one_line(str(event.get("type", "")).removeprefix("node_").replace("_", " ")),
        *(word(str(event[name])) for name in ("node", "status") if name in event),
        *([one_line(f"{event['ms']:.0f} ms", "dim")] if "ms" in event else []),
        *(
            one_line(f"{name}={value}"[:200], "dim")
            for name, value in event.items()
            if name not in hidden and value not in (None, "", [])
        ),
    ]
    console.print(Text(" ").join(parts), soft_wrap=True)


def moment(stamp: str) -> str:
    return f"{stamp[:16].replace('T', ' ')} UTC"


def age(stamp: str) -> str:
    seconds = max(0, int(time.time() - millis_of_stamp(stamp) / 1000))
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // n}{unit}" for unit, n in units if seconds >= n), f"{seconds}s")


def _alerts(incident: Incident) -> Text:
    count = incident["alert_count"]
    if 0 < (firing := incident.get("firing_count", count)) < count:
        return Text(firing_of(firing, count), _STYLES.get("firing", ""))
    return Text.assemble(
        f"{count} alert{'' if count == 1 else 's'} ", word(incident["alert_status"])
    )


def _report_rows(report: Report, incident: Incident) -> list[tuple[str, list[Text]]]:
    summary, cause = report["summary"], report["cause"]
    diagnosis = report.get("diagnosis")
    if diagnosis and (not cause or cause in summary):
        causes = []
    elif cause:
        told = "As above." if cause in summary else cause
        causes = [Text.assemble(plain(told, "bold"), " ", one_line(f"({report['basis']})", "dim"))]
    else:
        causes = [] if incident["asked"] else [Text("None found.")]
    findings = {finding["id"]: finding["summary"] for finding in incident["findings"]}
    cited = [name for name in report["citations"] if name in findings]
    leads = [plain(lead_line(suspect)) for suspect in report.get("suspects", [])]
    others = [
        one["id"]
        for one in current(incident["findings"])
        if one["id"] not in cited and not any(one["summary"] in lead.plain for lead in leads)
    ]

    def evidence(names: list[str]) -> list[Text]:
        return [
            Text.assemble(
                one_line(f"[{name}]", "cyan"),
                " ",
                Text("quoted above", "dim") if findings[name] in summary else plain(findings[name]),
            )
            for name in names
        ]

    more = [Text(f"and {n} more", "dim")] if (n := len(others) - _MOST_UNCITED) > 0 else []
    question = report.get("question_back", "")
    return [
        ("Diagnosis", _diagnosis(report)),
        ("Draft" if report.get("draft") else "Report", [plain(summary)]),
        ("Question", [] if question in summary else [plain(question, "bold")]),
        ("Cause", causes),
        ("Evidence", evidence(cited)),
        ("Other leads" if diagnosis else "Leads", leads),
        ("Also found", evidence(others[:_MOST_UNCITED]) + more),
        ("Next steps", [plain(f"{n}. {step}") for n, step in enumerate(report["steps"], 1)]),
        ("Not checked", [plain(gap, "yellow") for gap in report["unchecked"]]),
    ]


def _diagnosis(report: Report) -> list[Text]:
    whose = [one_line(said)] if (said := attribution(report)) else []
    if not (diagnosis := report.get("diagnosis")):
        return whose
    since = f", since {moment(diagnosis['since'])}" if diagnosis["since"] else ""
    lines = [one_line(fault_name(diagnosis), "bold") + plain(f" ({report['basis']}){since}")]
    if change := diagnosis["change"]:
        lines.append(one_line(f"after a {change_line(change)} ({moment(change['at'])})"))
    return [*lines, *whose]


def _aftermath_rows(incident: Incident) -> list[tuple[str, list[Text]]]:
    decisions = [
        one_line(f"{d['decision']} by {d['by']}, {moment(d['at'])} {d.get('comment', '')}")
        for review in incident["reviews"]
        if (d := review.get("decision"))
    ]
    actions = [
        Text(" ").join([one_line(f"{a['name']}:"), word(a["status"]), one_line(a["detail"], "dim")])
        for a in incident["actions"]
    ]
    said = [
        plain(f"{m.get('by', 'Q')}: {m['text']}", "bold")
        if m["role"] == "user"
        else plain(m["text"])
        for m in incident["messages"]
    ]
    undelivered = [
        one_line(f"{d['destination']} ({d['kind']}, {d['status']}): {d['error']}", "red")
        for d in incident["deliveries"]
        if d["error"]
    ]
    verdicts = [
        one_line(f"{'right' if f['correct'] else 'wrong'}, says {f['by']}. {f['cause'] or ''}")
        for f in filter(None, [incident["feedback"]])
    ]
    routes = dict.fromkeys(filter(None, (incident["route"], incident["final_route"])))
    route = (
        [one_line(f"{' → '.join(routes)}; {_spent(incident['usage'])}", "dim")] if routes else []
    )
    origin = incident["forked_from"]
    return [
        ("Decisions", decisions),
        ("Actions", actions),
        ("Follow-ups", said),
        ("Feedback", verdicts),
        ("Outcome", [one_line(told) for told in filter(None, [outcome_line(incident)])]),
        ("Not told", undelivered),
        ("Forked from", [one_line(origin["incident_id"])] if origin else []),
        ("Route", route),
    ]


def _spent(usage: Usage) -> str:
    if not (calls := usage["model_calls"]):
        return "no model calls"
    tokens = usage["input_tokens"] + usage["output_tokens"]
    cost = "price unknown" if usage["cost_usd"] is None else f"${usage['cost_usd']:.6f}"
    if usage["cost_usd"] is not None and usage["unpriced_calls"]:
        cost += f" and {usage['unpriced_calls']} unpriced"
    return f"{calls} model call{'' if calls == 1 else 's'}, {tokens:,} tokens, {cost}"


def _choices(incident: Incident) -> Iterator[tuple[str, ...]]:
    if review := incident["review"]:
        for verb in ("approve",) if review["kind"] == "breakpoint" else ("approve", "reject"):
            yield verb, incident["id"], "--review", review["id"]
    if any(delivery["status"] == "failed" for delivery in incident["deliveries"]):
        yield "resend", incident["id"]


def _print_rows(console: Console, rows: Iterable[tuple[str, list[Text]]]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True, min_width=11)
    grid.add_column(overflow="fold")
    for label, texts in rows:
        if texts:
            grid.add_row(Text(label), Text("\n").join(texts))
    _print_grid(console, grid)


def _print_grid(console: Console, grid: Table) -> None:
    """Without the padding that rich adds to the end of every line."""
    for segments in console.render_lines(grid, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)
