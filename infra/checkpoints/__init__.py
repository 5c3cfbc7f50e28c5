"""LangGraph checkpointers that write only under an incident's fence."""
