"""Subjects, a way to run the gatherer, and local servers that play Loki and exporters."""

import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from domain.clock import stamp_of_millis
from evidence.sources import Sources
from graphs.context import GatherContext
from graphs.gather import services
from infra.settings import settings_from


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
        "alerts": [{"url": url}],
        "asked": False,
    }


def context_for(values, database=None):
    settings = settings_from(values)
    return GatherContext(settings, Sources(settings, database), lambda kind, fields: None)


async def gather(values, about, database=None):
    """The findings by id, in their order, and the reasons of what was not checked."""
    context = context_for(values, database)
    try:
        assert services.applies(about, context)
        output = await services.graph.ainvoke({"subject": about}, context=context)
    finally:
        await context.sources.aclose()
    json.dumps(output, allow_nan=False)
    assert all(len(found["data"].get("series", ())) <= 60 for found in output["findings"])
    return {f["id"]: f for f in output["findings"]}, [u["reason"] for u in output["unchecked"]]


async def use_tool(values, about, name, database=None, **arguments):
    sources = context_for(values, database).sources
    try:
        [tool] = [tool for tool in sources.services.tools(about) if tool.name == name]
        return await tool.run(arguments)
    finally:
        await sources.aclose()


@contextmanager
def serving(answer):
    """Serve `answer(path, query or body, headers) -> (status, text)` on loopback at the URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            status, text = answer(url.path, dict(parse_qsl(url.query)), self.headers)
            self.reply(status, text)

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.reply(*answer(self.path, json.loads(body), self.headers))

        def reply(self, status, text):
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_):
            """A client that has passed its deadline hangs up."""

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def success(kind, result):
    return 200, json.dumps({"status": "success", "data": {"resultType": kind, "result": result}})


_STRING = r'"(?:[^"\\]|\\.)*"'
_MATCHER = rf"(\w+)(=~|=)({_STRING})"


def loki(streams, tenant=None):
    """Loki's query_range over `[(labels, [(seconds, line), ...]), ...]`, for `serving`."""

    def answer(path, parameters, headers):
        if path != "/loki/api/v1/query_range":
            return 404, "404 page not found"
        if headers.get("X-Scope-OrgID") != tenant:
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

    return answer
