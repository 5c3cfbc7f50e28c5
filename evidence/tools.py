"""A read-only question that the strong model may put to an evidence source."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Tool:
    """Every word of the description and the schema is paid for in each request: keep them short.

    `run` gets arguments that already fit `parameters`, a JSON Schema. It returns bounded text, or
    raises a `TocsinError` whose message tells the model what to do differently.
    """

    name: str
    description: str
    parameters: dict[str, Any]
    run: Callable[[dict[str, Any]], Awaitable[str]]
