"""The `[audit]` section."""

from scenebench_assets.core.settings import Renames, Settings


class AuditSettings(Settings):
    columns: Renames = {}
