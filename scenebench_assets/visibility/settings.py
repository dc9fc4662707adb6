"""The `[visibility]` section."""

from scenebench_assets.core.settings import Renames, Settings


class VisibilitySettings(Settings):
    columns: Renames = {}
