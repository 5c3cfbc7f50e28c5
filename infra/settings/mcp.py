"""MCP servers."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from infra.settings.connection import ConnectionSettings
from infra.settings.section import Headers, LocalPath, OneOrMany, Period, SecretUrl


class McpServerSettings(ConnectionSettings):
    # A program to start and talk to over stdio. It inherits none of our secrets.
    command: str | None = None
    args: tuple[str, ...] = Field(default=(), repr=False)
    env: dict[str, SecretStr] = Field(default_factory=dict)
    cwd: LocalPath = Field(default=Path(), validate_default=True)
    # Or a server on streamable HTTP.
    url: SecretUrl | None = None
    headers: Headers = Field(default_factory=dict)

    # The allow-list: names, or patterns such as "pods_*".
    tools: Annotated[tuple[str, ...], OneOrMany] = ()
    # Allowed tools that the user vouches for, where the server does not mark them read-only.
    read_only: Annotated[tuple[str, ...], OneOrMany] = ()
    timeout: Period = 30
    connect_timeout: Period = 10

    def allows(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.tools)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.command and self.command.strip()) == bool(self.url):
            raise ValueError("give either command, for stdio, or url, for streamable HTTP")
        if self.url and (self.args or self.env):
            raise ValueError("args and env go with command, not with url")
        if self.command and self.headers:
            raise ValueError("headers go with url, not with command")
        for tool in self.read_only:
            if any(sign in tool for sign in "*?["):
                raise ValueError(f"read_only takes exact names, not patterns such as {tool}")
            if not self.allows(tool):
                raise ValueError(f"{tool} is in read_only but not in tools")
        return self
