"""Evidence about running services: metrics, Kubernetes, logs, changes and linked incidents."""
