"""What Tocsin knows of each piece of software, read from one TOML file for it. No source."""

from evidence.knowledge.loading import Knowledge, added_errors, built_in, knowledge_of, words

__all__ = ["Knowledge", "added_errors", "built_in", "knowledge_of", "words"]
