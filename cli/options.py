"""Options that the commands which call the API share."""

import json
from collections.abc import Callable
from typing import Any

import click

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
incident_id = click.argument("incident_id", metavar="ID")


def pairs(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    """The callback of a repeated NAME=VALUE option."""
    for pair in given:
        if not all(pair.partition("=")[:2]):
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE")
    return dict(pair.split("=", 1) for pair in given)


def labels(meaning: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--label", "-l", "labels", multiple=True, metavar="NAME=VALUE", callback=pairs, help=meaning
    )


def json_object(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    """The callback of an option that holds a JSON object."""
    try:
        value = json.loads(text or "{}")
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise click.BadParameter('give a JSON object, such as {"name": "value"}')
    return value
