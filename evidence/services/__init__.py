"""Evidence about running services: metrics, Kubernetes, logs, changes and linked incidents."""

from evidence.services.services import Services

__all__ = ["Services"]
