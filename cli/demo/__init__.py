"""`tocsin demo`: the whole stack, on sample incidents."""

import sys

import click

from cli.client import Client
from cli.demo.stage import set_stage
from cli.demo.stories import STORIES, recorded_cluster
from cli.demo.teller import Teller
from cli.local.children import signals_as_interrupts
from cli.local.progress import say

_INTERRUPTED = 130


@click.command()
@click.option(
    "--exit", "leave", is_flag=True, help="Ask nothing, and stop after the last incident."
)
@click.option(
    "--local-model", is_flag=True, help="Use two small real models (about 1 GB, fetched once)."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), help="The API's port; by default 8000, if it is free."
)
def command(leave: bool, local_model: bool, port: int | None) -> None:
    """Run the whole stack on sample incidents. At a terminal it stays up until Ctrl-C.

    It uses your models if you have any, and none of your data, Redis, actions or notifications.
    """
    attended = not leave and sys.stdin.isatty() and sys.stdout.isatty()
    told = False
    say("Starting Redis, the API, two workers, Jaeger, Prometheus and a sample shop ...")
    try:
        with (
            signals_as_interrupts(),
            set_stage(port, local_model) as stage,
            Client(stage.stack.url) as client,
        ):
            teller = Teller(stage, client, attended)
            teller.introduce(local_model)
            for number, (title, story) in enumerate(STORIES, 1):
                teller.heading(f"{number}/{len(STORIES)}  {title}")
                story(teller)
            teller.heading("And from a recording: a Kubernetes cluster")
            recorded_cluster(teller)
            teller.conclude()
            told = True
            if attended:
                stage.stack.wait()
    except KeyboardInterrupt:
        say("\nStopped.")
        sys.exit(0 if told else _INTERRUPTED)
