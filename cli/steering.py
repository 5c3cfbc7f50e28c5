"""The subcommands of `tocsin incidents` that decide on an incident or change its course."""

import json
import sys
from collections.abc import Callable
from typing import Any

import click

from cli import options
from cli.ask import exit_code, follow_up
from cli.client import Client, incident_path, with_client
from cli.printing import one_line, print_json, print_review, terminal
from domain.errors import Conflict
from domain.reviews import what_is_asked

_comment = click.option("--comment", "-m", help="Kept with the decision.")


def _deciding(command: Callable[..., None]) -> Callable[..., None]:
    review = click.option(
        "--review", metavar="REVIEW_ID", help="The review that you saw; by default the open one."
    )
    return review(options.as_json(with_client(command)))


_yes = click.option("--yes", "-y", is_flag=True, help="At a terminal, do not ask first.")


@click.command()
@options.incident_id
@_comment
@_yes
@_deciding
def approve(client: Client, comment: str | None, yes: bool, **target: Any) -> None:
    """Approve the action or the report that is waiting."""
    _decide(client, {"decision": "approve", "comment": comment}, approves=True, yes=yes, **target)


@click.command()
@options.incident_id
@_comment
@_deciding
def reject(client: Client, comment: str | None, **target: Any) -> None:
    """Reject the action or the report that is waiting."""
    _decide(client, {"decision": "reject", "comment": comment}, **target)


@click.command()
@options.incident_id
@click.option(
    "--arguments",
    callback=options.json_object,
    metavar="JSON",
    help="Run the action with these arguments changed.",
)
@click.option("--summary", help="The report's new summary.")
@click.option("--cause", help="The report's new cause; empty for none.")
@click.option("--step", "steps", multiple=True, help="The report's new steps, in order.")
@_comment
@_yes
@_deciding
def edit(
    client: Client,
    arguments: dict[str, Any],
    summary: str | None,
    cause: str | None,
    steps: tuple[str, ...],
    comment: str | None,
    yes: bool,
    **target: Any,
) -> None:
    """Approve an action with other arguments, or mend the report.

    Mending only the report does not approve an action: it is asked about again.
    """
    report: dict[str, Any] = {} if cause is None else {"cause": cause or None}
    report |= {name: value for name, value in (("summary", summary), ("steps", steps)) if value}
    if not (arguments or report):
        raise click.UsageError("give --arguments, --summary, --cause or --step")
    changes = {"arguments": arguments or None, "report": report or None}
    decision = {"decision": "edit", "comment": comment, **changes}
    _decide(client, decision, approves=bool(arguments), yes=yes, **target)


@click.command()
@options.incident_id
@click.argument("question", nargs=-1, required=True)
@_deciding
def request_info(client: Client, question: tuple[str, ...], **target: Any) -> None:
    """Have something more found out before you decide."""
    _decide(client, {"decision": "request_info", "comment": " ".join(question)}, **target)


@click.command("follow-up")
@options.incident_id
@click.argument("question", nargs=-1, required=True)
@options.as_json
@with_client
def ask_further(client: Client, incident_id: str, question: tuple[str, ...], as_json: bool) -> None:
    """Ask a further question on a finished incident, and wait for the answer."""
    sys.exit(exit_code(follow_up(client, incident_id, " ".join(question), as_json)))


@click.command()
@options.incident_id
@click.option("--right/--wrong", "correct", default=None, help="Whether the report was right.")
@click.option("--cause", help="The true cause. It comes back on similar incidents.")
@options.as_json
@with_client
def feedback(
    client: Client, incident_id: str, correct: bool | None, cause: str | None, as_json: bool
) -> None:
    """Mark a report right or wrong."""
    if correct is None:
        raise click.UsageError("give --right or --wrong")
    body = {"correct": correct, "cause": cause}
    answer = client.post(incident_path(incident_id, "feedback"), body)
    confirm(answer, f"Marked {'right' if correct else 'wrong'}.", as_json)


def _order(verb: str, meaning: str, done: str) -> click.Command:
    @click.command(verb, help=meaning)
    @options.incident_id
    @options.as_json
    @with_client
    def order(client: Client, incident_id: str, as_json: bool) -> None:
        confirm(client.post(incident_path(incident_id, verb)), done, as_json)

    return order


COMMANDS = [
    *(approve, reject, edit, request_info, ask_further, feedback),
    _order("resolve", "Mark every alert of an incident resolved.", "Resolved."),
    _order("retry", "Go on from the step at which it failed or was cancelled.", "Queued again."),
    _order("cancel", "Stop an investigation.", "Cancelling."),
    _order("detach", "Take an incident out of its outage.", "Taken out."),
    _order("resend", "Send the notifications that failed again.", "Sending again."),
]


def confirm(answer: Any, said: str, as_json: bool) -> None:
    if as_json:
        print_json(answer)
    else:
        terminal().print(one_line(said), soft_wrap=True)


def _decide(
    client: Client,
    decision: dict[str, Any],
    *,
    incident_id: str,
    review: str | None,
    as_json: bool,
    approves: bool = False,
    yes: bool = False,
) -> None:
    if review is None:
        incident = client.incident(incident_id)
        if (waiting := incident["review"]) is None:
            raise Conflict(f"the incident is {incident['status']}, not waiting for a decision")
        # The open review may not be the one that the person last saw.
        print_review(waiting, terminal(stderr=True))
        review, asked = waiting["id"], what_is_asked(waiting)
        has_changed = any(what_is_asked(one) != asked for one in incident["reviews"])
        if approves and not yes and sys.stdin.isatty():
            changes = decision.get("arguments")
            but = f", but with {json.dumps(changes)}" if changes else ""
            click.confirm(f"Go ahead{but}?", abort=True, err=True)
        elif approves and waiting["action"] and has_changed:
            raise Conflict(
                "nothing was decided: this incident has asked something else before. "
                f"If you mean the question above, add --review {review}"
            )
    stood = client.post(incident_path(incident_id, "reviews", review), decision)
    confirm(stood, f"Decided: {stood['decision']}, by {stood['by']}.", as_json)
