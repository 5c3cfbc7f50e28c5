"""MCP servers."""

from infra.settings.section import Section


class McpServerSettings(Section):
    pass
