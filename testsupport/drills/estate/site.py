"""A shop on one host.

customers -> HAProxy -> shop1, shop2 -> pgbouncer -> PostgreSQL
                     |               -> memcached, Redis
                     |               -> nginx -> payments
                     |               -> RabbitMQ -> mailer
                     -> search, which always fails a third of its requests
"""

import json
import os
import shutil
import signal
import subprocess
import threading
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import psycopg

from cli.local.children import CannotStart, Child, free_ports
from testsupport.drills.estate import configs, traffic
from testsupport.drills.estate.host import Host
from testsupport.drills.estate.programs import find_programs
from testsupport.installation import holds_within
from testsupport.waiting import listening

_APPS = Path(__file__).with_name("apps")
_WEB = ("shop1", "shop2", "payments", "search")
_EXPORTERS = ("node", "process", "postgres", "redis", "nginx", "blackbox", "pgbouncer")
# Each starts once those of the stage before listen on their own ports.
_STAGES = (
    ("epmd",),
    ("rabbitmq", "postgres", "pgbouncer", "redis", "memcached", "nginx", *_WEB),
    ("haproxy", "mailer", *(f"{kind}-exporter" for kind in _EXPORTERS)),
)
_OTHER_PORTS = ("www", "https", "rabbitmq-metrics", "erlang", "erlang-ctl")
_LOOPBACK_ERLANG = "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none"
_LOOPBACK_ERLANG += " -kernel inet_dist_use_interface {127,0,0,1}"
# These log to the small volume. The others' logs would fill it in any long outage.
_ON_THE_VOLUME = ("indexer", "mailer", "search")
# PostgreSQL and pgbouncer refuse to run as root.
_IS_ROOT = os.geteuid() == 0


class Estate(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.logs = folder, folder / "logs"
        self.programs = find_programs(folder)
        names = [*(name for stage in _STAGES for name in stage), *_OTHER_PORTS]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in self.ports.items()}
        self.running = {}
        self._files = configs.files(folder, self.ports)

    def start(self):
        self.folder.chmod(0o755)
        for name in ("logs", "logs/apps", "releases", "postgres"):
            (self.folder / name).mkdir()
        for name in ("web.py", "mailer.py"):
            shutil.copy(_APPS / name, self.folder)
        self._write_files()
        self.issue_certificate(days=90)
        self._make_database()
        self.host = Host(self.folder, self.logs / "apps")
        self.callback(self._stop_all)
        self._start_stages(_STAGES[:2])
        self.sql("CREATE ROLE shop LOGIN", "CREATE DATABASE shop OWNER shop", database="postgres")
        self.sql(configs.SCHEMA)
        self._start_stages(_STAGES[2:])
        self._watch_host()
        self.enter_context(traffic.requests(self.ports["www"], traffic.USUAL, traffic.CUSTOMERS))
        self._await_health()

    def mend(self):
        """Puts back the files, starts what has ended, and waits until every route answers."""
        for release in (self.folder / "releases").iterdir():
            release.unlink()
        self._write_files()
        if self.running["nginx"].status is None:
            self.signal("nginx", signal.SIGHUP)
        self._start_stages(_STAGES)
        self._await_health()

    def forget(self):
        """Empties the logs, as logrotate would, and the statements' statistics."""
        for log in self.logs.rglob("*.log"):
            os.truncate(log, 0)
        self.sql("SELECT pg_stat_statements_reset()")

    def settings(self, prometheus):
        """All that Tocsin is told."""
        logged = ["haproxy", "nginx", "shop", "payments", "search", "mailer", "indexer"]
        logged += ["rabbitmq", "postgres", "pgbouncer", "redis", "memcached"]
        globs = {"shop": "shop*", "nginx": "nginx-*"}
        files = {name: str(self._log(globs.get(name, name))) for name in logged}
        return {
            "prometheus": {"url": prometheus},
            "logs": {"files": files},
            "databases": {
                "postgres": {"url": self._url("monitor")},
                "redis": {"url": f"redis://{self.addresses['redis']}"},
            },
        }

    def run(self, name, command, environment=None):
        """Starts a program, with its output appended to its log."""
        log, output = self._log(name), None
        if name == "haproxy":
            # It clears O_APPEND, and would leave a hole in a log that has been emptied.
            file = self.enter_context(log.open("a", buffering=1))
            output = partial(print, file=file)
        else:
            command = ["sh", "-c", 'log=$1; shift; exec "$@" >>"$log" 2>&1', name, log, *command]
        environment = {"no_proxy": "*", **(environment or {})}
        child = Child(name, command, folder=self.folder, environment=environment, output=output)
        if ended := self.running.get(name):
            ended.kill()
        self.running = self.running | {name: child}
        return child

    def signal(self, name, number):
        os.kill(self.running[name].pid, number)

    def release(self, instance, code):
        (draft := self.folder / "release.draft").write_text(code)
        draft.replace(self.folder / "releases" / f"{instance}.py")

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text, f"{name} has no {old!r}"
        (self.folder / name).write_text(text.replace(old, new))

    def session(self, application, through="postgres"):
        url = self._url("shop", through)
        return psycopg.connect(url, application_name=application, connect_timeout=10)

    def sql(self, *statements, database="shop"):
        url = self._url("postgres", database=database)
        with psycopg.connect(url, autocommit=True, application_name="psql") as db:
            for statement in statements:
                db.execute(statement)

    def rabbitmqctl(self, *arguments):
        self.do([self.programs["rabbitmqctl"], *arguments], self._erlang())

    def issue_certificate(self, days):
        command = [self.programs["openssl"], "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
        command += ["-subj", "/CN=localhost", "-days", str(days)]
        self.do([*command, "-keyout", "key.pem", "-out", "certificate.pem"])

    def _log(self, name):
        if name.endswith("-exporter"):
            return self.folder / f"{name}.log"
        return self.logs / ("apps" if name in _ON_THE_VOLUME else "") / f"{name}.log"

    def _url(self, user, server="postgres", database="shop"):
        return f"postgresql://{user}@{self.addresses[server]}/{database}"

    def do(self, command, environment=None):
        environment = os.environ | (environment or {})
        done = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=120
        )
        if done.returncode:
            raise CannotStart(f"{command[0]} failed: {done.stdout}{done.stderr}")

    def _write_files(self):
        for name, text in self._files.items():
            (self.folder / name).write_text(text)
        self._log("indexer").touch()

    def _unprivileged(self, name, *arguments):
        dropping = [self.programs["setpriv"], "--reuid=65534", "--regid=65534", "--clear-groups"]
        return [*(dropping if _IS_ROOT else ()), self.programs[name], *arguments]

    def _make_database(self):
        if _IS_ROOT:
            os.chown(self.folder / "postgres", 65534, 65534)
        options = ("-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.do(self._unprivileged("initdb", "-D", "postgres", *options))
        with (self.folder / "postgres/postgresql.conf").open("a") as file:
            file.write(f"include '{self.folder}/postgresql.conf'\n")

    def _erlang(self):
        ports, folder = self.ports, self.folder
        return {
            "HOME": str(folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(ports["epmd"]),
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(ports["erlang"]),
            "RABBITMQ_CTL_DIST_PORT_MIN": str(ports["erlang-ctl"]),
            "RABBITMQ_CTL_DIST_PORT_MAX": str(ports["erlang-ctl"]),
            "RABBITMQ_CONFIG_FILE": f"{folder}/rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": f"{folder}/enabled_plugins",
            "RABBITMQ_MNESIA_BASE": f"{folder}/rabbitmq",
            "RABBITMQ_LOG_BASE": f"{folder}/rabbitmq",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": _LOOPBACK_ERLANG,
            "RABBITMQ_CTL_ERL_ARGS": _LOOPBACK_ERLANG,
        }

    def _command(self, name):
        """A program's command and environment."""
        found, at, port = self.programs, self.addresses, str(self.ports[name])
        own = {"INSTANCE": name, "PORTS": json.dumps(self.ports), "HOME": str(self.folder)}
        if name in _WEB:
            options = ["--name", name, "--bind", at[name], "--threads", "10", "--no-control-socket"]
            return [found["python"], "-m", "gunicorn", *options, "web:app"], own
        if name == "pgbouncer-exporter":
            return [found[name], "--config", f"{name}.yml"], {"PYTHONWARNINGS": "ignore"}
        if name.endswith("-exporter"):
            collectors = ("cpu", "meminfo", "uname", "textfile")
            options = {
                "node-exporter": [
                    *("--collector.disable-defaults", f"--path.procfs={self.host.proc}"),
                    *(f"--collector.{collector}" for collector in collectors),
                    f"--collector.textfile.directory={self.host.textfiles}",
                ],
                "process-exporter": [
                    *("-config.path=processes.yml", f"-procfs={self.host.proc}", "-recheck"),
                    *("-children=false", "-threads=false", "-gather-smaps=false"),
                ],
                "postgres-exporter": [],
                "redis-exporter": [f"--redis.addr=redis://{at['redis']}"],
                "nginx-exporter": [f"-nginx.scrape-uri=http://{at['nginx']}/stub_status"],
                "blackbox-exporter": ["--config.file=blackbox.yml"],
            }[name]
            source = {"DATA_SOURCE_NAME": f"{self._url('monitor')}?sslmode=disable"}
            listen = f"--web.listen-address={at[name]}"
            return [found[f"prometheus-{name}"], listen, *options], source
        command = {
            "epmd": [found["epmd"]],
            "rabbitmq": [found["rabbitmq-server"]],
            "postgres": self._unprivileged("postgres", "-D", "postgres"),
            "pgbouncer": self._unprivileged("pgbouncer", "pgbouncer.ini"),
            "memcached": self._unprivileged("memcached", "-l", "127.0.0.1", "-p", port, "-t", "1"),
            "redis": [found["redis-server"], "--bind", "127.0.0.1", "--port", port, "--save", ""],
            "nginx": [found["nginx"], "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"],
            "haproxy": [found["haproxy"], "-db", "-f", "haproxy.cfg"],
            "mailer": [found["python"], "mailer.py"],
        }[name]
        return command, self._erlang() if name in ("epmd", "rabbitmq") else own

    def _start_stages(self, stages):
        for stage in stages:
            absent = [
                n for n in stage if n not in self.running or self.running[n].status is not None
            ]
            for name in absent:
                self.run(name, *self._command(name))
            for name in absent:
                child = self.running[name]
                try:
                    child.wait_until(lambda name=name: self._is_up(name), 180)
                except CannotStart as error:
                    raise CannotStart(f"{error}\n{self._log(name).read_text()[-1500:]}") from None

    def _is_up(self, name):
        if name != "postgres":
            return listening(self.ports[name])
        with suppress(psycopg.OperationalError):
            self.sql("SELECT", database="postgres")
            return True

    def _await_health(self):
        routes = ("/products", "/cart", "/orders", "/checkout")
        asked = [(name, route) for name in ("shop1", "shop2", "www") for route in routes]

        def is_well():
            return all(traffic.get(self.ports[name], route) == 200 for name, route in asked)

        if not holds_within(60, is_well, pause=0.5):
            raise CannotStart(f"the shop does not work:\n{self._log('shop1').read_text()[-1500:]}")

    def _watch_host(self):
        stopped = threading.Event()

        def watch():
            while not stopped.wait(0.5):
                self.host.refresh([c.pid for c in self.running.values() if c.status is None])

        (thread := threading.Thread(target=watch)).start()
        self.callback(thread.join)
        self.callback(stopped.set)

    def _stop_all(self):
        # Killed, PostgreSQL would leave its shared memory behind.
        if (postgres := self.running.get("postgres")) and postgres.status is None:
            self.signal("postgres", signal.SIGQUIT)
            postgres.wait(10)
        for child in self.running.values():
            child.kill()
