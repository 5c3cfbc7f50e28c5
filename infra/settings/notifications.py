"""Who is told about incidents."""

from infra.settings.section import Section


class NotificationSettings(Section):
    pass
