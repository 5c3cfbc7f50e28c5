"""The OTEL_* variables as platforms set them. Each needs a process, since tracing starts once."""

import subprocess
import sys

import pytest

PROGRAM = """
from observability.tracing import span, start_tracing
start_tracing("w1")
with span("probe") as probe:
    print(probe.resource.attributes["service.name"] if probe.is_recording() else "off")
"""
CONSOLE = {"OTEL_TRACES_EXPORTER": "console"}
GRPC = {"OTEL_TRACES_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}


@pytest.mark.parametrize(
    ("variables", "service", "warned"),
    [
        (CONSOLE | {"OTEL_RESOURCE_ATTRIBUTES": "service.namespace=ops"}, "tocsin", False),
        (CONSOLE | {"OTEL_RESOURCE_ATTRIBUTES": "service.name=bell"}, "bell", False),
        (CONSOLE | {"OTEL_SERVICE_NAME": "gong"}, "gong", False),
        (GRPC | {"OTEL_SDK_DISABLED": "true"}, "off", False),
        ({"OTEL_TRACES_EXPORTER": "pigeon"}, "off", True),
    ],
)
def test_the_service_keeps_its_name_and_no_variable_stops_it(variables, service, warned):
    environment = variables | {"PYTHONPATH": ":".join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True, check=True
    )

    assert done.stdout.splitlines()[0] == service
    assert ("no traces are sent" in done.stderr) == warned
