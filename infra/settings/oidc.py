"""Single sign-on."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from infra.settings.connection import ConnectionSettings
from infra.settings.section import AccessMatch, HeaderSecret, OneOrMany, Period, WebUrl

PersonsRole = Literal["viewer", "approver", "admin"]


class OidcSettings(ConnectionSettings):
    issuer: WebUrl
    client_id: Annotated[str, Field(min_length=1)]
    client_secret: HeaderSecret | None = None
    scopes: tuple[str, ...] = ("openid", "profile", "email")
    groups_claim: str = "groups"
    # The groups that get each role. Whoever is in none of them is not let in.
    roles: dict[PersonsRole, Annotated[tuple[str, ...], OneOrMany]] = Field(default_factory=dict)
    # By group. One that has none is not limited.
    match: dict[str, AccessMatch] = Field(default_factory=dict)
    timeout: Period = 10

    @model_validator(mode="after")
    def _limits_known_groups(self) -> Self:
        # A misspelt name would leave the group that was meant with no limit.
        if unknown := [group for group in self.match if not self.role_of([group])]:
            raise ValueError(f"match names the group {unknown[0]}, which is not in roles")
        return self

    def role_of(self, groups: list[str]) -> PersonsRole | None:
        ranked: tuple[PersonsRole, ...] = ("admin", "approver", "viewer")
        return next((role for role in ranked if set(self.roles.get(role, ())) & set(groups)), None)
