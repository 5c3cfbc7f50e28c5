"""`tocsin api`."""

import click
import uvloop

from cli.connecting import connected_settings


@click.command("api")
@click.option("--host", help="The address to listen on. Beyond loopback it needs [[tokens]].")
@click.option("--port", type=click.IntRange(0, 65535), help="By default $PORT, else 8000.")
def command(host: str | None, port: int | None) -> None:
    """Run the HTTP API and the console."""
    given = {"host": host, "port": port}
    settings = connected_settings().model_copy(
        update={name: value for name, value in given.items() if value is not None}
    )
    from api.server import serve

    uvloop.run(serve(settings))
