"""The incidents of a run, and the settings that send each down its path."""

import random
import re
from dataclasses import dataclass
from importlib.resources import files

PATHS = ("none", "cheap", "escalation", "tools")
ONCE, IDEMPOTENT = "restart", "scale"
GONE = "resolved-pod"

_SEVERITY = {"none": "low", "cheap": "medium", "escalation": "medium", "tools": "critical"}


@dataclass(frozen=True)
class Case:
    number: int
    path: str
    action: str | None
    approved: bool
    # Seconds that the model and the action take, so that faults land inside their calls.
    delay: float

    @property
    def request(self):
        labels = {"service": "checkout", "path": self.path, "remedy": self.action or "none"}
        return {
            "title": f"Checkout is slow (case {self.number})",
            "severity": _SEVERITY[self.path],
            "labels": labels,
            # A sender that got no answer sends again.
            "dedup_key": f"case-{self.number}",
        }

    @property
    def group(self):
        """As Alertmanager would send it, with a first alert that has resolved by the end."""
        request = self.request
        labels = {
            **request["labels"],
            "alertname": f"Case{self.number}",
            "severity": request["severity"],
        }
        alerts = [
            {
                "status": status,
                "labels": labels | {"pod": pod},
                "annotations": {"summary": request["title"]},
                "startsAt": "2026-03-01T10:00:00Z",
            }
            for pod, status in (
                (GONE, "firing"),
                ("b", "firing"),
                ("c", "firing"),
                (GONE, "resolved"),
            )
        ]
        return {"alerts": alerts}


def draw_cases(count, seed):
    chance = random.Random(seed)
    return [
        Case(
            number=number,
            path=chance.choice(PATHS),
            action=chance.choice((None, ONCE, ONCE, IDEMPOTENT)),
            approved=chance.random() < 0.8,
            delay=chance.uniform(0.05, 0.6),
        )
        for number in range(count)
    ]


def number_in(text):
    return int(re.search(r"\(case (\d+)\)", text)[1])


def settings_for(witnesses, lease):
    actions = {
        name: {
            "url": f"{witnesses.url}/actions",
            "match": {"remedy": name},
            "idempotent": name == IDEMPOTENT,
        }
        for name in (ONCE, IDEMPOTENT)
    }
    return {
        "workers": {"lease": lease, "settle": lease / 2, "concurrency": 32},
        "incidents": {"reopen_window": 0},
        "runbooks": {"dir": str(files("cli.samples") / "runbooks")},
        "models": {**witnesses.model.models(), "outage_memory": 1},
        "router": {"rules": [{"match": {"path": "none"}, "route": "none"}]},
        "budget": {"per_day_usd": 100_000, "per_day_tokens": 10**12},
        "actions": actions,
        "notifications": {"webhooks": {"witness": {"url": f"{witnesses.url}/notices"}}},
    }
