"""Where the user's own knowledge files are."""

from typing import Annotated

from infra.settings.section import LocalPath, OneOrMany, Section


class KnowledgeSettings(Section):
    dirs: Annotated[tuple[LocalPath, ...], OneOrMany] = ()
