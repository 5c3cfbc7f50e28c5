"""`tocsin ask`: a question in free text, followed to its answer."""

import sys
from contextlib import suppress

import click

from cli import options
from cli.client import Client, incident_path, with_client
from cli.printing import print_event, print_incident, print_json, print_message, terminal
from domain.errors import BadInput, TocsinError
from domain.incidents import Incident

_PROGRESS = ("node_finished", "node_failed")
_GREETING = "Ask a question. Start with + to follow up on the last one. Ctrl-D leaves."


@click.command()
@click.argument("question", nargs=-1)
@options.labels("What it is about, such as service=checkout or table=orders.")
@options.as_json
@with_client
def command(
    client: Client, question: tuple[str, ...], labels: dict[str, str], as_json: bool
) -> None:
    """Open an incident from a question and follow it. With no question, ask in a loop.

    Progress goes to standard error. Exits with 1 if the investigation failed or was cancelled.
    """
    if not question:
        _converse(client, labels, as_json)
        return
    incident = _ask(client, " ".join(question), labels)
    _show(client, incident, as_json)
    sys.exit(exit_code(incident))


def exit_code(incident: Incident) -> int:
    return int(incident["status"] in ("failed", "cancelled"))


def follow_up(client: Client, incident_id: str, text: str, as_json: bool) -> Incident:
    """Ask a further question, wait for the answer and print it."""
    before = client.incident(incident_id)
    client.post(incident_path(incident_id, "messages"), {"text": text})
    incident = _followed(client, incident_id, since=before["updated_at"])
    known = {message["id"] for message in before["messages"]}
    new = [m for m in incident["messages"] if m["role"] == "assistant" and m["id"] not in known]
    if as_json or not new or incident["status"] != "completed":
        _show(client, incident, as_json)
    else:
        print_message(new[-1], terminal())
    return incident


def _ask(client: Client, question: str, labels: dict[str, str]) -> Incident:
    if not (question := question.strip()):
        raise BadInput("the question is empty")
    opened = client.post("/v1/incidents", {"title": question, "labels": labels, "question": True})
    if opened["id"] is None:
        raise BadInput("a rule in the settings ignores incidents with these labels")
    click.echo(f"Opened incident {opened['id']}", err=True)
    return _followed(client, opened["id"])


def _followed(client: Client, incident_id: str, since: str = "") -> Incident:
    """Show progress until the incident ends or waits for a person."""
    progress = terminal(stderr=True)
    try:
        with progress.status("Waiting for a worker") as spinner:
            for event in client.events(incident_id):
                if event["at"] <= since:
                    continue
                if event["type"] in _PROGRESS:
                    print_event(event, progress)
                elif event.get("status") == "running":
                    spinner.update("Investigating")
                elif event.get("status") == "waiting":
                    incident = client.incident(incident_id)
                    if incident["status"] == "waiting":
                        return incident
    except KeyboardInterrupt:
        click.echo(f"It goes on without you: {client.hint('watch', incident_id)}", err=True)
        raise
    return client.incident(incident_id)


def _show(client: Client, incident: Incident, as_json: bool) -> None:
    if as_json:
        print_json(incident, indent=None)
    else:
        print_incident(incident, terminal(), client)


def _converse(client: Client, labels: dict[str, str], as_json: bool) -> None:
    interactive = sys.stdin.isatty()
    if interactive:
        with suppress(ImportError):
            import readline  # noqa: F401  gives input() editing and history
        click.echo(_GREETING, err=True)
    last, refused = None, False
    while (line := _next_line("\nask> " if interactive else "")) not in ("exit", "quit"):
        try:
            last = _take(client, line, last, labels, as_json) if line else last
        except TocsinError as error:
            click.echo(f"tocsin: {error}", err=True)
            refused = True
        except KeyboardInterrupt:
            if not interactive:
                raise
    sys.exit(2 if refused and not interactive else 0)


def _next_line(prompt: str) -> str:
    try:
        return input(prompt).strip()
    except EOFError:
        return "exit"
    except UnicodeDecodeError:
        raise BadInput("the input is not valid UTF-8") from None


def _take(
    client: Client, line: str, last: Incident | None, labels: dict[str, str], as_json: bool
) -> Incident:
    if line.startswith("+"):
        if last is None:
            raise BadInput("there is no question to follow up on yet")
        return follow_up(client, last["id"], line[1:].strip(), as_json)
    incident = _ask(client, line, labels)
    _show(client, incident, as_json)
    return incident
