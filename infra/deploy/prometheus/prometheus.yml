# Watches Tocsin itself. The Prometheus that Tocsin investigates with is your own.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: tocsin
    authorization:
      credentials_file: /run/secrets/metrics_token
    static_configs:
      - targets: [api:8000]
