"""What the stories share: a voice, and ways to raise an alert and wait for its report."""

import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from rich.text import Text

from cli.client import Client
from cli.demo.stage import Stage
from cli.printing import plain, print_incident, terminal
from domain.errors import TocsinError
from domain.incidents import ENDED, Incident

_PATIENCE = 150
_PATIENCE_WITH_MODELS = 900
_REMIND_EVERY = 20
_RULE_WIDTH = 78

Found = TypeVar("Found")


class DemoFailed(TocsinError):
    """A sample incident did not go as the demo was about to say that it had."""


class Teller:
    def __init__(self, stage: Stage, client: Client, attended: bool) -> None:
        self.stage = stage
        self.client = client
        # Whether a person is there to be asked.
        self.attended = attended
        self.console = terminal()
        wanted = len(stage.stack.workers)
        self.until(lambda: client.get("/readyz")["workers"] >= wanted, "the workers to start")
        self.workers_up_at = time.monotonic()

    def introduce(self, with_local_model: bool) -> None:
        models = self.stage.settings.models.configured
        if not models:
            self.say(
                "No model is configured, so code writes each report from the findings. "
                "For a model's help, set OPENAI_API_KEY or give --local-model."
            )
            return
        names = ", ".join(f"{model.model} as {tier}" for tier, model in models.items())
        caution = " They show real tokens, and are too small to trust. Each takes a while."
        self.say(f"Using {names}.{caution if with_local_model else ''}")

    def conclude(self) -> None:
        self.heading("That was the demo")
        if not self.attended:
            self.say("At a terminal and without --exit, it stays up so that you can look around.")
        else:
            url, jaeger = self.stage.stack.url, self.stage.settings.jaeger_url
            self.say("It stays up until Ctrl-C, and then its data is thrown away.")
            self._link("Console", f"{url}/")
            self._link("Jaeger", jaeger)
            self._link("Try", f'{_own_command()} ask --url {url} "is the replica lagging?"')
        self.say(f"For your own alerts: `{_own_command()} init`, then `{_own_command()} up`.")

    def heading(self, title: str) -> None:
        self.console.print()
        self.console.print(plain(f"== {title} ".ljust(_RULE_WIDTH, "="), "bold cyan"))

    def say(self, text: str, style: str = "italic") -> None:
        self.console.print(plain(text, style))

    def fire(self, name: str, summary: str, **labels: str) -> str:
        """Post an alert as Alertmanager does. Returns its incident's id."""
        alert = {
            "status": "firing",
            "labels": {"alertname": name, **labels},
            "annotations": {"summary": summary},
        }
        answer = self.client.post("/v1/webhooks/alertmanager", {"version": "4", "alerts": [alert]})
        return str(answer["alerts"][0]["incident_id"])

    def until(self, found: Callable[[], Found | None], what: str) -> Found:
        with_models = self.stage.settings.models.configured
        patience = _PATIENCE_WITH_MODELS if with_models else _PATIENCE
        began, reminders = time.monotonic(), 0
        while not (value := found()):
            waited = time.monotonic() - began
            if waited > patience:
                raise self.failure(f"waited {patience} s for {what}")
            if waited // _REMIND_EVERY > reminders:
                reminders += 1
                self.say(f"Still waiting for {what} ({waited:.0f} s) ...", "dim")
            self.stage.stack.wait(0.1)
        return value

    def settled(self, incident_id: str, past: str | None = None) -> Incident:
        """The incident once it has ended, or waits on a review other than the one `past`."""

        def look() -> Incident | None:
            incident = self.client.incident(incident_id)
            review = incident["review"]
            asks = incident["status"] == "waiting" and review and review["id"] != past
            return incident if asks or incident["status"] in ENDED else None

        incident = self.until(look, "a report")
        if incident["status"] == "failed":
            raise self.failure(f"an investigation failed: {incident['error']}")
        return incident

    def show(self, incident: Incident) -> None:
        self.console.print()
        print_incident(incident, self.console, self.client)
        if self.stage.settings.models.configured and (report := incident["report"]):
            by = report["written_by"]
            self._link("Written by", "code, with no model" if by == "code" else f"the model {by}")
        if self.attended:
            jaeger = self.stage.settings.jaeger_url
            self._link("Console", f"{self.stage.stack.url}/incidents/{incident['id']}")
            self._link("Trace", jaeger and f"{jaeger}/trace/{incident['trace_id']}")

    def failure(self, what: str) -> DemoFailed:
        lines = "".join(f"\n  {line[:2000]}" for line in list(self.stage.log))
        return DemoFailed(f"the demo {what}{'. The last log lines:' if lines else ''}{lines}")

    def _link(self, label: str, target: str | None) -> None:
        if target:
            self.console.print(
                Text.assemble((f"{label:<13}", "dim"), plain(target)), soft_wrap=True
            )


def _own_command() -> str:
    """After `make demo`, the command is in .venv and not on PATH."""
    return "tocsin" if shutil.which("tocsin") else str(Path(sys.executable).with_name("tocsin"))
