"""Against a local server that evaluates the part of the query DSL that Tocsin sends."""

import json
import re
import time

from tests.evidence.support import gather, subject, use_tool
from testsupport.http import LocalServer

AT = int(time.time()) - 300
TRACE = "Traceback (most recent call last):\n  File \"a.py\", line 1, in pay\nKeyError: 'GBP'"


def fits(clause, fields):
    """Each text is mapped dynamically: analysed, with the whole of it under `.keyword`."""
    ((kind, body),) = clause.items()
    if kind == "bool":
        wanted = sum(fits(one, fields) for one in body.get("should", []))
        return (
            all(fits(one, fields) for one in body.get("filter", []))
            and not any(fits(one, fields) for one in body.get("must_not", []))
            and wanted >= body.get("minimum_should_match", 0)
        )
    if kind == "exists":
        return body["field"].removesuffix(".keyword") in fields
    if kind == "multi_match":
        return any(body["query"].lower() in fields.get(f, "").lower() for f in body["fields"])
    ((name, wanted),) = body.items()
    if kind == "range":
        return wanted["gte"] <= fields[name] < wanted["lt"]
    assert kind == "term"
    value = fields.get(name.removesuffix(".keyword"), "")
    if isinstance(wanted, dict):
        assert wanted["case_insensitive"]
        wanted, value = wanted["value"].lower(), value.lower()
    return wanted == value if name.endswith(".keyword") else wanted in re.findall(r"\w+", value)


def nested(fields):
    document = {}
    for name, value in fields.items():
        *parents, last = name.split(".")
        place = document
        for parent in parents:
            place = place.setdefault(parent, {})
        place[last] = value
    return document


def elasticsearch(documents):
    def search(call):
        assert "/_search?" in call.path
        assert call.headers["content-type"] == "application/json"
        found = [one for one in documents if fits(call.json["query"], one)]
        found.sort(key=lambda one: -one["@timestamp"])
        hits = [
            {
                "_source": nested({k: v for k, v in one.items() if k in call.json["_source"]}),
                "sort": [one["@timestamp"] * 1000],
            }
            for one in found[: call.json["size"]]
        ]
        return 200, json.dumps({"timed_out": False, "hits": {"hits": hits}})

    return LocalServer(search)


def logs(service, namespace, message, times, **more):
    place = {"service.name": service, "kubernetes.namespace": namespace}
    return [{"@timestamp": at, "message": message, **place, **more} for at in times]


SINCE = range(AT, AT + 200, 10)
DOCUMENTS = [
    *logs("cart", "prod", "served a request", range(AT - 3000, AT + 200, 30)),
    *logs("cart", "prod", "no price", SINCE, **{"log.level": "error", "error.stack_trace": TRACE}),
    *logs("cart", "staging", "FATAL staging is on fire", SINCE),
    *logs("cart-api", "prod", "FATAL a namesake is on fire", SINCE),
]
ALERT = subject({"service": "cart", "namespace": "prod"}, AT)


async def test_the_exception_is_found_and_no_namesakes_or_other_namespaces_lines():
    with elasticsearch(DOCUMENTS) as server:
        settings = {"elasticsearch": {"url": server.url}}
        findings, unchecked = await gather(settings, ALERT)
        lines = await use_tool(settings, ALERT, "read_logs", service="cart", contains="Served")

    assert "KeyError: 'GBP'" in findings["logs:cart"]["summary"]
    assert "on fire" not in json.dumps(findings)
    assert (unchecked, lines.count("served a request")) == ([], 1)


async def test_a_failed_shard_is_not_taken_for_silence():
    def refuse(call):
        assert "allow_partial_search_results=false" in call.path
        return 503, json.dumps({"error": {"reason": "Search rejected due to missing shards"}})

    with LocalServer(refuse) as server:
        findings, [reason] = await gather({"elasticsearch": {"url": server.url}}, ALERT)
    assert (findings, "missing shards" in reason) == ({}, True)
