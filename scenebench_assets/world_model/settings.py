"""The `[world_model]` section."""

from scenebench_assets.core.settings import Renames, Settings


class WorldModelSettings(Settings):
    columns: Renames = {}
