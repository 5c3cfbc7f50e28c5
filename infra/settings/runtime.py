"""Redis, checkpoints and workers."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, SecretStr

from infra.settings.section import LocalPath, Pattern, Period, Seconds, Section

# Masking anything shorter would mangle ordinary text.
SHORTEST_SECRET = 8


class StoreSettings(Section):
    prefix: Annotated[str, Field(pattern=r"^[\w-]+$")] = "tocsin"
    timeout: Period = 5
    # Replicas that must hold an incident before it is answered 2xx.
    wait_for_replicas: NonNegativeInt = 0
    # The share of Redis's `maxmemory` past which intake is refused.
    refuse_above: Annotated[float, Field(gt=0, le=1)] = 0.9


class CheckpointSettings(Section):
    backend: Literal["auto", "modules", "core"] = "auto"


class WorkerSettings(Section):
    concurrency: PositiveInt = 64
    # Further slots that only a high-risk incident may take, when the others are all in use.
    high_risk_slots: NonNegativeInt = 16
    lease: Annotated[Seconds, Field(ge=1)] = 10
    # How long a sweeper's own subscription must be unbroken before it suspects others.
    settle: Seconds = 5
    # How long steps in flight may take to finish after SIGTERM.
    drain: Seconds = 25
    # Crashes in a row, with no step finished between them, until an incident runs alone or fails.
    isolate_after: PositiveInt = 2
    max_crashes: PositiveInt = 5
    # Attempts at a step that raises.
    max_attempts: PositiveInt = 3
    # Graph steps and running time of one turn. Waiting for a person does not count.
    max_steps: PositiveInt = 200
    max_running_time: Period = 1800


class RetentionSettings(Section):
    """Counted from the end of an investigation."""

    checkpoints: Seconds = 7 * 86400
    incidents: Seconds = 90 * 86400
    bundles: Seconds = 30 * 86400
    confirmed_causes: Seconds = 365 * 86400


class BundleSettings(Section):
    dir: LocalPath | None = None


class MaskingSettings(Section):
    patterns: list[Pattern] = Field(default_factory=list)
    secrets: list[SecretStr] = Field(default_factory=list)
