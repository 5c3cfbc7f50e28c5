"""Jaeger, with its traces in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from cli.local.children import LOOPBACK, Child, answers, free_ports, port_or_free
from cli.local.programs import Program, find

JAEGER = Program(
    names=("jaeger-all-in-one",),
    conda_spec="jaeger-all-in-one",
    advice="jaeger-all-in-one (Jaeger 1.x) from https://www.jaegertracing.io/download/, "
    "or set OTEL_EXPORTER_OTLP_ENDPOINT to a collector of your own",
)

_UI = "query.http-server.host-port"
_SPANS = "collector.zipkin.host-port"
_HEALTH = "admin.http.host-port"
# None can be turned off, and each listens on every interface unless told otherwise.
_LISTENERS = (
    _UI,
    _SPANS,
    _HEALTH,
    "query.grpc-server.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
)


@dataclass(frozen=True)
class LocalJaeger:
    # The UI. A trace is at /trace/<id>, and as JSON at /api/traces/<id>.
    url: str
    # The variables that make a process send its spans here.
    environment: dict[str, str]


@contextmanager
def local_jaeger(port: int | None = None) -> Iterator[LocalJaeger]:
    """Run Jaeger on loopback, with the UI on `port` if that is free."""
    program = find(JAEGER)
    ports = dict(zip(_LISTENERS, free_ports(len(_LISTENERS)), strict=True))
    if port:
        ports[_UI] = port_or_free(port)
    urls = {listener: f"http://{LOOPBACK}:{number}" for listener, number in ports.items()}
    flags = [f"--{listener}={LOOPBACK}:{number}" for listener, number in ports.items()]
    # The first stops Jaeger tracing itself; the second closes the OTLP ports of later builds.
    quiet = {"JAEGER_DISABLED": "true", "COLLECTOR_OTLP_ENABLED": "false"}
    command = [str(program), *flags, "--memory.max-traces=20000"]
    with Child("Jaeger", command, environment=quiet, grace=0) as child:
        child.wait_until(lambda: answers(urls[_HEALTH]) and answers(urls[_UI]))
        # conda-forge's build is older than OTLP.
        feed = {
            "OTEL_TRACES_EXPORTER": "zipkin_json",
            "OTEL_EXPORTER_ZIPKIN_ENDPOINT": f"{urls[_SPANS]}/api/v2/spans",
        }
        yield LocalJaeger(urls[_UI], feed)
