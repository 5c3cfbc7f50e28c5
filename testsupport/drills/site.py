"""The servers of a small company, watched by Prometheus, Alertmanager and Tocsin."""

import json
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import psycopg
import yaml

from cli.local.children import free_ports
from cli.local.prometheus import local_prometheus
from testsupport.alertmanager import alertmanager, sending_to
from testsupport.drills.rules import rules
from testsupport.http import LocalServer
from testsupport.postgres import postgres_server
from testsupport.stack import Process, RedisServer, Stack
from testsupport.waiting import listening, missing, program

_PLAIN = ("billing", "pricing", "search", "catalog", "payments", "mailer", "gateway", "sms")
_HEALTHY = ("archiver", "docs", "profile")
_USERS_OF_POSTGRES = ("orders", "accounts", "ledger")
_CALLS = {"checkout": ["payments"], "cart": ["redis"], "feed": ["cache"], "gateway": ["sms"]}
_VOLUME_BYTES = 40_000_000


class Site(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.processes, self.options, self.postgres, self.redis = {}, {}, {}, {}
        self._free = free_ports(26)
        self.ports = {}
        self.stopped = threading.Event()
        self.volume = folder / "volume"

    def start(self, window, interval):
        self.callback(self.stopped.set)
        self.tocsin = self.enter_context(Stack(self.folder))
        self._start_databases()
        self._start_services()
        self._start_exporters()
        (self.folder / "rules.yml").write_text(yaml.safe_dump(rules(window)))
        routing = sending_to(self.tocsin.url)
        address = self.enter_context(alertmanager(routing, self.folder, ("alertname", "job")))
        config = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "rule_files": [str(self.folder / "rules.yml")],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [address]}]}]},
            "scrape_configs": self._scrapes(),
        }
        self.prometheus = self.enter_context(local_prometheus(config))
        self.tocsin.start(self._settings())

    def behave(self, name, **options):
        self.options[name] = self.options.get(name, {}) | options
        (draft := self.folder / f"{name}.draft").write_text(json.dumps(self.options[name]))
        draft.replace(self.folder / f"{name}.json")

    def launch(self, name, environment):
        script = Path(__file__).with_name("service.py")
        self._run(name, [sys.executable, "-P", script, name, str(self.ports[name])], environment)

    def sql(self, database, statement, application="admin", autocommit=True):
        """In a session that stays open."""
        url = self.postgres[database]
        session = psycopg.connect(url, application_name=application, autocommit=autocommit)
        self.callback(session.close)
        session.execute(statement)
        return session

    def report_volume(self):
        """A folder with a quota plays the file system, since mounting one takes privileges."""
        labels = '{mountpoint="/var/lib/data",fstype="ext4",device="/dev/vdb"}'
        free = _VOLUME_BYTES - self.volume.stat().st_size
        (draft := self.folder / "volume.draft").write_text(
            f"node_filesystem_avail_bytes{labels} {free}\n"
            f"node_filesystem_size_bytes{labels} {_VOLUME_BYTES}\n"
        )
        draft.replace(self.folder / "volume.prom")

    def serve_certificate(self, days):
        key, certificate = self.folder / "key.pem", self.folder / "certificate.pem"
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=shop"]
        command += ["-days", str(days), "-keyout", key, "-out", certificate]
        subprocess.run(command, check=True, capture_output=True, timeout=60)
        self._tls.load_cert_chain(certificate, key)

    def _run(self, name, command, environment=None):
        self.processes[name] = Process(command, self.folder / f"{name}.out", environment)
        self.callback(self.processes[name].kill)

    def _start_databases(self):
        for name in _USERS_OF_POSTGRES:
            server = self.enter_context(postgres_server("-c max_connections=30"))
            url = (
                f"{server or missing('PostgreSQL is missing: apt-get install postgresql')}/postgres"
            )
            with psycopg.connect(url, autocommit=True) as db:
                db.execute("CREATE TABLE items AS SELECT generate_series(0, 999) AS id, 0 AS seen")
                db.execute("CREATE ROLE app LOGIN; GRANT ALL ON items TO app")
            self.postgres[f"{name}-db"] = url
            self.behave(name, postgres=url.replace("tocsin@", "app@"))
        for name, user in (("redis", "cart"), ("cache", "feed")):
            log = ("--logfile", str(self.folder / f"{name}.log"), "--appendonly", "no")
            self.redis[name] = self.enter_context(RedisServer(self.folder, *log))
            self.behave(user, redis=self.redis[name].url)

    def _start_services(self):
        for name in (*_PLAIN, *_HEALTHY, "web", "checkout"):
            self.behave(name)
        self.ports = {name: self._free.pop() for name in self.options}
        for caller, callee in (("web", "catalog"), ("checkout", "payments")):
            self.behave(caller, calls=[callee, self.ports[callee]])
        for callers in (False, True):
            names = [name for name, own in self.options.items() if ("calls" in own) == callers]
            for name in names:
                self.launch(name, {"DEPLOY_ENV": "production", "no_proxy": "*"})
            for name in names:
                self.processes[name].wait_until(lambda n=name: listening(self.ports[n]), name)

    def _start_exporters(self):
        self.volume.touch()
        self.report_volume()
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.serve_certificate(days=90)
        self.storefront = self.enter_context(LocalServer(tls=self._tls))
        probe = {"prober": "http", "http": {"tls_config": {"insecure_skip_verify": True}}}
        probe["http"]["preferred_ip_protocol"] = "ip4"
        (self.folder / "blackbox.yml").write_text(yaml.safe_dump({"modules": {"https": probe}}))
        textfile = ["--collector.textfile", f"--collector.textfile.directory={self.folder}"]
        exporters = {
            "redis": [f"--redis.addr={self.redis['redis'].url}"],
            "node": ["--collector.disable-defaults", *textfile],
            "blackbox": ["--config.file=blackbox.yml"],
            "postgres": [],
        }
        for kind, options in exporters.items():
            name, package = f"{kind}-exporter", f"prometheus-{kind}-exporter"
            self.ports[name] = self._free.pop()
            binary = program(package, f"{kind}_exporter", install=f"apt install {package}")
            command = [binary, f"--web.listen-address=127.0.0.1:{self.ports[name]}", *options]
            source = {"DATA_SOURCE_NAME": f"{self.postgres['orders-db']}?sslmode=disable"}
            self._run(name, command, source)

    def _scrapes(self):
        scrapes = {
            name: {"job_name": name, "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
            for name, port in self.ports.items()
        }
        scrapes["node-exporter"]["static_configs"][0]["labels"] = {"instance": "db-host:9100"}
        probed = {"service": "storefront", "instance": self.storefront.url}
        scrapes["blackbox-exporter"]["static_configs"][0]["labels"] = probed
        scrapes["blackbox-exporter"] |= {
            "metrics_path": "/probe",
            "params": {"module": ["https"], "target": [self.storefront.url]},
        }
        return list(scrapes.values())

    def _settings(self):
        urls = self.postgres | {name: server.url for name, server in self.redis.items()}
        return {
            "prometheus": {"url": self.prometheus.url},
            "logs": {"files": {name: f"{name}.log" for name in (*self.options, *self.redis)}},
            "databases": {name: {"url": url} for name, url in urls.items()},
            # What traces would tell.
            "services": {"calls": _CALLS},
            "bundles": {"dir": "bundles"},
            "incidents": {"group_by": ["alertname", "job"]},
        }
