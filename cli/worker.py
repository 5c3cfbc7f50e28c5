"""`tocsin worker`."""

import os
import sys
import traceback

import click
import uvloop

from cli.connecting import connected_settings
from domain.errors import TocsinError


@click.command("worker")
@click.option("--concurrency", type=click.IntRange(1), help="Incidents in flight; 64 by default.")
def command(concurrency: int | None) -> None:
    """Run a worker. SIGTERM hands its incidents over at their next step."""
    settings = connected_settings()
    if settings.redis_url:  # for the processes that run incidents alone
        os.environ["TOCSIN_REDIS_URL"] = settings.redis_url.get_secret_value()
    from workers.worker import serve

    status = 0
    try:
        uvloop.run(serve(settings, concurrency or settings.workers.concurrency))
    except TocsinError as error:
        click.echo(f"tocsin: {error}", err=True)
        status = 2
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    # An ordinary exit joins Celery's threads, which may be waiting on a Redis that is gone.
    os._exit(status)
