"""Subjects, a way to run the gatherer, and a local server that plays Loki."""

import json
import re
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

from domain.clock import stamp_of_millis
from evidence.sources import Sources
from graphs.context import GatherContext
from graphs.investigation import build_graph
from infra.settings import settings_from
from testsupport.http import LocalServer


def subject(labels, at=None, expression=None, origin="http://prometheus.invalid"):
    url = f"{origin}/graph?{urlencode({'g0.expr': expression})}" if expression else ""
    return {
        "incident_id": "test",
        "title": "High latency",
        "description": "",
        "severity": "medium",
        "labels": labels,
        "started_at": stamp_of_millis(int((at or time.time()) * 1000)),
        "alert_count": 1,
        "alerts": [{"url": url, "labels": labels}],
        "asked": False,
    }


def context_for(values, database=None):
    settings = settings_from(values)
    return GatherContext(settings, Sources(settings, database), lambda kind, fields: None)


_GRAPH = build_graph()


async def gathered(about, context):
    """The state once the evidence is weighed."""
    first = {"subject": about, "turn": {"number": 0, "kind": "open"}}
    state = await _GRAPH.ainvoke(first, context=context, interrupt_before=["route_model"])
    return {"findings": [], "unchecked": [], **state}


async def gather(values, about, database=None):
    """The findings by id, in their order, and the reasons of what was not checked."""
    context = context_for(values, database)
    try:
        output = await gathered(about, context)
        assert output["plan"]
    finally:
        await context.sources.aclose()
    json.dumps(output, allow_nan=False)
    assert all(len(found["data"].get("series", ())) <= 60 for found in output["findings"])
    return {f["id"]: f for f in output["findings"]}, [u["reason"] for u in output["unchecked"]]


async def use_tool(values, about, name, /, database=None, **arguments):
    sources = context_for(values, database).sources
    try:
        [tool] = [tool for tool in sources.tools(about) if tool.name == name]
        return await tool.run(arguments)
    finally:
        await sources.aclose()


def parameters_of(call):
    return dict(parse_qsl(urlsplit(call.path).query))


def success(kind, result):
    return 200, json.dumps({"status": "success", "data": {"resultType": kind, "result": result}})


_STRING = r'"(?:[^"\\]|\\.)*"'
_MATCHER = rf"(\w+)(=~|=)({_STRING})"


def loki(streams, tenant=None):
    """A server for Loki's query_range over `[(labels, [(seconds, line), ...]), ...]`."""

    def answer(call):
        parameters = parameters_of(call)
        if not call.path.startswith("/loki/api/v1/query_range?"):
            return 404, "404 page not found"
        if call.headers.get("x-scope-orgid") != tenant:
            return 401, "no org id"
        form = rf"\{{(?P<all>(?:{_MATCHER},? ?)+)\}}(?: \|~ (?P<test>{_STRING}))?"
        if not (query := re.fullmatch(form, parameters["query"])):
            return 400, "parse error at line 1, col 1: syntax error"
        if (limit := int(parameters.get("limit", 100))) > 5000:
            return 400, "max entries limit per query exceeded, limit > max_entries_limit"
        wanted = {
            name: json.loads(value) if operator == "=~" else re.escape(json.loads(value))
            for name, operator, value in re.findall(_MATCHER, query["all"])
        }
        entries = sorted(
            (
                (int(at * 1e9), number, line)
                for number, (labels, lines) in enumerate(streams)
                if all(re.fullmatch(test, labels.get(name, "")) for name, test in wanted.items())
                for at, line in lines
                if int(parameters["start"]) <= at * 1e9 < int(parameters["end"])
                and re.search(json.loads(query["test"] or '""'), line)
            ),
            reverse=parameters.get("direction", "backward") == "backward",
        )[:limit]
        result = [
            {"stream": labels, "values": values}
            for number, (labels, _) in enumerate(streams)
            if (values := [[str(at), line] for at, own, line in entries if own == number])
        ]
        return success("streams", result)

    return LocalServer(answer)
