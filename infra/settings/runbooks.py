"""Where the runbooks are."""

from infra.settings.section import Section


class RunbookSettings(Section):
    pass
