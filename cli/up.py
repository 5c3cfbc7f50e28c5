"""`tocsin up`: the whole service on one machine."""

from contextlib import suppress
from pathlib import Path

import click

from cli.local.children import signals_as_interrupts
from cli.local.progress import say
from cli.local.stack import DEFAULT_DATA, Stack, local_stack
from infra.settings import load_settings


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="The API's port; 0 takes a free one.")
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_DATA,
    show_default=True,
    help="Where the built-in Redis keeps its data.",
)
@click.option(
    "--workers", type=click.IntRange(1), default=1, show_default=True, help="Worker processes."
)
def command(port: int | None, data: Path, workers: int) -> None:
    """Run the API and workers on this machine, and Redis unless one is configured."""
    settings = load_settings()
    with (
        suppress(KeyboardInterrupt),
        signals_as_interrupts(),
        local_stack(settings, data=data, port=port, workers=workers) as stack,
    ):
        click.echo(_whereabouts(stack))
        try:
            stack.wait()
        except KeyboardInterrupt:
            drain = settings.workers.drain
            say(f"Stopping. Steps in flight get up to {drain:g} s; Ctrl-C again skips the wait.")


def _whereabouts(stack: Stack) -> str:
    redis = f"built in, data in {stack.redis_folder}" if stack.redis_folder else "as configured"
    return (
        "Tocsin is up. Ctrl-C stops it.\n"
        f"  Console       {stack.url}/\n"
        f"  Incidents     {stack.url}/v1/incidents\n"
        f"  Alertmanager  {stack.url}/v1/webhooks/alertmanager\n"
        f"  Redis         {redis}"
    )
