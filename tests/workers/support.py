from collections import Counter

DISK_FULL = """# DiskFull

A volume has less than 5% of its space left.

## Mitigation

1. Delete the rotated logs.
2. Grow the volume.
"""


def runbooks_in(folder, **more):
    (folder / "runbooks").mkdir(exist_ok=True)
    for name, text in {"DiskFull": DISK_FULL, **more}.items():
        (folder / "runbooks" / f"{name}.md").write_text(text)
    return {"dir": "runbooks"}


def send(stack, name, status="firing", starts="2026-03-01T10:00:00Z", ends=None, **labels):
    """Post one alert as Alertmanager does, and return its incident's id."""
    alert = {"status": status, "labels": {"alertname": name, **labels}, "startsAt": starts}
    alert["endsAt"] = ends or "0001-01-01T00:00:00Z"
    answer = stack.post("/v1/webhooks/alertmanager", version="4", alerts=[alert])
    return answer["alerts"][0]["incident_id"]


def finished_nodes(stack, incident_id):
    return Counter(event["node"] for event in stack.events(incident_id, "node_finished"))


def everything_of(stack, incident_id):
    client = stack.redis.client
    read = {b"hash": client.hgetall, b"list": lambda key: client.lrange(key, 0, -1)}
    keys = client.keys(f"tocsin:incident:{incident_id}*")
    return {key: read[client.type(key)](key) for key in keys}
