"""The estate's configuration files, as an administrator would write them."""

import yaml

HAPROXY = """\
global
    log stdout format rfc3164 local0
    stats socket {folder}/haproxy.sock level admin
    nbthread 1
    maxconn 500
defaults
    mode http
    log global
    timeout connect 1s
    timeout client 10s
    timeout server 5s
    timeout queue 5s
    option httpchk GET /health
    default-server check inter 1s fall 3 rise 1 maxconn 8
frontend www
    bind 127.0.0.1:{www}
    option httplog
    use_backend search if {{ path_beg /search }}
    default_backend shop
frontend stats
    bind 127.0.0.1:{haproxy}
    no log
    http-request use-service prometheus-exporter
backend shop
    balance roundrobin
    server shop1 127.0.0.1:{shop1}
    server shop2 127.0.0.1:{shop2}
backend search
    server search1 127.0.0.1:{search}
"""

NGINX = """\
daemon off;
pid nginx.pid;
error_log logs/nginx-error.log;
events {{}}
http {{
    access_log logs/nginx-access.log;
    client_body_temp_path nginx-temp;
    proxy_temp_path nginx-temp;
    fastcgi_temp_path nginx-temp;
    uwsgi_temp_path nginx-temp;
    scgi_temp_path nginx-temp;
    limit_req_zone $binary_remote_addr zone=api:1m rate=100r/s;
    limit_req_status 429;
    upstream payments {{ server 127.0.0.1:{payments}; }}
    server {{
        listen 127.0.0.1:{nginx};
        location / {{ limit_req zone=api burst=20 nodelay; proxy_pass http://payments; }}
        location /stub_status {{ stub_status; access_log off; }}
    }}
    server {{
        listen 127.0.0.1:{https} ssl;
        ssl_certificate certificate.pem;
        ssl_certificate_key key.pem;
        return 200 "welcome";
    }}
}}
"""

PGBOUNCER = """\
[databases]
shop = host=127.0.0.1 port={postgres}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {pgbouncer}
unix_socket_dir =
auth_type = trust
auth_file = {folder}/userlist.txt
stats_users = monitor
pool_mode = transaction
default_pool_size = 5
query_wait_timeout = 2
server_login_retry = 1
"""

POSTGRES = """\
listen_addresses = '127.0.0.1'
port = {postgres}
unix_socket_directories = ''
shared_preload_libraries = 'pg_stat_statements'
shared_buffers = 64MB
max_parallel_workers_per_gather = 0
fsync = off
jit = off
log_lock_waits = on
log_line_prefix = '%m [%p] %q%u@%d '
"""

SCHEMA = """\
CREATE EXTENSION pg_stat_statements;
CREATE ROLE monitor LOGIN IN ROLE pg_monitor;
ALTER ROLE shop SET statement_timeout = '3s';
SET ROLE shop;
CREATE TABLE products AS
    SELECT id, 'SKU-' || id AS sku, id % 50 AS price, 0 AS sold FROM generate_series(0, 199) id;
CREATE TABLE orders AS
    SELECT id, 'user' || id || '@example.com' AS email, id % 90 AS total
    FROM generate_series(1, 600000) id;
CREATE INDEX orders_email_idx ON orders (md5(lower(email)));
ANALYZE;
RESET ROLE;
CHECKPOINT;
"""

RABBITMQ = """\
listeners.tcp.1 = 127.0.0.1:{rabbitmq}
prometheus.tcp.ip = 127.0.0.1
prometheus.tcp.port = {rabbitmq-metrics}
prometheus.return_per_object_metrics = true
collect_statistics_interval = 1000
log.console = true
log.console.use_colors = off
log.file = false
"""

_PROBES = {
    "http_2xx": {
        "prober": "http",
        "http": {"preferred_ip_protocol": "ip4", "tls_config": {"insecure_skip_verify": True}},
    },
    "tcp_connect": {"prober": "tcp"},
}
_ERLANG_HELPERS = ("erl_child_setup", "inet_gethost")
_PROCESS_GROUPS = [
    {"name": "{{.Matches.name}}", "cmdline": [r"--name (?P<name>[a-z]+)"]},
    {"name": "{{.Matches.name}}", "cmdline": [r"(?P<name>[a-z]+-exporter)( |$)"]},
    {"name": "{{.Matches.name}}", "cmdline": [r"(?P<name>\w+)\.py( |$)"]},
    {"name": "rabbitmq", "comm": ["rabbitmq-server", "beam.smp", "epmd", *_ERLANG_HELPERS]},
    {"name": "{{.Comm}}", "cmdline": [".+"]},
]


def files(folder, ports):
    """Their text, by name."""
    given = {"folder": folder, **ports}
    console = f"postgresql://monitor@127.0.0.1:{ports['pgbouncer']}/pgbouncer"
    return {
        "haproxy.cfg": HAPROXY.format_map(given),
        "nginx.conf": NGINX.format_map(given),
        "pgbouncer.ini": PGBOUNCER.format_map(given),
        "userlist.txt": '"shop" ""\n"monitor" ""\n',
        "postgresql.conf": POSTGRES.format_map(given),
        "rabbitmq.conf": RABBITMQ.format_map(given),
        "enabled_plugins": "[rabbitmq_prometheus].\n",
        "receipt.txt": "Dear {to}, thank you for buying {sku}.\n",
        "blackbox.yml": yaml.safe_dump({"modules": _PROBES}),
        "processes.yml": yaml.safe_dump({"process_names": _PROCESS_GROUPS}),
        "pgbouncer-exporter.yml": yaml.safe_dump(
            {
                "exporter_host": "127.0.0.1",
                "exporter_port": ports["pgbouncer-exporter"],
                "pgbouncers": [{"dsn": console, "exclude_databases": ["pgbouncer"]}],
            }
        ),
    }
