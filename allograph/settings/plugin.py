"""Settings of a researcher's own Python file."""

from pydantic import ConfigDict, Field

from allograph.core.plugin import Plugin
from allograph.settings.section import Section


class PluginSettings(Section):
    model_config = ConfigDict(extra="allow")

    path: str | None = Field(None, min_length=1)
    """A Python file with your own loss, head, augmentation or metric; see [plugins](plugins.md). Any other key under
    `plugin` is that file's own setting, as in `-S +plugin.weight=0.3`."""

    def find(self) -> Plugin | None:
        return Plugin.at(self.path, self.model_extra or {}) if self.path else None
