"""dbt's run_results.json and sources.json: failed tests, failed runs and stale sources."""

from collections.abc import Iterator

from api.senders.drafts import AlertDraft, Unusable
from api.senders.values import Json, inner, items, moment, text, word

_FAILED = ("fail", "error", "runtime error", "warn", "partial success")
_PASSED = ("pass", "success", "reused")
# What is checked of each type of node, and what its failure is called.
_CHECKS = {
    "test": ("test", "test failed"),
    "unit_test": ("test", "unit test failed"),
    "source": ("freshness", "source is stale"),
}


def read(message: Json) -> Iterator[AlertDraft | Unusable]:
    if "results" not in message:
        yield Unusable('it has no "results"; send run_results.json or sources.json')
        return
    # `dbt compile` and `dbt docs generate` call every node a success without running it.
    if word(inner(message, "args").get("which")) in ("compile", "generate", "show"):
        return
    at = moment(inner(message, "metadata").get("generated_at"))
    for result in map(inner, items(message["results"])):
        if text(result.get("unique_id")).count(".") < 2:
            yield Unusable("a result has no unique_id")
        elif word(result.get("status")) in (*_FAILED, *_PASSED):
            yield _described(result, at)


def _described(result: Json, at: str | None) -> AlertDraft:
    unique_id, status = text(result["unique_id"]), word(result["status"])
    kind, project, name, *rest = unique_id.split(".")
    check, failure = _CHECKS.get(kind, ("run", f"{kind} failed"))
    if status == "partial success":
        failure = "some batches failed"
    description = text(result.get("message"), result.get("error"))
    if kind == "source":
        name = rest[-1] if rest else name
        if status == "runtime error":
            failure = "could not check source"
        if newest := moment(result.get("max_loaded_at")):
            description = f"Its newest row was loaded at {newest}."
    labels = {"alertname": f"dbt {check} {name}", "dbt_project": project, "dbt_check": check}
    if kind != "operation":
        labels |= {"dbt_node": unique_id} | ({} if check == "test" else {"table": name})
    resolved = status in _PASSED
    return AlertDraft(
        identity=unique_id,
        resolved=resolved,
        severity="low" if status == "warn" else "medium",
        title=f"dbt {failure}: {name}",
        description=description,
        labels=labels,
        starts_at=None if resolved else at,
        ends_at=at if resolved else None,
    )
