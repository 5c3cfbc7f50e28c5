"""`tocsin investigate`: recorded incidents, through the graph that live ones take."""

import asyncio
import sys
from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path

import click

from cli import printing
from cli.bundles.reading import open_bundle
from cli.options import as_json
from domain.errors import TocsinError
from domain.incidents import Incident
from domain.reports import ROUTES, Route
from incidents.offline import OfflineRunner
from infra.settings import Settings, load_settings


@click.command("investigate")
@click.argument("bundles", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option("--route", type=click.Choice(ROUTES), help="By default, the router's choice.")
@click.option("--explain", is_flag=True, help="Also print each hypothesis' score, by feature.")
@click.option("--reread", is_flag=True, help="Read the raw parts anew, not the kept findings.")
@as_json
def command(
    bundles: tuple[Path, ...], route: Route | None, explain: bool, reread: bool, as_json: bool
) -> None:
    """Investigate recorded incidents, with no Redis, no action and no notification.

    A bundle is a folder or an archive from `tocsin record`, or what `kubectl cluster-info dump`
    or `kubectl get -o yaml` wrote. "-" is standard input. Runbooks and models come from the
    settings, if there are any.
    """
    if not asyncio.run(_investigate(load_settings(), bundles, route, explain, reread, as_json)):
        sys.exit(2)


async def outcome_of(
    runner: OfflineRunner,
    settings: Settings,
    path: Path,
    route: Route | None,
    *,
    reread: bool = False,
) -> Incident | str:
    """The investigated incident, or why there is none."""
    try:
        with open_bundle(path, reread=reread) as (subject, bundle):
            return await runner.investigate(subject, bundle, route)
    except TocsinError as error:
        return str(error)
    except Exception as error:  # noqa: BLE001 - one bundle must not cost the others their reports
        return f"the investigation failed: {settings.mask.error(error)}"


async def _investigate(
    settings: Settings,
    paths: Sequence[Path],
    route: Route | None,
    explain: bool,
    reread: bool,
    as_json: bool,
) -> bool:
    console, errors = printing.terminal(), printing.terminal(stderr=True)
    all_read = True
    async with aclosing(OfflineRunner(settings)) as runner:
        for path in paths:
            outcome = await outcome_of(runner, settings, path, route, reread=reread)
            if isinstance(outcome, str):
                errors.print(printing.one_line(f"tocsin: {path}: {outcome}"), soft_wrap=True)
                all_read = False
            elif as_json:
                printing.print_json(outcome, indent=None)
            else:
                printing.print_incident(outcome | {"id": str(path)}, console)
                console.print()
                if explain and outcome["report"]:
                    printing.print_hypotheses(outcome["report"], console)
    return all_read
