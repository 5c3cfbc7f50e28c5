"""The forges whose deployments count as changes."""

from typing import Literal

from pydantic import Field

from infra.settings.section import HeaderSecret, Section

Forge = Literal["github", "gitlab"]


class DeploymentSettings(Section):
    secret: HeaderSecret
    # By a repository's full name. Default: the last part of that name.
    services: dict[str, str] = Field(default_factory=dict)
    # By an environment's name, the labels that alerts from there have. With any, the deployments
    # to other environments are left out.
    environments: dict[str, dict[str, str]] = Field(default_factory=dict)
