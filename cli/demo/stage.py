"""Starts all that the demo needs, apart from whatever the user has set up but their models."""

from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from cli.demo.settings import action_settings, isolated_environment, own_models
from cli.local.children import LOOPBACK, CannotStart, port_or_free
from cli.local.jaeger import local_jaeger
from cli.local.llama import LARGER, SMALL, local_model
from cli.local.progress import say
from cli.local.prometheus import local_prometheus
from cli.local.stack import Stack, local_stack
from cli.samples import warehouse
from cli.samples.operations import Operations, running_operations
from cli.samples.shop import Shop, running_shop
from infra.settings import Settings, settings_from
from observability.tracing import exporter_names

_WORKERS = 2
_JAEGER_PORT = 16686
_KEPT_LOG_LINES = 20

Running = TypeVar("Running")


@dataclass(frozen=True)
class Stage:
    settings: Settings
    stack: Stack
    operations: Operations
    # None when Prometheus could not be had.
    shop: Shop | None
    # The body that opens the data incident.
    revenue_alert: dict[str, Any]
    # The latest lines that the API and the workers logged.
    log: deque[str]


@contextmanager
def set_stage(port: int | None, with_local_model: bool) -> Iterator[Stage]:
    port = port or port_or_free(Settings().port if port is None else None)
    url = f"http://{LOOPBACK}:{port}"
    with ExitStack() as running:
        folder = Path(running.enter_context(TemporaryDirectory(prefix="tocsin-demo-")))
        operations = running.enter_context(running_operations())
        values: dict[str, Any] = {
            "public_url": url,
            "log_level": "warning",
            "runbooks": {"dir": str(files("cli.samples") / "runbooks")},
            "warehouses": {"main": {"url": "sqlite:///warehouse.db", "base_dir": str(folder)}},
            "actions": action_settings(operations),
            **(_local_models(running) if with_local_model else own_models()),
        }
        shop = running.enter_context(_shop_in(folder))
        prometheus = _if_possible(
            running, local_prometheus(shop.prometheus_config(url)), "Prometheus"
        )
        if prometheus:
            values |= shop.settings(prometheus.url)
            # The fault is seconds old when it is looked at, however long the shop has run.
            values["prometheus"]["step"], values["services"]["baseline"] = 1, 60
        tracing: dict[str, str] = {}
        if exporter_names():
            say("Traces go where your OTEL_* variables say.")
        elif jaeger := _if_possible(running, local_jaeger(_JAEGER_PORT), "Jaeger"):
            values["jaeger_url"], tracing = jaeger.url, jaeger.environment

        revenue_alert = warehouse.build(folder)
        settings = settings_from(values)
        log: deque[str] = deque(maxlen=_KEPT_LOG_LINES)
        stack = local_stack(
            settings,
            data=folder,
            port=port,
            workers=_WORKERS,
            # A killed worker leaves its scratch files behind.
            environment=isolated_environment(values) | tracing | {"TMPDIR": str(folder)},
            output=log.append,
            notify=log.append,
        )
        yield Stage(
            settings=settings,
            stack=running.enter_context(stack),
            operations=operations,
            shop=shop if prometheus else None,
            revenue_alert=revenue_alert,
            log=log,
        )


@contextmanager
def _shop_in(folder: Path) -> Iterator[Shop]:
    with ExitStack() as held:
        # Its last requests still write their logs, which would foil the folder's removal.
        held.callback((folder / "shop").rename, folder / "closed")
        yield held.enter_context(running_shop(folder / "shop"))


def _if_possible(
    running: ExitStack, server: AbstractContextManager[Running], name: str
) -> Running | None:
    try:
        return running.enter_context(server)
    except CannotStart as error:
        say(f"Going on without {name}: {error}")
        return None


def _local_models(running: ExitStack) -> dict[str, Any]:
    say("Starting two small local models ...")
    models = {
        tier: running.enter_context(local_model(name)).settings() | {"max_output_tokens": 300}
        for tier, name in (("cheap", SMALL), ("strong", LARGER))
    }
    # A call can take a minute, so each incident gets one: no escalation, and no tool loop.
    rules = [
        {"match": {"alertname": "CheckoutSlow"}, "route": "strong", "tools": False},
        {"proved": False, "route": "cheap", "escalate": False},
    ]
    return {"models": models, "router": {"rules": rules}}
