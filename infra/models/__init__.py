"""Clients of OpenAI-compatible models."""

from infra.models.pool import Models

__all__ = ["Models"]
