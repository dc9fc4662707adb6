"""The `[exec]` section."""

from scenebench_assets.core.settings import Renames, Settings


class ExecSettings(Settings):
    columns: Renames = {}
