"""Result files with no project yet: the section that `init` writes for them, and what `compare` prints."""

from scenebench_assets.execution.first_look.comparison import compare
from scenebench_assets.execution.first_look.section import suggest

__all__ = ["compare", "suggest"]
