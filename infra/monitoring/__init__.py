"""Clients for the servers that watch the user's services: Prometheus, Loki and Jaeger."""
