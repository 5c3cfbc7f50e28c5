"""The demo's settings, and how they reach its processes."""

import json
import os
from typing import Any

from pydantic import SecretStr

from cli.local.children import LOOPBACK
from cli.local.progress import say
from cli.samples.operations import Operations
from domain.errors import BadSettings
from infra.settings import load_settings

REBUILD_INDEX = "rebuild_search_index"
RESTART_MAILER = "restart_mailer"

# What may be sent to a model and spent on it. Nothing else of the user's is used.
_BORROWED = {"models", "budget", "masking"}


def action_settings(operations: Operations) -> dict[str, Any]:
    return {
        REBUILD_INDEX: {
            "description": "Rebuild the product search index",
            "url": operations.url_of(REBUILD_INDEX),
            "match": {"alertname": "SearchIndexStale"},
            "idempotent": True,
            "auto_approve_up_to": "low",
        },
        RESTART_MAILER: {
            "description": "Restart the mailer",
            "url": operations.url_of(RESTART_MAILER),
            "match": {"alertname": "MailQueueStuck"},
        },
    }


def own_models() -> dict[str, Any]:
    try:
        return load_settings().model_dump(include=_BORROWED)
    except BadSettings as error:
        say(f"Going on with no model, since {error}")
        return {"models": {"enabled": False}}


def isolated_environment(values: dict[str, Any]) -> dict[str, str]:
    """Variables under which a child has these settings and no others."""
    # The settings pass over a variable that is empty.
    variables = {name: "" for name in os.environ if name.startswith("TOCSIN_")}
    variables["TOCSIN_CONFIG"] = os.devnull
    for name, value in values.items():
        text = value if isinstance(value, str) else json.dumps(value, default=_revealed)
        variables[f"TOCSIN_{name.upper()}"] = text.replace("${", "$${")
    direct = ",".join(filter(None, [os.getenv("no_proxy") or os.getenv("NO_PROXY"), LOOPBACK]))
    return variables | {"NO_PROXY": direct, "no_proxy": direct}


def _revealed(secret: SecretStr) -> str:
    return secret.get_secret_value()
