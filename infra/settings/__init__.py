"""The settings: `tocsin.toml`, overridden by the environment."""

from infra.settings.loading import load_settings, settings_from
from infra.settings.root import Settings

__all__ = ["Settings", "load_settings", "settings_from"]
