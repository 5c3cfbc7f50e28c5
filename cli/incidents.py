"""`tocsin incidents`: reading incidents, their history and their confirmed causes."""

import sys
from typing import Any

import click

from cli import options, steering
from cli.ask import exit_code
from cli.client import Client, incident_path, path_of, with_client
from cli.printing import (
    age,
    moment,
    one_line,
    print_event,
    print_incident,
    print_json,
    print_table,
    terminal,
    word,
)
from domain.alerts import SEVERITIES
from domain.incidents import STATUSES
from domain.reports import ROUTES
from domain.wording import counted

_limit = click.option("--limit", "-n", type=click.IntRange(1), default=30, show_default=True)


@click.group(commands=steering.COMMANDS)
def command() -> None:
    """List, show, watch and decide on the incidents of a running Tocsin."""


@command.command("list")
@click.argument("words", nargs=-1)
@click.option("--status", type=click.Choice(STATUSES))
@click.option("--severity", type=click.Choice(SEVERITIES))
@click.option("--alert-status", type=click.Choice(["firing", "resolved"]))
@click.option("--route", type=click.Choice(ROUTES))
@options.labels("Only those with this label.")
@_limit
@options.as_json
@with_client
def list_incidents(
    client: Client,
    words: tuple[str, ...],
    labels: dict[str, str],
    limit: int,
    as_json: bool,
    **filters: str | None,
) -> None:
    """List incidents, newest first, optionally those with these words in the title or labels."""
    wanted = [f"{name}={value}" for name, value in labels.items()]
    incidents = client.items("/v1/incidents", limit, q=" ".join(words), label=wanted, **filters)
    if as_json:
        print_json({"items": incidents})
    elif not incidents:
        click.echo("No incidents.", err=True)
    else:
        rows = (
            [
                one_line(incident["id"]),
                one_line(age(incident["created_at"]), "dim"),
                word(incident["severity"]),
                word(incident["status"]),
                one_line(incident["title"][:200]),
            ]
            for incident in incidents
        )
        print_table(terminal(), ["ID", "AGE", "SEVERITY", "STATUS", "TITLE"], rows)


@command.command()
@options.incident_id
@options.as_json
@with_client
def show(client: Client, incident_id: str, as_json: bool) -> None:
    """Show an incident's report, evidence and open review."""
    incident = client.incident(incident_id)
    if as_json:
        print_json(incident)
    else:
        print_incident(incident, terminal(), client)


@command.command()
@options.incident_id
@click.option("--until-waiting", is_flag=True, help="Also stop when it waits for a person.")
@options.as_json
@with_client
def watch(client: Client, incident_id: str, until_waiting: bool, as_json: bool) -> None:
    """Print the timeline as it grows, then the report. With --json, one event on each line.

    Exits with 1 if the investigation failed or was cancelled.
    """
    console, asked = terminal(), None
    for event in client.events(incident_id):
        if as_json:
            print_json(event, indent=None)
        elif event["type"] != "node_started":
            print_event(event, console)
        if event["type"] == "review_asked":
            asked = event["review_id"]
        # The timeline also holds the waits that are over.
        if event.get("status") != "waiting":
            continue
        incident = client.incident(incident_id)
        if incident["review"] and incident["review"]["id"] == asked:
            if until_waiting:
                break
            if not as_json:
                print_incident(incident, console, client)
    incident = client.incident(incident_id)
    if not as_json:
        console.print()
        print_incident(incident, console, client)
    sys.exit(exit_code(incident))


@command.command()
@options.incident_id
@options.as_json
@with_client
def history(client: Client, incident_id: str, as_json: bool) -> None:
    """List the checkpoints, and what each step changed. --json has the values."""
    answer = client.get(incident_path(incident_id, "checkpoints"))
    if as_json:
        print_json(answer)
    elif not answer["items"]:
        click.echo("No checkpoints: it has not started, or retention has dropped them.", err=True)
    else:
        rows = (
            [
                one_line(step["id"]),
                one_line(", ".join(step["nodes"]).replace("__", "") or "input"),
                one_line(_changes(step["changed"]), "dim"),
            ]
            for step in answer["items"]
        )
        print_table(terminal(), ["CHECKPOINT", "AFTER", "CHANGED"], rows)


@command.command()
@options.incident_id
@click.option("--checkpoint", help="From `history`; by default, where the evidence was in.")
@click.option(
    "--route", type=click.Choice(ROUTES), help="Take this route, whatever the router says."
)
@click.option("--severity", type=click.Choice(SEVERITIES))
@options.labels("Add or replace a label.")
@click.option("--changes", callback=options.json_object, metavar="JSON", help="Other changes.")
@click.option("--effects", is_flag=True, help="Let it propose actions and send notifications.")
@options.as_json
@with_client
def fork(
    client: Client,
    incident_id: str,
    checkpoint: str | None,
    changes: dict[str, Any],
    effects: bool,
    as_json: bool,
    **named: Any,
) -> None:
    """Run again from a checkpoint as a new incident, and print its id."""
    changes |= {name: value for name, value in named.items() if value}
    body = {"checkpoint_id": checkpoint, "changes": changes, "effects": effects}
    answer = client.post(incident_path(incident_id, "forks"), body)
    steering.confirm(answer, answer["id"], as_json)


@command.command()
@_limit
@options.as_json
@with_client
def causes(client: Client, limit: int, as_json: bool) -> None:
    """List the causes that feedback has confirmed, latest first."""
    found = client.items("/v1/causes", limit)
    if as_json:
        print_json({"items": found})
    elif not found:
        click.echo("No cause has been confirmed. `tocsin incidents feedback` does that.", err=True)
    else:
        rows = (
            [
                one_line(cause["incident_id"]),
                one_line(moment(cause["at"]), "dim"),
                one_line(f"{cause['title']}: {cause['cause']} ({cause['by']})"),
            ]
            for cause in found
        )
        print_table(terminal(), ["INCIDENT", "CONFIRMED", "CAUSE"], rows)


@command.command()
@options.incident_id
@options.as_json
@with_client
def forget(client: Client, incident_id: str, as_json: bool) -> None:
    """Delete the cause that was confirmed on an incident."""
    client.delete(path_of("/v1/causes", incident_id))
    steering.confirm({"id": incident_id}, "Forgotten.", as_json)


@command.command()
@options.incident_id
@with_client
def postmortem(client: Client, incident_id: str) -> None:
    """Print a postmortem draft, as Markdown."""
    click.echo(client.text(incident_path(incident_id, "postmortem")), nl=False)


@command.command()
@click.option("--older-than", "age", required=True, metavar="AGE", help="Such as 12h or 7d.")
@options.as_json
@with_client
def purge(client: Client, age: str, as_json: bool) -> None:
    """Delete the incidents that ended at least AGE ago. Costs and confirmed causes stay."""
    answer = client.post("/v1/purge", {"older_than": age})
    steering.confirm(answer, f"Deleted {counted(answer['deleted'], 'incident')}.", as_json)


def _changes(changed: dict[str, Any]) -> str:
    """Leaves out what was only emptied, which is most of the router's housekeeping."""

    def brief(name: str, value: object) -> str:
        if isinstance(value, list):
            return f"{name} ({len(value)})"
        return f"{name}={value}" if isinstance(value, str) and len(value) <= 20 else name

    return ", ".join(brief(name, value) for name, value in changed.items() if value)
