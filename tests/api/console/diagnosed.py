"""A report with a diagnosis, and findings of a source that the console has never heard of."""

import json

from evidence.findings import finding

ONSET = 1772359920


def store(tocsin, incident_id, **fields):
    encoded = {name: json.dumps(value) for name, value in fields.items()}
    tocsin.redis.client.hset(f"tocsin:incident:{incident_id}", mapping=encoded)


def diagnosed(line="java.lang.OutOfMemoryError: Java heap space"):
    def node(name, tone, note, *inputs):
        return {"name": name, "tone": tone, "note": note, "inputs": inputs}

    memory = [[ONSET + 60 * n, 2**20 * (40 if n < 0 else 64 - n % 3 * 9)] for n in range(-20, 10)]
    exhibits = [
        {"type": "series", "title": "memory of cart", "points": memory, "unit": "B", "onset": ONSET}
        | {"reference": 2**26, "reference_label": "limit"},
        {
            "type": "lineage",
            "title": "From the alert to the fault",
            "nodes": [
                node("checkout", "warn", "31% of requests fail", "cart", "payments"),
                node("cart", "bad", "killed 4 times"),
                node("payments", "good", "healthy"),
            ],
        },
        {
            "type": "diff",
            "title": "Revision 7 to 8",
            "changes": [
                {"field": "resources.limits.memory", "before": "256Mi", "after": "64Mi"},
                {"field": "env.CACHE", "before": None, "after": line},
            ],
        },
        {"type": "text", "title": "Its last lines", "lines": ["Loading the catalogue", line]},
        {"type": "link", "title": "Not a web address", "url": "javascript:alert(1)"},
    ]
    latency = {"label": "latency", "unit": "s", "values": [0.02, 2]}
    others = [
        {"type": "bars", "title": "Calls", "sides": ["before", "now"], "measures": [latency]},
        {"type": "table", "title": "", "columns": ["Command", "Calls"], "rows": [["GET", 1204]]},
        {"type": "link", "title": "The slowest trace", "url": "https://jaeger.example.com/t"},
    ]
    summary = "cart is killed for using more than its memory limit of 64Mi."
    claim = {"component": "cart", "kind": "oom", "strength": "proved", "since": None}
    findings = [
        finding("novel", "cart", "fault", summary, {}, claim=claim, exhibits=exhibits),
        finding("novel", "redis", "fault", "redis answers in 2 s.", {}, exhibits=others),
        finding("novel", "old", "fault", "checkout fails.", {}) | {"superseded": True},
    ]
    change = {"component": "cart", "kind": "rollout", "summary": "memory limit 256Mi to 64Mi"}
    report = {
        "summary": f"{summary} It began at 10:12 UTC, 2 min after a rollout.",
        "cause": summary,
        "basis": "proved",
        "diagnosis": {"component": "cart", "kind": "oom", "since": "2026-03-01T10:12:00.000Z"}
        | {"change": change | {"at": "2026-03-01T10:10:00.000Z", "url": "https://ci.example.com"}},
        "suspects": [
            {"component": "redis", "kind": "slow", "reason": "It began later."}
            | {"citations": ["novel:redis"]}
        ],
        "citations": ["novel:cart", "novel:old"],
        "steps": ["Raise the limit, or `kubectl rollout undo deployment/cart`."],
        "unchecked": [],
        "written_by": "code",
    }
    return {"findings": findings, "report": report}
