"""Every setting, by section."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SecretStr, model_validator

from domain.alert_masking import AlertMasker
from domain.limits import Match
from domain.masking import Masker
from infra.settings.actions import ActionSettings, ReviewSettings
from infra.settings.databases import DatabaseSettings
from infra.settings.deployments import DeploymentSettings, Forge
from infra.settings.experiments import ExperimentSettings
from infra.settings.incidents import IncidentSettings, Rule
from infra.settings.intake import (
    IntakeSettings,
    SenderSettings,
    TokenSettings,
    check_senders,
    check_tokens,
)
from infra.settings.knowledge import KnowledgeSettings
from infra.settings.kubernetes import KubernetesSettings
from infra.settings.logs import ElasticsearchSettings, LogSettings, LokiSettings
from infra.settings.mcp import McpServerSettings
from infra.settings.models import (
    BudgetSettings,
    InvestigatorSettings,
    ModelsSettings,
    RouterSettings,
)
from infra.settings.notifications import NotificationSettings
from infra.settings.oidc import OidcSettings
from infra.settings.runbooks import RunbookSettings
from infra.settings.runtime import (
    BundleSettings,
    CheckpointSettings,
    MaskingSettings,
    RetentionSettings,
    StoreSettings,
    WorkerSettings,
)
from infra.settings.section import Section, WebUrl
from infra.settings.services import PrometheusSettings, ServiceSettings, TraceSettings
from infra.settings.warehouses import ScheduleSettings, WarehouseSettings


class Settings(Section):
    redis_url: SecretStr | None = None
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    # Where people reach the console and Jaeger; used in links.
    public_url: WebUrl | None = None
    jaeger_url: WebUrl | None = None
    # Actions are proposed and reviewed but never run.
    dry_run: bool = False
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    store: StoreSettings = Field(default_factory=StoreSettings)
    checkpoints: CheckpointSettings = Field(default_factory=CheckpointSettings)
    workers: WorkerSettings = Field(default_factory=WorkerSettings)
    retention: RetentionSettings = Field(default_factory=RetentionSettings)
    bundles: BundleSettings = Field(default_factory=BundleSettings)
    masking: MaskingSettings = Field(default_factory=MaskingSettings)

    intake: IntakeSettings = Field(default_factory=IntakeSettings)
    senders: dict[str, SenderSettings] = Field(default_factory=dict)
    deployments: dict[Forge, DeploymentSettings] = Field(default_factory=dict)
    tokens: list[TokenSettings] = Field(default_factory=list)
    oidc: OidcSettings | None = None
    incidents: IncidentSettings = Field(default_factory=IncidentSettings)
    rules: list[Rule] = Field(default_factory=list)

    runbooks: RunbookSettings = Field(default_factory=RunbookSettings)
    warehouses: dict[str, WarehouseSettings] = Field(default_factory=dict)
    schedules: dict[str, ScheduleSettings] = Field(default_factory=dict)
    kubernetes: KubernetesSettings | None = None
    prometheus: PrometheusSettings | None = None
    loki: LokiSettings | None = None
    elasticsearch: ElasticsearchSettings | None = None
    traces: TraceSettings | None = None
    logs: LogSettings = Field(default_factory=LogSettings)
    knowledge: KnowledgeSettings = Field(default_factory=KnowledgeSettings)
    databases: dict[str, DatabaseSettings] = Field(default_factory=dict)
    services: ServiceSettings = Field(default_factory=ServiceSettings)
    mcp: dict[str, McpServerSettings] = Field(default_factory=dict)

    models: ModelsSettings = Field(default_factory=ModelsSettings)
    router: RouterSettings = Field(default_factory=RouterSettings)
    budget: BudgetSettings = Field(default_factory=BudgetSettings)
    investigator: InvestigatorSettings = Field(default_factory=InvestigatorSettings)
    experiments: ExperimentSettings = Field(default_factory=ExperimentSettings)

    review: ReviewSettings = Field(default_factory=ReviewSettings)
    actions: dict[str, ActionSettings] = Field(default_factory=dict)
    notifications: NotificationSettings = Field(default_factory=NotificationSettings)

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        check_tokens(self.tokens)
        check_senders(self.senders)
        if self.loki and self.elasticsearch:
            raise ValueError("give [loki] or [elasticsearch], not both")
        if self.oidc and not self.public_url:
            raise ValueError("[oidc] needs public_url, to which the provider sends people back")
        for name, action in self.actions.items():
            if action.mcp and action.mcp.server not in self.mcp:
                raise ValueError(f"actions.{name}.mcp names a server that [mcp] does not have")
        return self

    @property
    def has_logins(self) -> bool:
        """Without any, whoever reaches the API's port may do everything."""
        return bool(self.tokens or self.oidc)

    @cached_property
    def access_matches(self) -> list[Match]:
        """Each that some token or group is limited to, once, in an order that does not vary."""
        given = [
            *(token.match for token in self.tokens),
            *(self.oidc.match.values() if self.oidc else ()),
        ]
        return [dict(tests) for tests in sorted({tuple(sorted(m.items())) for m in given if m})]

    @cached_property
    def mask(self) -> Masker:
        return Masker(self._own_patterns())

    @cached_property
    def alert_mask(self) -> AlertMasker:
        matching: list[Any] = [*self.rules, *self.router.rules, *self.actions.values()]
        matching += [*self.databases.values(), *self.notifications.destinations.values()]
        matches = [*(one.match or {} for one in matching), *self.access_matches]
        used = [*self.incidents.group_by, *(name for match in matches for name in match)]
        for action in self.actions.values():
            used += re.findall(r"\{labels\.([^{}]+)\}", str(action.arguments))
        return AlertMasker(self._own_patterns(), [*used, *self.services.labels])

    def _own_patterns(self) -> list[str]:
        secrets = [re.escape(secret.get_secret_value()) for secret in self.masking.secrets]
        return [*filter(None, secrets), *self.masking.patterns]
