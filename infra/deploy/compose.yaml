# See docs/deployment.md. Secrets come from the file .env beside this one.
name: tocsin

x-tocsin: &tocsin
  build:
    context: ../..
    dockerfile: infra/deploy/Dockerfile
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [default, store]
  volumes:
    - ./config:/etc/tocsin:ro
  # Passes on model keys, and whatever else the settings name.
  env_file:
    - path: .env
      required: false
  environment:
    TOCSIN_CONFIG: /etc/tocsin/tocsin.toml
    TOCSIN_REDIS_URL: redis://redis:6379/0
    OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    ADMIN_TOKEN: ${ADMIN_TOKEN:?set it in infra/deploy/.env, as docs/deployment.md shows}
    INTAKE_TOKEN: ${INTAKE_TOKEN:?set it in infra/deploy/.env, as docs/deployment.md shows}
    METRICS_TOKEN: ${METRICS_TOKEN:?set it in infra/deploy/.env, as docs/deployment.md shows}
  depends_on:
    redis:
      condition: service_healthy

x-probe: &probe
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 30s

services:
  api:
    <<: *tocsin
    command: [api, --port, "8000"]
    ports: ["${API_ADDRESS:-127.0.0.1:8000}:8000"]
    healthcheck:
      <<: *probe
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)

  # A worker listens on no port. One that stops consuming exits, and is started again.
  worker:
    <<: *tocsin
    command: [worker]
    deploy:
      replicas: 2
    # Longer than workers.drain, 25 s, so that steps in flight finish and leases are given up.
    stop_grace_period: 40s

  redis:
    image: redis:8
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory
      - ${REDIS_MEMORY:-1gb}
      - --maxmemory-policy
      - noeviction
    restart: unless-stopped
    # It has no password, so only the API and the workers can reach it.
    networks: [store]
    volumes: ["redis:/data"]
    stop_grace_period: 30s
    healthcheck:
      <<: *probe
      # While it loads its data, it answers LOADING and redis-cli still exits 0.
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      start_period: 5m

  jaeger:
    image: jaegertracing/jaeger:2.8.0
    restart: unless-stopped
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0
    ports: ["127.0.0.1:16686:16686"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:16686/"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    secrets: [metrics_token]
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in infra/deploy/.env, as docs/deployment.md shows}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

networks:
  store:
    internal: true

secrets:
  metrics_token:
    environment: METRICS_TOKEN

volumes:
  redis:
  prometheus:
  grafana:
