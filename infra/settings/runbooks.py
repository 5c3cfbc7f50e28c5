"""Where the runbooks are."""

from typing import Annotated

from pydantic import Field

from infra.settings.section import LocalPath, Period, Section


class RunbookSettings(Section):
    dir: LocalPath | None = None
    # How often a search that found nothing is reworded and tried again.
    max_rewrites: Annotated[int, Field(ge=0, le=5)] = 2
    # How long an incident waits for the folder to be read.
    timeout: Period = 60
    # Groups of words that mean the same here, beside the built-in ones.
    synonyms: list[Annotated[list[str], Field(min_length=2)]] = Field(default_factory=list)
