"""What Tocsin knows of each piece of software, read from one TOML file for it. No source."""

from evidence.knowledge.loading import Knowledge, built_in, knowledge_of

__all__ = ["Knowledge", "built_in", "knowledge_of"]
