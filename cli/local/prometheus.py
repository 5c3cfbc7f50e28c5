"""Prometheus, with a given configuration."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from cli.local.children import LOOPBACK, Child, answers, port_or_free
from cli.local.programs import Program, find

PROMETHEUS = Program(
    names=("prometheus",),
    conda_spec="prometheus",
    advice="Prometheus (apt install prometheus, brew install prometheus)",
)


@dataclass(frozen=True)
class LocalPrometheus:
    url: str


@contextmanager
def local_prometheus(
    config: Mapping[str, Any] | Path, *, storage: Path | None = None, port: int | None = None
) -> Iterator[LocalPrometheus]:
    """Run Prometheus on loopback. `config` is a prometheus.yml, or what one would hold.

    Samples are thrown away at the end, unless `storage` names a folder for them.
    """
    program = find(PROMETHEUS)
    address = f"{LOOPBACK}:{port_or_free(port)}"
    with TemporaryDirectory(prefix="tocsin-prometheus-") as scratch:
        file = config if isinstance(config, Path) else Path(scratch, "prometheus.yml")
        if not isinstance(config, Path):
            file.write_text(yaml.safe_dump(dict(config)))
        command = [
            str(program),
            f"--config.file={file}",
            f"--storage.tsdb.path={storage or Path(scratch, 'samples')}",
            f"--web.listen-address={address}",
            # Alerts link back by this; the default is the host's name, where nothing listens.
            f"--web.external-url=http://{address}",
        ]
        with Child("Prometheus", command) as child:
            child.wait_until(lambda: answers(f"http://{address}/-/ready"))
            yield LocalPrometheus(f"http://{address}")
