"""Single sign-on."""

from typing import Annotated, Literal

from pydantic import Field

from infra.settings.connection import ConnectionSettings
from infra.settings.section import HeaderSecret, OneOrMany, Period, WebUrl

PersonsRole = Literal["viewer", "approver", "admin"]


class OidcSettings(ConnectionSettings):
    issuer: WebUrl
    client_id: Annotated[str, Field(min_length=1)]
    client_secret: HeaderSecret | None = None
    scopes: tuple[str, ...] = ("openid", "profile", "email")
    groups_claim: str = "groups"
    # The groups that get each role. Whoever is in none of them is not let in.
    roles: dict[PersonsRole, Annotated[tuple[str, ...], OneOrMany]] = Field(default_factory=dict)
    timeout: Period = 10

    def role_of(self, groups: list[str]) -> PersonsRole | None:
        ranked: tuple[PersonsRole, ...] = ("admin", "approver", "viewer")
        return next((role for role in ranked if set(self.roles.get(role, ())) & set(groups)), None)
